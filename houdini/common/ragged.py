"""Rows of uneven length, stored one after another."""

import numpy as np

from houdini.common.columns import Indices


def item_indices(lengths: Indices, rows: Indices) -> Indices:
    """The flat indices of all items of the given rows, in the rows' order."""
    row_lengths = lengths[rows]
    shifts = np.cumsum(lengths)[rows] - np.cumsum(row_lengths)
    return np.repeat(shifts, row_lengths) + np.arange(row_lengths.sum())
