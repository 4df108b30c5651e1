"""The top program: its formula, and its error on other rows."""
