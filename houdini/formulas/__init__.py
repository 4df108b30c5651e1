"""Formulas: their algebra, the fitting of their constants and the search for their form."""
