"""Killed runs and malformed input."""
