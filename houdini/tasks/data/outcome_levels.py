"""Which level of a yes-or-no outcome, or of an event column, is the one that happened."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from houdini.common.columns import Column, Flags
from houdini.errors import listing, suggestion
from houdini.tasks.inputs.columns import (
    cells_meaning,
    is_missing,
    is_yes_no,
    level_key,
    read_column,
    read_levels,
)
from houdini.tasks.inputs.names import may_say_no_event, says_absence, says_no_event
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.tables.routes import Route
from houdini.tasks.tables.table import Table


def read_yes_or_no(table: Table, name: str, declared: Declaration) -> Column:
    """A Bool outcome, with the level whose odds are modelled last."""
    column = read_column(table, name, declared)
    if len(column.levels) != 2:
        return column
    first, last = column.levels
    if declared.positive is not None:
        is_reversed = first == _level_meant(table, name, column.levels, declared.positive)
    else:
        is_reversed = not declared.levels and says_absence(last) and not says_absence(first)
    return (
        replace(column, values=1 - column.values, levels=(last, first)) if is_reversed else column
    )


def read_events(table: Table, name: str, declared: Declaration) -> Column:
    """0 for a censored time, 1 for an event, and 2 for a competing one."""
    is_other = is_competing(table, name, declared.competing)
    values, rows = np.full(len(table), 2.0), np.flatnonzero(~is_other)
    others = table.take(rows.tolist()) if declared.competing else table
    events = _read_two_values(others, name, declared)
    values[rows] = events.values
    return replace(events, values=values)


def is_competing(table: Table, name: str, competing: Sequence[str]) -> Flags:
    return read_levels(table, name, "Category", competing)[0].known


def values_of(table: Table, name: str) -> list[str]:
    """One spelling of each value in a column, with no before yes."""
    known = sorted(cell for cell in set(table.cells[name]) if not is_missing(cell))
    by_key = {level_key(cell, True): cell for cell in known}
    return [by_key[key] for key in sorted(by_key)]


def _read_two_values(table: Table, name: str, declared: Declaration) -> Column:
    route, values = table.route, values_of(table, name)
    if declared.levels is None and len(values) > 2:
        others = [value for value in values[1:] if value != (declared.positive or values[1])]
        remedy = route.to_declare(f"pass competing={others}", "the outcome", competing=others)
        if route is Route.FILE:
            remedy = f"give --competing {others[0]} (in Python, competing={others})"
        raise table.error(
            name,
            None,
            f"an event column has two values, and this has {listing(values)}. If the others are "
            f"competing events, name them: for example, {remedy}.",
        )
    if declared.levels or declared.positive is not None:
        coding = Declaration(type="Bool", levels=declared.levels, positive=declared.positive)
        events = read_yes_or_no(table, name, coding)
        if len(events.levels) == 1:  # so all rows are events, unless the task is mistaken
            event = _level_meant(table, name, events.levels, declared.positive or "")
            return replace(events, values=events.values + 1, levels=("", event))
        return events
    events = read_column(table, name, Declaration(type="Bool"))
    # A finished run has already settled how its event is coded.
    if route is Route.NEW_ROWS and is_yes_no(events.levels):
        return events
    first, last = events.levels[0], events.levels[-1]
    is_doubtful = says_no_event(name) or says_no_event(last) or may_say_no_event(name)
    if is_doubtful or not _starts_with_no(table, name, events):
        remedies = (f"If {v} marks an event, {route.to_name_event(v)}." for v in (last, first))
        problem = f"it is not clear which of {listing(events.levels)} marks an event."
        raise table.error(name, None, " ".join([problem, *remedies]))
    return events


def _starts_with_no(table: Table, name: str, events: Column) -> bool:
    """Whether it is coded no and yes, or 0 and another number, in its text or behind its labels."""
    cells, (first, *others) = table.columns[name], events.levels
    is_zero = "0" in map(level_key, cells.spellings(first))
    is_number = all(cells.spellings(level)[-1].replace(".", "").isdecimal() for level in others)
    return is_yes_no(events.levels) or (is_zero and is_number and bool(others))


def _level_meant(table: Table, name: str, levels: Sequence[str], positive: str) -> str:
    """The level that `positive` names, by its text, its code, or another word for yes or no."""
    meant = {
        level_key(text, True)
        for text in (positive, *cells_meaning(table.columns[name], [positive]))
    }
    for level in levels:
        if level == positive:
            return level
    for level in levels:
        if level_key(level, True) in meant:
            return level
    problem = f"no row has the positive level '{positive}'. {suggestion(positive, levels)}"
    raise table.error(name, None, problem)
