"""From the ranked programs to the answer: chosen on all rows, and judged on rows it did not see."""
