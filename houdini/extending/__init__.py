"""The public API for work on synthesis itself: programs without a task, and new implementations."""
