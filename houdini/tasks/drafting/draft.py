"""Drafting a task file for a table that has none."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import filterfalse
from pathlib import Path

import tomlkit

from houdini.common.columns import Column
from houdini.errors import Doubt, HoudiniError
from houdini.tasks.data.events import OutcomeColumns, with_dates_as_days
from houdini.tasks.drafting import long_tables
from houdini.tasks.drafting.target_leakage import is_in_step, leakage_reason
from houdini.tasks.inputs import type_inference
from houdini.tasks.inputs.columns import (
    cells_meaning,
    is_missing,
    is_yes_no,
    read_labels,
    with_missing,
)
from houdini.tasks.inputs.decoding import READ_ERRORS, upright_shape
from houdini.tasks.inputs.names import is_entry_of, is_event_of, is_time_of, may_be_event_of
from houdini.tasks.inputs.type_inference import Guess
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.spec.schema import FORMAT
from houdini.tasks.spec.settings import Design
from houdini.tasks.tables.cells import Cells
from houdini.tasks.tables.table import Table
from houdini.tasks.tables.visits import one_row_each

_LARGEST_SIDE = 128


@dataclass
class Draft:
    """An inferred task: its `[data]` keys, the guessed types, and notes for the user."""

    data: dict[str, object]
    outcome: dict[str, Guess]
    inputs: dict[str, Guess] = field(default_factory=dict)
    set_aside: dict[str, str] = field(default_factory=dict)
    """The columns that are not used as inputs, each with the reason."""
    notes: list[str] = field(default_factory=list)
    design: Design = field(default_factory=dict)

    def all_notes(self) -> Iterator[str]:
        yield from self.notes
        yield from (f"Set aside '{name}': {reason}." for name, reason in self.set_aside.items())

    def as_toml(self, tables: Sequence[Path], folder: Path | None) -> str:
        """The task file's text. Table paths are relative to `folder`, or absolute without one."""
        paths = [_relative_path(folder, table) for table in tables]
        lines = [
            "# Written by `houdini init`. Check each type, and remove the inputs that you know to",
            "# follow from the outcome. `houdini check` then validates the task and its data.",
            *(_comment(note) for note in self.notes),
            f"format = {FORMAT}",
            "",
            "[data]",
            _entry("table", paths[0] if len(paths) == 1 else paths),
            *(_entry(key, value) for key, value in self.data.items()),
        ]
        if "environment" not in self.data:
            lines.append('# environment = "site"  # certifying a cause needs sites or experiments')
        lines += [
            "",
            "[inputs]",
            *(_declaration_line(name, guess) for name, guess in self.inputs.items()),
        ]
        if self.set_aside:
            lines += ["", "# Set aside:"]
            lines += [_comment(f"  {name}: {reason}") for name, reason in self.set_aside.items()]
        lines += [
            "",
            "[outcome]",
            *(_declaration_line(name, guess) for name, guess in self.outcome.items()),
        ]
        lines += ["", "[causes]", *(_entry(key, names) for key, names in self.design.items())]
        if not {"precede", "follow"} & {*self.design}:
            lines += [
                "# The time order is the strongest evidence on causes. List what you know of it.",
                "# precede = []  # inputs fixed before the outcome, and before any randomisation",
                "# follow = []   # inputs measured after the outcome",
            ]
        return "\n".join(lines) + "\n"


