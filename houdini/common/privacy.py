"""How many patients a figure needs before it may stand in a file that is sent on."""

import numpy as np

from houdini.common.columns import Column, Indices

FEWEST_SHOWN = 5
"""The smallest group that a report counts, names or summarises."""


def patients_by_level(column: Column, groups: Indices) -> Indices:
    """`[levels]`: how many groups have a row with each level."""
    codes = column.values[column.known].astype(np.intp)
    pairs = np.unique(groups[column.known] * len(column.levels) + codes)
    return np.bincount(pairs % len(column.levels), minlength=len(column.levels))
