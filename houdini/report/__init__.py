"""What a person reads: terminal tables, progress, and files for spreadsheets."""
