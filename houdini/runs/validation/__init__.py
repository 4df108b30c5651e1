"""Judging a run on other rows, beside simple models that it should beat."""
