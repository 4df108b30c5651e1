"""Causal graphs from observational data: the PC algorithm, and its tests."""
