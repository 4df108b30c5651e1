"""Networks that produce images or activations."""
