"""Inferring a task from a table that has no task file."""
