"""The search for laws: formulas that leave little noise, and those of very few rows."""
