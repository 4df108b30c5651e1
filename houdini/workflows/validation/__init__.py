"""Judging a run on a new table, and validating a task at each environment in turn."""
