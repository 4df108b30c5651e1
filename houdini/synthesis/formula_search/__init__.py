"""Applying the search for formulas to a run's data, and writing trained programs as formulas."""
