"""Filling holes with formulas: local search over terms, with their constants fitted in NumPy."""
