"""What `harmonise` and `explain` store. A picture is a PNG file in base 64."""
