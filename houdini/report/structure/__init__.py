"""A causal graph, for the terminal and as files."""
