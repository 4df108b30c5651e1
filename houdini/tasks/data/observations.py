"""A table's columns as variables for graph discovery, optionally with lagged copies."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import numpy as np

from houdini.common.columns import Column, Floats, Indices
from houdini.errors import HoudiniError, counted, listing, suggestion
from houdini.tasks.data.cohort import read_groups
from houdini.tasks.inputs import type_inference
from houdini.tasks.inputs.reals import read_reals
from houdini.tasks.tables.numbers import valid_decimal_marks
from houdini.tasks.tables.table import Table, normalise_name

_MIN_ROWS = 10
_LONG_STEP = 1.5  # times the median step, which allows for months of uneven length


@dataclass(frozen=True)
class Observations:
    """The variables for graph discovery, and the time lag of each, which is 0 if unlagged."""

    variables: list[Column]
    lags: list[int]
    notes: list[str] = field(default_factory=list)

    def named(self, name: str) -> str:
        """The exact name of the variable that `name` matches, ignoring case and spacing."""
        names = [variable.name for variable in self.variables]
        found = [exact for exact in names if exact == name] or [
            similar for similar in names if normalise_name(similar) == normalise_name(name)
        ]
        if not found:
            raise HoudiniError(
                f"There is no variable '{name}' in the graph. {suggestion(name, names)}"
            )
        return found[0]


def observations_of(
    table: Table,
    names: Sequence[str],
    are_chosen: bool,
    group: str | None,
    time: str | None,
    lags: int,
) -> Observations:
    """Read the columns `names` as variables, with copies for up to `lags` earlier time steps.

    Unless the columns `are_chosen` by the user, identifiers and the like are set aside.
    """
    if group is None and not are_chosen:
        group = type_inference.group_of(table, names)
    variables = []
    for name in (name for name in names if name != group):
        guess = type_inference.infer_type(table.columns[name])
        reason = type_inference.reason_to_exclude(name, table.columns[name], guess, table.route)
        if reason is None or are_chosen:
            column = type_inference.read_as_guessed(table, name, guess)
            if len(np.unique(column.values[column.known])) > 1:
                variables.append(column)
                continue
        table.notes.append(f"Set aside '{name}': {reason or 'it has one value throughout'}.")
    groups = read_groups(table, group) if group else np.zeros(len(table), np.intp)
    if lags:
        rows = _windows(table, groups, time, lags)
    else:
        rows = np.arange(len(table))[None]
        if group and len(firsts := np.unique(groups, return_index=True)[1]) < len(table):
            rows = np.sort(firsts)[None]
            table.notes.append(
                f"The tests need independent rows, and use the first of each '{group}'."
            )
    unrolled = [
        replace(
            variable.take(lagged_rows), name=f"{variable.name}[t-{lag}]" if lag else variable.name
        )
        for lag, lagged_rows in enumerate(rows)
        for variable in variables
    ]
    if len({variable.name for variable in unrolled}) < len(unrolled):
        raise HoudiniError(f"{table.source}: a column is named like another's lag. Rename it.")
    if len(unrolled) < 2 or rows.shape[1] < _MIN_ROWS:
        found = listing(variable.name for variable in variables) or "none"
        raise HoudiniError(
            f"{table.source}: a graph needs two columns that vary and {_MIN_ROWS} rows. It has "
            f"{counted(rows.shape[1], 'usable row')}, and these columns: {found}. Add data."
        )
    return Observations(unrolled, [lag for lag in range(lags + 1) for _ in variables], table.notes)


def _windows(table: Table, groups: Indices, time: str | None, lags: int) -> Indices:
    """`[lags + 1, windows]`: indices of a row and its predecessors, consecutive in one group."""
    times = _read_times(table, time) if time else np.arange(len(table), dtype=float)
    order = np.lexsort((times, groups))
    steps, continues = np.diff(times[order]), np.diff(groups[order]) == 0
    if time and continues.any():
        if (tied := continues & (steps == 0)).any():
            problem = "an earlier row has the same time. Name the column of series as the group."
            raise table.error(time, int(order[1:][tied][0]), problem)
        median_step = np.quantile(steps[continues], 0.5, method="lower")
        if skips := int((continues & (steps > _LONG_STEP * median_step)).sum()):
            table.notes.append(
                f"'{time}' skips ahead {counted(skips, 'time')}; no lag crosses those."
            )
        continues &= steps <= _LONG_STEP * median_step
    segment = np.r_[0, np.cumsum(~continues)]
    ends = lags + np.flatnonzero(segment[lags:] == segment[:-lags])
    table.notes.append(
        f"{counted(len(table) - len(ends), 'row')} come too early in their series to have "
        "every lag, and serve only as lags."
    )
    windows: Indices = order[ends - np.arange(lags + 1)[:, None]]
    return windows


def _read_times(table: Table, name: str) -> Floats:
    cells = table.cells[name]
    times = (
        read_reals(table, name)
        if valid_decimal_marks(cells)
        else np.array(list(map(_timestamp, cells)))
    )
    if np.isnan(times).any():
        row = int(np.isnan(times).argmax())
        problem = f"expected a number, or a date such as 2024-03-01, found '{cells[row]}'."
        raise table.error(name, row, f"{problem} Correct the cell.")
    return times


def _timestamp(cell: str) -> float:
    """A date in seconds, or NaN. Only year-month-day is read, as other orders are ambiguous."""
    try:
        day = "-01" if len(cell) == len("2024-03") else ""
        moment = datetime.fromisoformat(cell.replace("/", "-") + day)
    except ValueError:
        return np.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
