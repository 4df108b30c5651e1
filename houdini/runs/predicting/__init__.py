"""Applying a finished run to new rows. A formula needs no torch."""
