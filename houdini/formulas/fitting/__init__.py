"""Fitting and rounding the constants of a given formula."""
