"""From a table's cells to values: numbers, levels, lists, graphs and images."""
