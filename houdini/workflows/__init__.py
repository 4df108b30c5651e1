"""The jobs that users start: from a task or a table to a run folder and its report."""
