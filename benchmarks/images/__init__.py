"""Shortcuts in images, and the reuse of their readers."""
