"""Which candidates train for how long, and in which process."""
