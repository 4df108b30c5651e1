"""Finding the summaries of lists that formulas read."""
