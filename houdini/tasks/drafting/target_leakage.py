"""Detecting columns that copy the outcome, and would make every other input look useless."""

import numpy as np

from houdini.common.columns import Column, Floats
from houdini.tasks.inputs.names import are_alike

_AGREEMENT = 0.99
_IN_STEP, _EXACT = 0.999, 1 - 1e-6  # correlations
_LOG_BASES = (np.e, 2, 10)
_MIN_ROWS = 20


def leakage_reason(column: Column, outcome: Column) -> str | None:
    """How the column repeats the outcome, if it does."""
    both = column.known & outcome.known
    x, y = column.values[both], outcome.values[both]
    if len(x) < _MIN_ROWS or np.ptp(x) == 0 or np.ptp(y) == 0:
        return None
    if not column.levels and not outcome.levels:
        # A law's own input is in step with the outcome too, so a copy needs a further sign.
        if not is_in_step(column, outcome):
            return None
        is_copy = are_alike(column.name, outcome.name) or _is_converted(x, y) or _is_converted(y, x)
        return "it rises or falls in step with it" if is_copy else None
    if column.levels and outcome.levels:
        return (
            "each of its levels has one outcome" if _error_reduction(x, y) >= _AGREEMENT else None
        )
    classes, numbers = (x, y) if column.levels else (y, x)
    in_order = classes[np.lexsort((classes, numbers))]
    is_cut = np.count_nonzero(np.diff(in_order)) < len(np.unique(classes))
    tied = _error_reduction(np.unique(numbers, return_inverse=True)[1].astype(float), classes)
    return "one is the other cut into classes" if is_cut and tied == 1 else None


def is_in_step(column: Column, outcome: Column) -> bool:
    """Whether two columns of numbers put the rows in nearly the same order, or its reverse."""
    both = column.known & outcome.known
    x, y = column.values[both], outcome.values[both]
    if column.levels or outcome.levels or len(x) < _MIN_ROWS or not (np.ptp(x) and np.ptp(y)):
        return False
    return bool(abs(np.corrcoef(_ranks(x), _ranks(y))[0, 1]) > _IN_STEP)


def _is_converted(x: Floats, y: Floats) -> bool:
    """Whether x is y in another unit, its rank or its logarithm, but for rounding."""
    step = np.diff(np.unique(x)).min()
    slope, intercept = np.polyfit(y, x, 1)
    versions = [slope * y + intercept, _ranks(y) + 0.5]
    if y.min() > 0:
        versions += [np.log(y + offset) / np.log(base) for base in _LOG_BASES for offset in (0, 1)]
    is_rounded = any(np.abs(x - version).max() <= step for version in versions)
    return is_rounded or bool(abs(np.corrcoef(x, y)[0, 1]) > _EXACT)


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
