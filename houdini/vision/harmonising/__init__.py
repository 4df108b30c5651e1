"""Learning experts that make new images like reference images."""
