"""Task files, and their data from the table to encoded, split rows. Needs no torch."""
