"""Plots, drawn with matplotlib and saved as SVG or PNG."""
