"""Rows of uneven length, stored one after another."""

import numpy as np

from houdini.common.columns import Indices


def spans(lengths: Indices, rows: Indices) -> Indices:
    """The places of all items of the given rows, in the rows' order."""
    own = lengths[rows]
    shifts = np.cumsum(lengths)[rows] - np.cumsum(own)
    return np.repeat(shifts, own) + np.arange(own.sum())
