"""Terms that formulas share: finding them in a library, and offering them to a search."""
