"""The typed functional language: its syntax, primitives and checker. Needs no torch."""
