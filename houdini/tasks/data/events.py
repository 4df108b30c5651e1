"""Which value of a column marks an event, and whether an outcome may have been censored."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from houdini.common.columns import Column, Flags
from houdini.errors import listing
from houdini.outcomes.protocol import OutcomeType
from houdini.tasks.inputs.columns import is_missing, is_yes_no, level_key, read_column, read_levels
from houdini.tasks.inputs.names import (
    is_event_of,
    is_time_of,
    may_be_event_of,
    may_say_no_event,
    says_no_event,
)
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.tables.routes import Route
from houdini.tasks.tables.table import Table


def read_events(table: Table, name: str, declared: Declaration) -> Column:
    """0 for a censored time, 1 for an event, and 2 for a competing one."""
    is_competing = _is_competing(table, name, declared.competing)
    values, rows = np.full(len(table), 2.0), np.flatnonzero(~is_competing)
    others = table.take(rows.tolist()) if declared.competing else table
    events = _read_two_values(others, name, declared.levels)
    values[rows] = events.values
    return replace(events, values=values)


def _is_competing(table: Table, name: str, competing: Sequence[str]) -> Flags:
    return read_levels(table, name, "Category", competing)[0].known


def _read_two_values(table: Table, name: str, levels: tuple[str, ...] | None) -> Column:
    """`levels` are the values for a censored time and for an event, if they are given."""
    if levels is None and len(values := _values_of(table, name)) > 2:
        remedy = table.route.to_declare(
            f"pass competing={values[2:]}", "the outcome", levels=values[:2], competing=values[2:]
        )
        if table.route is Route.FILE:
            remedy = f"give --competing {values[2]} (in Python, competing={values[2:]})"
        raise table.error(
            name,
            None,
            f"an event column has two values, and this has {listing(values)}. If the others are "
            f"competing events, name them: for example, {remedy}.",
        )
    events = read_column(table, name, Declaration(type="Bool", levels=levels))
    # A finished run has already settled how its event is coded.
    if levels is not None or (table.route is Route.NEW_ROWS and is_yes_no(events.levels)):
        return events
    first, last = events.levels[0], events.levels[-1]
    if not _is_coded_no_yes(table, name, events) or says_no_event(name) or says_no_event(last):
        raise table.error(
            name,
            None,
            f"it is not clear which of {listing(events.levels)} marks an event. "
            f"{_if_event_is(last, first, table.route)} {_if_event_is(first, last, table.route)}",
        )
    if may_say_no_event(name):
        table.doubt(
            f"'{name}' is read as {last} for an event and {first} for a censored time. "
            f"{_if_event_is(first, last, table.route)}"
        )
    return events


@dataclass(frozen=True)
class OutcomeColumns:
    """What a user says of an outcome beside its own column, for a task that is inferred."""

    event: str | None = None
    entry: str | None = None
    competing: Sequence[str] = ()
    exposure: str | None = None

    @staticmethod
    def of(event: object, entry: object, competing: object, exposure: object) -> "OutcomeColumns":
        """From a caller's arguments. Labels may be integers, and a lone value is a list."""
        event, entry, exposure = (None if n is None else str(n) for n in (event, entry, exposure))
        values = competing if isinstance(competing, list | tuple) else [competing]
        return OutcomeColumns(
            event, entry, tuple(str(v) for v in values if v is not None), exposure
        )

    @property
    def names(self) -> list[str]:
        return [name for name in (self.event, self.entry, self.exposure) if name]

    def declaration(self, table: Table, outcome: str) -> dict[str, object] | None:
        """That of a censored time or of a count, if these columns call for one."""
        keys = {**vars(self), "competing": list(self.competing)}
        given = {key: value for key, value in keys.items() if value}
        if not given:
            return None
        if not self.event:
            return {"type": "Count" if self.exposure else "Survival", **given}
        rows = np.flatnonzero(~_is_competing(table, self.event, self.competing)).tolist()
        others = table.take(rows) if self.competing else table
        return _survival_declaration(others, outcome, self.event) | given


def _survival_declaration(table: Table, time: str, event: str) -> dict[str, object]:
    declaration: dict[str, object] = {"type": "Survival", "time": time, "event": event}
    values = _values_of(table, event)
    if len(values) == 2 and sum(map(says_no_event, values)) == 1:
        return declaration | {"levels": sorted(values, key=says_no_event, reverse=True)}
    if len(values) != 2 or not (says_no_event(event) and is_yes_no(values)):
        return declaration
    observed, censored = values
    table.doubt(
        f"'{event}' is read as {censored} for a censored time, and {observed} for an event. "
        f"{_if_event_is(censored, observed, table.route)}"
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


def _values_of(table: Table, name: str) -> list[str]:
    """One spelling of each value in a column, with no before yes."""
    known = sorted(cell for cell in set(table.cells[name]) if not is_missing(cell))
    by_key = {level_key(cell, True): cell for cell in known}
    return [by_key[key] for key in sorted(by_key)]


def _is_coded_no_yes(table: Table, name: str, events: Column) -> bool:
    """By its text, or by the codes behind its labels."""
    codes = table.columns[name].codes
    return is_yes_no(events.levels) or [codes.get(level) for level in events.levels] == [0, 1]


def _if_event_is(observed: str, censored: str, route: Route) -> str:
    instead = "recode it as a column named event, with 1 for those rows and 0 for the rest"
    remedy = route.to_declare(instead, "the outcome", levels=[censored, observed])
    return f"If {observed} marks an event, {remedy}."
