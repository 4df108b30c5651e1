"""The built-in tasks, written out as ordinary task files."""
