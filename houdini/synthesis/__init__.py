"""The search: enumeration, training under the ε-ICP objective, ranking, and the run."""
