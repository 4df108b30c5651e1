"""Lists, tables of visits and bags."""
