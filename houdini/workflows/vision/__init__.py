"""The public jobs on images."""
