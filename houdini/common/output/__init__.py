"""Writing among a user's own files: what may be replaced, and who may write."""