def draft_task(
    table: Table,
    outcome: str,
    environment: str | None,
    columns: OutcomeColumns,
    group: str | None,
    missing: Sequence[str] = (),
    until: float | None = None,
) -> Draft:
    """Infer the type and role of each column. `table` must hold every column.

    `missing` are values that stand for a missing one, in whichever column they occur. `until` is
    the landmark, if the table has a row for each visit.
    """
    values = [name for name in table.columns if name not in (environment, group)]
    codes = {n: [v for v in missing if cells_meaning(table.columns[n], [v])] for n in values}
    table = with_missing(
        table, {n: Declaration(type="Real", missing=tuple(codes[n])) for n in values}
    )
    table = replace(table, notes=[note for note in table.notes if isinstance(note, Doubt)])
    unassigned = [name for name in values if name not in (outcome, *columns.names)]
    event = columns.event or (
        None if columns.exposure else _guess_event(table, outcome, unassigned)
    )
    entry = columns.entry or (_guess_entry(table, outcome, unassigned) if event else None)
    columns = replace(columns, event=event, entry=entry)
    if event:
        table = with_dates_as_days(table, outcome, entry)
    guessing = replace(table, notes=[])
    group = group or type_inference.group_of(guessing, unassigned)
    fixed = [outcome, *columns.names, *filter(None, [environment])]
    varying = long_tables.varying_columns(table, group, fixed) if group else []
    order = long_tables.order_of(table, group, varying) if group and varying else None
    inputs, set_aside = dict[str, Guess](), dict(table.unused)
    if group and order:
        long, own = table, {n: cells for n, cells in table.columns.items() if n not in varying}
        table = one_row_each(replace(table, columns=own), group)
        if event and until is None:
            until = _landmark(table, outcome, order)
        fields = _guess_fields(long, varying, order, codes, set_aside)
        keys = {"key": group, "order": order} | ({} if until is None else {"until": until})
        name = next(n for n in ("visits", "visits_2", f"{group} visits") if n not in long.columns)
        inputs[name], codes[name] = Guess({"type": "List[Record]", **keys, "fields": fields}), []
        table.doubt(
            f"The rows with one '{group}' have one outcome, so each is read as a visit, in order "
            f"of '{order}'. The columns that change between visits are the fields of '{name}'."
        )
        unassigned, group = [n for n in unassigned if n in own and n != group], None
    elif until is not None:
        raise HoudiniError(
            f"{table.source}: a landmark needs a row for each visit, with a column of patients, "
            "one of times, and one outcome for each patient. Name the patients as the group."
        )
    if not order:
        table.notes.extend(guessing.notes)
    target = _guess_outcome(table, outcome, columns)
    targets = [_read(table, outcome, Guess({"type": "Real"}) if columns.names else target)]
    targets += [_read(table, event, Guess({"type": "Bool"}))] if event else []
    candidates = [name for name in unassigned if name not in (*columns.names, group)]
    for name in candidates:
        cells, trial = table.columns[name], replace(table, notes=[])
        if type_inference.are_images(cells):
            inputs[name] = _guess_image(table, name)
            continue
        if listed := long_tables.guess_list(table, name):
            inputs[name] = listed
            continue
        guess = type_inference.infer_type(cells)
        reason = type_inference.reason_to_exclude(name, cells, guess, table.route)
        if reason is None and len(candidates) > 1:  # a lone input is what the user asks about
            reason = _leakage_or_redundancy(trial, _read(trial, name, guess), targets, environment)
        if reason:
            set_aside[name] = reason
        else:
            inputs[name] = guess
            table.notes.extend(trial.notes)
    roles = {"environment": environment, "group": group}
    draft = Draft(
        {role: name for role, name in roles.items() if name},
        {outcome: _also_missing(target, [*codes.get(outcome, ()), *codes.get(event or "", ())])},
        {name: _also_missing(guess, codes[name]) for name, guess in inputs.items()},
        set_aside,
        [note for note in table.notes if isinstance(note, Doubt)],
    )
    if not inputs:
        problem = " ".join(["no column is left as an input.", *draft.all_notes()])
        raise HoudiniError(f"{table.source}: {problem} Add some, or declare the task by hand.")
    return draft


def _landmark(table: Table, time: str, order: str) -> float | None:
    if (times := _read(table, time, Guess({"type": "Real"}))) is None:
        return None
    until = long_tables.proposed_landmark(times.values)
    table.doubt(
        f"Later visits would give the outcome away, so only those with '{order}' up to {until:g} "
        "are read, and time counts from then. To choose this, give --until (in Python, until=)."
    )
    return until


def _guess_fields(
    table: Table,
    names: Sequence[str],
    order: str,
    codes: Mapping[str, Sequence[str]],
    set_aside: dict[str, str],
) -> dict[str, object]:
    fields: dict[str, object] = {order: "Real"}
    for name in (name for name in names if name != order):
        guess = type_inference.infer_type(table.columns[name])
        if reason := type_inference.reason_to_exclude(
            name, table.columns[name], guess, table.route
        ):
            set_aside[name] = reason
        else:
            guess.note_doubt(table, name)
            fields[name] = long_tables.field_of(_also_missing(guess, codes[name]))
    return fields


def _guess_outcome(table: Table, name: str, columns: OutcomeColumns) -> Guess:
    if declaration := columns.declaration(table, name):
        return Guess(declaration)
    cells, guess = table.columns[name], type_inference.infer_outcome(table, name, columns.positive)
    if guess.declaration["type"] == "Real" and type_inference.are_codes(cells):
        return Guess(
            {"type": "Ordinal"}, "few whole numbers; Real, Count or Category may suit better"
        )
    if (
        guess.declaration["type"] == "Real"
        and "0" in cells.text
        and all(map(str.isdecimal, filter(None, cells.text)))
    ):
        return replace(guess, remark="whole numbers from 0; if they count events, use Count")
    return guess


