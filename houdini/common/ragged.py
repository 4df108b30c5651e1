"""Rows of uneven length, stored one after another."""

from typing import Any

import numpy as np

from houdini.common.columns import Indices


def item_indices(lengths: Indices, rows: Indices) -> Indices:
    """The flat indices of all items of the given rows, in the rows' order."""
    row_lengths = lengths[rows]
    shifts = np.cumsum(lengths)[rows] - np.cumsum(row_lengths)
    return np.repeat(shifts, row_lengths) + np.arange(row_lengths.sum())


class Lists:
    """A list for each row. Values of items are `[..., items]`, and those of rows `[..., rows]`.

    `where` says which items count, and None stands for all.
    """

    def __init__(self, lengths: Any) -> None:
        self.lengths = np.asarray(lengths, dtype=int)
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.rows = np.repeat(np.arange(len(self.lengths)), self.lengths)
        self.indices = np.arange(len(self.rows))

    def each(self, values: Any) -> Any:
        """For each item, its row's value."""
        return values[..., self.rows] if np.ndim(values) else values

    def reaches(self, other: "Lists") -> Any:
        """For each item, whether the other list has one in the same place."""
        return self.indices - self.starts[self.rows] < other.lengths[self.rows]

    def beside(self, other: "Lists", values: Any) -> Any:
        """For each item, the value in the same place of the other list."""
        if np.array_equal(self.lengths, other.lengths):
            return values
        return other._at(values, self.indices + (other.starts - self.starts)[self.rows])

    def previous(self, values: Any, where: Any = None) -> Any:
        return self._at(values, self._before(where))

    def follows(self, where: Any = None) -> Any:
        """For each item, whether an earlier one counts."""
        return self._before(where) >= self.starts[self.rows]

    def sum(self, values: Any, where: Any = None) -> Any:
        return self._reduced(np.add, values, where, 0.0)

    def count(self, where: Any = None) -> Any:
        return self.lengths * 1.0 if where is None else self.sum(1.0, where)

    def mean(self, values: Any, where: Any = None, otherwise: Any = 0.0) -> Any:
        count = self.count(where)
        return np.where(count > 0, self.sum(values, where) / np.maximum(count, 1), otherwise)

    def max(self, values: Any, where: Any = None, otherwise: Any = 0.0) -> Any:
        largest = self._reduced(np.maximum, values, where, -np.inf)
        return np.where(self.count(where) > 0, largest, otherwise)

    def min(self, values: Any, where: Any = None, otherwise: Any = 0.0) -> Any:
        smallest = self._reduced(np.minimum, values, where, np.inf)
        return np.where(self.count(where) > 0, smallest, otherwise)

    def first(self, values: Any, where: Any = None, otherwise: Any = 0.0) -> Any:
        index = self.min(self.indices * 1.0, where, -1).astype(int)
        return np.where(index >= 0, self._at(values, index), otherwise)

    def last(self, values: Any, where: Any = None, otherwise: Any = 0.0) -> Any:
        index = self.max(self.indices * 1.0, where, -1).astype(int)
        return np.where(index >= 0, self._at(values, index), otherwise)

    def spread(self, values: Any, where: Any = None) -> Any:
        """The standard deviation, with the number of items as its divisor."""
        return np.sqrt(self.mean((values - self.each(self.mean(values, where))) ** 2, where))

    def slope(self, values: Any, times: Any, where: Any = None) -> Any:
        """That of the least-squares line, or 0 if all times are the same."""
        centred = times - self.each(self.mean(times, where))
        varies = self.max(times, where) > self.min(times, where)
        squares = np.where(varies, self.sum(centred**2, where), 1.0)
        return np.where(varies, self.sum(centred * values, where) / squares, 0.0)

    def fold(self, step: Any, start: Any, *values: Any, where: Any = None) -> Any:
        """`step` takes what it gave last, and one item's values."""
        acc = np.zeros(len(self.lengths)) + start
        counts = np.broadcast_to(True if where is None else where, self.rows.shape)
        values = tuple(np.broadcast_to(each, self.rows.shape) for each in values)
        for place in range(self.lengths.max(initial=0)):
            items = self.starts[self.lengths > place] + place
            items = items[counts[items]]
            acc[self.rows[items]] = step(acc[self.rows[items]], *(each[items] for each in values))
        return acc

    def _before(self, where: Any) -> Any:
        kept = self.indices if where is None else np.where(where, self.indices, -1)
        return np.r_[-1, np.maximum.accumulate(kept)][:-1]

    def _at(self, values: Any, index: Any) -> Any:
        """The items' values at these indices. An index outside them gives any value."""
        if not np.ndim(values) or not len(self.rows):
            return np.zeros(np.shape(index), np.result_type(values)) if np.ndim(values) else values
        return np.take(values, index, axis=-1, mode="clip")

    def _reduced(self, join: np.ufunc, values: Any, where: Any, neutral: float) -> Any:
        values = values if where is None else np.where(where, values, neutral)
        values = np.broadcast_to(values, (*np.shape(values)[:-1], len(self.rows)))
        result = np.full((*values.shape[:-1], len(self.lengths)), neutral)
        has_items = self.lengths > 0
        result[..., has_items] = join.reduceat(values, self.starts[has_items], axis=-1)
        return result
