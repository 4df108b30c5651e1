"""Formulas over lists: their terms, their typing and their meaning."""
