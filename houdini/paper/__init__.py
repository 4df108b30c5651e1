"""The experiments of the ε-ICP paper, as ordinary tasks."""