def _guess_event(table: Table, outcome: str, names: Sequence[str]) -> str | None:
    def is_flag(cells: Cells) -> bool:
        codes = [str(code) for code in cells.codes.values()]
        return is_yes_no(codes) if codes else is_yes_no([*filterfalse(is_missing, set(cells.text))])

    found = [name for name in names if is_event_of(name, outcome) and is_flag(table.columns[name])]
    if (
        len(found) != 1
        or type_inference.infer_type(table.columns[outcome]).declaration["type"] != "Real"
    ):
        return None
    table.doubt(f"'{outcome}' is taken as a time, censored where '{found[0]}' shows no event.")
    return found[0]


def _guess_entry(table: Table, time: str, names: Sequence[str]) -> str | None:
    number = Guess({"type": "Real"})
    for name in (name for name in names if is_entry_of(name, time)):
        entries, times = (_read(replace(table, notes=[]), n, number) for n in (name, time))
        if entries and times and not (entries.values > times.values).any():
            table.doubt(f"'{name}' is taken as the time from which a row is at risk of the event.")
            return name
    return None


def _also_missing(guess: Guess, codes: Sequence[str]) -> Guess:
    listed = [*Declaration.model_validate(guess.declaration).missing, *codes] if codes else []
    return replace(guess, declaration=guess.declaration | {"missing": listed}) if listed else guess


def _read(table: Table, name: str, guess: Guess) -> Column | None:
    try:
        return type_inference.read_as_guessed(table, name, guess)
    except HoudiniError:
        return None  # the task's own check reports it


def _guess_image(table: Table, name: str) -> Guess:
    row = next(row for row, cell in enumerate(table.cells[name]) if not is_missing(cell))
    try:
        channels, *size = upright_shape(table.find_file(name, row, table.cells[name][row]))
    except (HoudiniError, *READ_ERRORS):
        channels, size = 3, [_LARGEST_SIDE] * 2  # `houdini check` then reports the error
    height, width = (max(1, round(side * min(1, _LARGEST_SIDE / max(size)))) for side in size)
    return Guess(
        {"type": f"Image[{channels}, {height}, {width}]"},
        'to test what it shows, name the columns that label it: visible = { grade = "Category" }',
    )


def _leakage_or_redundancy(
    table: Table, column: Column | None, targets: Sequence[Column | None], environment: str | None
) -> str | None:
    """Why to exclude a column that leaks the outcome or repeats the environment, if it does."""
    if column is None:
        return None
    for target in filter(None, targets):
        if reason := leakage_reason(column, target):
            return f"it is likely a copy of the outcome '{target.name}', as {reason}"
        if is_in_step(column, target):
            table.doubt(
                f"'{column.name}' rises or falls in step with the outcome, as a law's input does. "
                "If it was computed from the outcome, leave it out."
            )
        if is_time_of(column.name, target.name):
            return f"it is likely the time to the outcome '{target.name}'"
        if (
            column.kind == "Bool"
            and len(targets) == 1
            and may_be_event_of(column.name, target.name)
        ):
            return f"it may say where '{target.name}' is censored; if so, name it as the event"
    if environment:
        labels, sites = read_labels(table, column.name), read_labels(table, environment)
        if len(labels.levels) == len(sites.levels) and leakage_reason(labels, sites):
            return f"it has its own value in each '{environment}', and so only renames them"
    return None


def _relative_path(folder: Path | None, table: Path) -> str:
    with suppress(ValueError):  # on another drive
        if folder is not None:
            return Path(os.path.relpath(table.resolve(), folder.resolve())).as_posix()
    return table.resolve().as_posix()


def _declaration_line(name: str, guess: Guess) -> str:
    value = _inline(long_tables.field_of(guess))
    return _entry(name, value) + (f"  {_comment(guess.remark)}" if guess.remark else "")


def _inline(value: object) -> object:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(part) for key, part in value.items()})
    return table


def _entry(key: str, value: object) -> str:
    return tomlkit.dumps({key: value}).strip()


def _comment(text: str) -> str:
    return "# " + re.sub(r"[\x00-\x1f\x7f]", " ", text)
