"""Task files, and reading, splitting and encoding their data. Does not import torch."""
