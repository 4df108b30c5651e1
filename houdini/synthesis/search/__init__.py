"""Which programs to try. It sees types and scores, never data, and needs no torch."""
