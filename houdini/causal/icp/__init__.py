"""Invariant causal prediction: which sets of variables to test, and the verdict from them."""
