"""Bags of images or embeddings: reading them one at a time, and sorting their items into kinds."""
