"""A kept program in forms that need no Houdini: torch, NumPy, SymPy and LaTeX."""
