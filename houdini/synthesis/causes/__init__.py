"""The causal evidence in a run: the verdict, gradient norms, and how both guide the search."""
