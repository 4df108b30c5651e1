"""The parts of a report that a paper needs: effects, performance, the cohort and the methods."""
