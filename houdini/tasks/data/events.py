"""The columns of a censored outcome: what a user says of them, their dates, and their gaps."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from houdini.common.columns import Column
from houdini.errors import counted
from houdini.outcomes.protocol import OutcomeType
from houdini.tasks.data.outcome_levels import is_competing, values_of
from houdini.tasks.inputs.columns import is_missing, is_yes_no
from houdini.tasks.inputs.names import (
    is_event_of,
    is_time_name,
    is_time_of,
    may_be_event_of,
    says_no_event,
)
from houdini.tasks.tables.cells import Cells
from houdini.tasks.tables.dates import are_dates, read_days
from houdini.tasks.tables.routes import Route
from houdini.tasks.tables.table import Table


@dataclass(frozen=True)
class OutcomeColumns:
    """What a user says of an outcome beside its own column, for a task that is inferred."""

    event: str | None = None
    entry: str | None = None
    competing: Sequence[str] = ()
    exposure: str | None = None
    positive: str | None = None

    @staticmethod
    def of(
        event: object, entry: object, competing: object, exposure: object, positive: object = None
    ) -> "OutcomeColumns":
        """From a caller's arguments. Labels may be integers, and a lone value is a list."""
        event, entry, exposure = (None if n is None else str(n) for n in (event, entry, exposure))
        values = competing if isinstance(competing, list | tuple) else [competing]
        return OutcomeColumns(
            event,
            entry,
            tuple(str(v) for v in values if v is not None),
            exposure,
            None if positive is None else str(positive),
        )

    @property
    def names(self) -> list[str]:
        return [name for name in (self.event, self.entry, self.exposure) if name]

    def declaration(self, table: Table, outcome: str) -> dict[str, object] | None:
        """That of a censored time or of a count, if these columns call for one."""
        keys = {**vars(self), "competing": list(self.competing)}
        given = {key: value for key, value in keys.items() if value}
        if not given.keys() - {"positive"}:
            return None
        if not self.event:
            return {"type": "Count" if self.exposure else "Survival", **given}
        if self.positive is not None:
            return {"type": "Survival", "time": outcome, **given}
        rows = np.flatnonzero(~is_competing(table, self.event, self.competing)).tolist()
        others = table.take(rows) if self.competing else table
        return _survival_declaration(others, outcome, self.event) | given


def _survival_declaration(table: Table, time: str, event: str) -> dict[str, object]:
    declaration: dict[str, object] = {"type": "Survival", "time": time, "event": event}
    values = values_of(table, event)
    if len(values) == 2 and sum(map(says_no_event, values)) == 1:
        return declaration | {"levels": sorted(values, key=says_no_event, reverse=True)}
    if len(values) != 2 or not (says_no_event(event) and is_yes_no(values)):
        return declaration
    observed, censored = values
    table.doubt(
        f"'{event}' is read as {censored} for a censored time, and {observed} for an event. "
        f"If {censored} marks an event, {table.route.to_name_event(censored)}."
    )
    return declaration | {"levels": [censored, observed]}


def doubt_censoring(table: Table, outcome: OutcomeType, variables: Collection[Column]) -> None:
    """Point out a column that may be the other half of an outcome that is not declared censored."""
    name = outcome.column.name
    flags = [column.name for column in variables if column.kind == "Bool"]
    if outcome.is_continuous:
        unused = (other for other in table.unused if is_event_of(other, name))
        for flag in (*(flag for flag in flags if may_be_event_of(flag, name)), *unused):
            remedy = table.route.to_declare(
                "name it as the event", "the outcome", type="Survival", event=flag
            )
            if table.route is Route.FILE:
                remedy = "name it with --event (in Python, event=)"
            table.doubt(
                f"'{name}' is read as a plain number, but '{flag}' may say where it is censored. "
                f"If so, the verdict does not hold for the outcome as it is: {remedy}."
            )
    elif outcome.column.kind == "Bool":
        for time in (c.name for c in variables if c.kind == "Real" and is_time_of(c.name, name)):
            table.doubt(
                f"The input '{time}' may be the time to the outcome '{name}'. If so it is no "
                "cause: leave it out, or make the two a Survival outcome."
            )


def with_dates_as_days(table: Table, time: str, entry: str | None) -> Table:
    """If the times are dates, the table with the days from each row's entry in their place."""
    if table.columns[time].numbers is not None or not are_dates(set(table.cells[time])):
        return table
    if entry is None:
        remedy = table.route.to_declare("name it as the entry", "the outcome", entry="COLUMN")
        if table.route is Route.FILE:
            remedy = "name it with --entry (in Python, entry=)"
        problem = f"it holds dates, so the time needs a column with each row's first day: {remedy}."
        raise table.error(time, None, problem)
    starts, ends = read_days(table, entry), read_days(table, time)
    for row in np.flatnonzero(ends < starts)[:1].tolist():
        raise table.error(time, row, f"the date is before that in '{entry}'. Correct one of them.")
    note = f"The time is the number of days from '{entry}' to '{time}'."
    if note not in table.notes:
        table.notes.append(note)
    days = {time: Cells.of_numbers(ends - starts), entry: Cells.of_numbers(np.zeros(len(table)))}
    return replace(table, columns={**table.columns, **days}, as_is=[*table.as_is, time])


def check_times_known(table: Table, times: Column, events: Column) -> None:
    """Refuse times that are missing for one kind of row, since leaving those out would mislead."""
    for kind, rows in (("censored row", events.values == 0), ("event", events.values == 1)):
        lacking = rows & times.missing
        if lacking.sum() < 2 or lacking[rows].mean() <= 0.5 or times.missing.all():
            continue
        holders = [
            name
            for name, cells in table.cells.items()
            if (np.array([not is_missing(cell) for cell in cells]) == times.missing).mean() > 0.9
        ] or list(filter(is_time_name, table.unused))
        remedy = f"Give each {kind} its time. For a censored row, that is when it was last seen."
        if holders:
            remedy = f"Their times seem to be in '{holders[0]}'. Merge the two columns into one."
        problem = f"it is empty for {lacking.sum():,} of the {counted(int(rows.sum()), kind)}."
        raise table.error(times.name, int(lacking.argmax()), f"{problem} {remedy}")


def from_landmark(columns: Sequence[Column], landmark: float) -> list[Column]:
    """A censored outcome's times, events and any entries, with time counted from the landmark."""
    times, events, *entries = columns
    later = [replace(c, values=np.maximum(c.values - landmark, 0)) for c in (times, *entries)]
    return [later[0], events, *later[1:]]
