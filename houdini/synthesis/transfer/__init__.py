"""Transfer learning: taking trained modules from a library, and adding new ones to it."""
