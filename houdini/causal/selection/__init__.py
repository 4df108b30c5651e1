"""Selecting variables without an error rate: predictors, stable predictors and plausible causes."""
