"""Scoring trained programs by loss and FID, and ranking them."""
