"""Training data, objectives, and the one training loop."""
