"""What the table shows of a study's design, and the test of what was randomised."""
