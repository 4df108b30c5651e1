"""Detecting columns that copy the outcome, and would make every other input look useless."""

import numpy as np

from houdini.common.columns import Column, Floats

_AGREEMENT = 0.99
_CORRELATION = 0.999
_MIN_ROWS = 20


def leakage_reason(column: Column, outcome: Column) -> str | None:
    """How the column repeats the outcome, if it does."""
    both = column.known & outcome.known
    x, y = column.values[both], outcome.values[both]
    if len(x) < _MIN_ROWS or np.ptp(x) == 0 or np.ptp(y) == 0:
        return None
    if not column.levels and not outcome.levels:
        correlation = abs(np.corrcoef(_ranks(x), _ranks(y))[0, 1])
        return "it rises or falls in step with it" if correlation > _CORRELATION else None
    if column.levels and outcome.levels:
        return (
            "each of its levels has one outcome" if _error_reduction(x, y) >= _AGREEMENT else None
        )
    classes, numbers = (x, y) if column.levels else (y, x)
    in_order = classes[np.lexsort((classes, numbers))]
    is_cut = np.count_nonzero(np.diff(in_order)) < len(np.unique(classes))
    tied = _error_reduction(np.unique(numbers, return_inverse=True)[1].astype(float), classes)
    return "one is the other cut into classes" if is_cut and tied == 1 else None


def _error_reduction(levels: Floats, classes: Floats) -> float:
    """The share of errors in guessing the class that knowing the level avoids."""
    counts = np.zeros((int(levels.max()) + 1, int(classes.max()) + 1))
    np.add.at(counts, (levels.astype(int), classes.astype(int)), 1)
    majority = counts.sum(axis=0).max()
    return float((counts.max(axis=1).sum() - majority) / (len(levels) - majority))


def _ranks(values: Floats) -> Floats:
    _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks: Floats = (np.cumsum(counts) - counts / 2)[inverse]
    return ranks
