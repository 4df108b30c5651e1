"""A library of trained modules on disk. Needs no torch."""
