"""One measurement for each of the four methods. Each has `measure` and `targets`."""
