"""Searching for the structure of a formula."""
