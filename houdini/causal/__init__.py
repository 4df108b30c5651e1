"""Which variables cause the outcome. Needs numpy and scipy, and no torch."""
