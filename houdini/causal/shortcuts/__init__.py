"""Finding shortcuts among a network's features, and erasing them."""
