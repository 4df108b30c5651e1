"""From a task's table to rows that are checked, split and encoded."""
