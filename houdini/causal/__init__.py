"""Causal inference: invariant prediction, graphs and effects. Needs numpy and scipy, not torch."""
