"""A run on disk: its records, its folder, and predicting from it. It never imports the search."""
