"""What a run's networks see in images."""
