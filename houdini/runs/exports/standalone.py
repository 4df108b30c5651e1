"""The functions of an exported .py file, which gets a copy of those that it calls.

They take clean columns, in which NaN or None is missing, and raise an error on anything else.
"""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from houdini.common.ragged import Lists


def column(frame: pd.DataFrame, name: str) -> NDArray[Any]:
    """A column's cells as objects, with None for a missing one."""
    matches = [index for index, label in enumerate(frame.columns) if str(label) == name]
    if len(matches) != 1:
        raise ValueError(f"The frame needs one column {name!r}, and has {len(matches) or 'none'}.")
    cells = frame.iloc[:, matches[0]]
    if str(cells.dtype).lower() == "float32":  # so that 1.2 does not become 1.2000000477
        cells = pd.Series(cells.to_numpy(np.float32, na_value=np.nan).astype(str).astype(float))
    return np.where(cells.isna(), np.array(None), cells.astype(object))


def is_number(cell: object) -> bool:
    return (
        isinstance(cell, Real)
        and not isinstance(cell, np.timedelta64)
        and bool(np.isfinite(float(cell)))
    )


def read_numbers(
    frame: pd.DataFrame, name: str, fill: float = np.nan, missing: Sequence[float] = ()
) -> NDArray[np.float64]:
    """A column of numbers, with `fill` for a missing one or for one of the `missing` codes."""
    cells = column(frame, name)
    for cell in cells:
        if cell is not None and not is_number(cell):
            raise ValueError(f"The column {name!r} needs plain numbers or NaN, and has {cell!r}.")
    numbers = np.array(cells, dtype=float)
    return np.where(np.isnan(numbers) | np.isin(numbers, missing), fill, numbers)


def read_levels(
    frame: pd.DataFrame,
    name: str,
    levels: Mapping[object, str | None],
    fill: str | None = None,
) -> NDArray[Any]:
    """A column of levels. `levels` has what each cell may be, and the level that it stands for."""
    known = []
    for cell in column(frame, name):
        if cell is not None and not (np.isscalar(cell) and cell in levels):
            raise ValueError(
                f"The column {name!r} has {cell!r}. It needs NaN or one of {[*levels]}."
            )
        level = None if cell is None else levels[cell]
        known.append(fill if level is None else level)
    return np.array(known, dtype=object)


def read_bins(
    frame: pd.DataFrame,
    name: str,
    cuts: Sequence[float],
    levels: Sequence[str | None],
    fill: str | None = None,
    missing: Sequence[float] = (),
) -> NDArray[Any]:
    """A column of numbers as `levels`. A value at a cut goes to the level below.

    A missing number gets `fill`, as does one whose level is None because training never saw it.
    """
    numbers = read_numbers(frame, name, np.nan, missing)
    bins = np.where(np.isnan(numbers), len(levels), np.searchsorted(cuts, numbers))
    options = [fill if level is None else level for level in (*levels, None)]
    return np.array(options, dtype=object)[bins]


class ListColumn(Lists):
    """A column of lists or arrays. `items` has a row for each item, which may be a dict."""

    def __init__(self, frame: pd.DataFrame, name: str, fields: Sequence[str] = ()) -> None:
        cells = column(frame, name)
        for cell in cells:
            if cell is not None and not isinstance(cell, list | tuple | np.ndarray):
                raise ValueError(f"The column {name!r} needs lists or NaN, and has {cell!r}.")
        lists = [[] if cell is None else list(cell) for cell in cells]
        super().__init__([len(row) for row in lists])
        items = [item for row in lists for item in row]
        columns = {field: [item.get(field) for item in items] for field in fields} or {name: items}
        self.items = pd.DataFrame(columns, dtype=object)
        self.is_missing = np.array([cell is None for cell in cells], dtype=bool)


class VisitTable(Lists):
    """For each row of `frame`, the rows of `visits` with its key, in order and up to `until`."""

    def __init__(
        self,
        frame: pd.DataFrame,
        visits: pd.DataFrame,
        key: str,
        order: str | None = None,
        until: float = np.inf,
    ) -> None:
        patients = pd.Index(column(frame, key))
        if not patients.is_unique:
            raise ValueError(f"The frame needs one row for each {key!r}.")
        owners = patients.get_indexer(pd.Index(column(visits, key)))
        if (owners < 0).any() and len(set(owners) - {-1}) < len(patients):
            raise ValueError(f"Some visits have a {key!r} that the frame lacks. Write both alike.")
        times = read_numbers(visits, order) if order else np.zeros(len(visits))
        if np.isnan(times).any():
            raise ValueError(f"The column {order!r} needs a number for every visit.")
        rows = np.lexsort((times, owners))
        rows = rows[(owners[rows] >= 0) & (times[rows] <= until)]
        super().__init__(np.bincount(owners[rows], minlength=len(frame)))
        self.items = visits.iloc[rows]
        self.is_missing = np.zeros(len(frame), dtype=bool)


def without_rows(table: pd.DataFrame, rows: NDArray[np.bool_]) -> pd.DataFrame:
    """The predictions, made empty in these rows."""
    return table.mask(np.broadcast_to(rows[:, None], table.shape)) if rows.any() else table


def logistic(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def softmax(log_odds: Mapping[str, ArrayLike]) -> Any:
    """The classes' probabilities, `[classes, rows]`."""
    scores = np.vstack(np.broadcast_arrays(*log_odds.values()))
    odds = np.exp(scores - scores.max(axis=0))
    return odds / odds.sum(axis=0)


def proportional_odds(score: ArrayLike, thresholds: Sequence[ArrayLike]) -> Any:
    """The classes' probabilities, `[classes, rows]`.

    The log odds of exceeding a class are the score less that class's threshold.
    """
    both = np.vstack(np.broadcast_arrays(score, *thresholds))
    at_most = logistic(np.sort(both[1:], axis=0) - both[0])
    return np.diff(at_most, axis=0, prepend=0, append=1)


def number_table(frame: pd.DataFrame, name: str, values: ArrayLike) -> pd.DataFrame:
    """One column, which is empty where the value is not finite."""
    finite = np.where(np.isfinite(values), values, np.nan)
    return pd.DataFrame({name: np.full(len(frame), finite)}, index=frame.index)


def class_table(
    frame: pd.DataFrame, classes: Sequence[object], probabilities: Sequence[Any]
) -> pd.DataFrame:
    """The likeliest class and each one's probability, all empty where any is not finite."""
    chances = np.array([np.full(len(frame), chance) for chance in probabilities])
    columns = {f"probability_{name}": p for name, p in zip(classes, chances, strict=True)}
    likeliest = np.array(classes)[chances.argmax(axis=0)]
    table = pd.DataFrame({"prediction": likeliest, **columns}, index=frame.index)
    is_finite = np.isfinite(chances).all(axis=0)
    return table.where(np.broadcast_to(is_finite[:, None], table.shape))
