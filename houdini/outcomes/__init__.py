"""The types of outcome, one class each. Only `losses.py` needs torch."""
