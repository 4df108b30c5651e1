"""Measuring a study once, into the table of evidence that `rules` decides on."""
