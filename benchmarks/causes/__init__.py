"""The verdict, effect sizes and causal graphs."""
