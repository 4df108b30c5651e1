"""Drafting a task file for a table that has none."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import tomlkit
from PIL import Image

from houdini.common.columns import Column
from houdini.errors import HoudiniError
from houdini.tasks.drafting.target_leakage import leakage_reason
from houdini.tasks.inputs import type_inference
from houdini.tasks.inputs.columns import (
    is_missing,
    is_yes_no,
    read_column,
    read_labels,
    with_missing,
)
from houdini.tasks.inputs.type_inference import Guess, words_of
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.spec.schema import FORMAT
from houdini.tasks.tables.table import Table

_TIMES = {"time", "futime", "days", "weeks", "months", "years", "duration", "survival", "followup"}
_EVENTS = {"event", "status", "died", "dead", "death", "relapse", "relapsed", "observed"}
_ENDPOINTS = {"os", "pfs", "dfs", "rfs", "efs", "dss", "to", "follow", "up", "overall"}
_LARGEST_SIDE = 128


@dataclass
class Draft:
    """An inferred task: its `[data]` keys, the guessed types, and notes for the user."""

    data: dict[str, str]
    outcome: dict[str, Guess]
    inputs: dict[str, Guess] = field(default_factory=dict)
    set_aside: dict[str, str] = field(default_factory=dict)
    """The columns that are not used as inputs, each with the reason."""
    notes: list[str] = field(default_factory=list)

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
        return "\n".join(lines) + "\n"


def draft_task(
    table: Table, outcome: str, environment: str | None, event: str | None, group: str | None
) -> Draft:
    """Infer the type and role of each column. `table` must hold every column."""
    table, notes = replace(table, notes=[]), []
    unassigned = [name for name in table.cells if name not in (outcome, environment, event, group)]
    if event is None and (event := _guess_event(table, outcome, unassigned)):
        notes.append(f"'{outcome}' is taken as a time, censored where '{event}' shows no event.")
    if group is None and (group := type_inference.group_of(table, unassigned)):
        notes.append(f"'{group}' repeats, so the rows that share a value are taken as one group.")
    roles = {"environment": environment, "group": group}
    target = _guess_outcome(table, outcome, event)
    draft = Draft(
        {role: name for role, name in roles.items() if name}, {outcome: target}, notes=notes
    )
    draft.set_aside = dict(table.unused)
    targets = [_read(table, outcome, Guess({"type": "Real"}) if event else target)]
    targets += [_read(table, event, Guess({"type": "Bool"}))] if event else []
    for name in (name for name in unassigned if name not in (event, group)):
        cells = table.cells[name]
        if type_inference.are_images(cells):
            draft.inputs[name] = _guess_image(table, name)
            continue
        guess = type_inference.type_of_column(cells)
        reason = type_inference.reason_to_exclude(name, cells) or _leakage_or_redundancy(
            table, _read(table, name, guess), targets, environment
        )
        if reason:
            draft.set_aside[name] = reason
        else:
            draft.inputs[name] = guess
    if not draft.inputs:
        problem = " ".join(["no column is left as an input.", *draft.all_notes()])
        raise HoudiniError(f"{table.source}: {problem} Add some, or write the task file by hand.")
    return draft


def _guess_outcome(table: Table, name: str, event: str | None) -> Guess:
    if event:
        return Guess({"type": "Survival", "time": name, "event": event})
    guess = type_inference.type_of_column(cells := table.cells[name])
    if guess.declaration["type"] == "Real" and type_inference.are_codes(cells):
        return Guess({"type": "Ordinal"}, "few whole numbers; Real or Category may suit better")
    return guess


def _guess_event(table: Table, outcome: str, names: Sequence[str]) -> str | None:
    outcome_words = set(words_of(outcome))
    if (
        not outcome_words & _TIMES
        or type_inference.type_of(set(table.cells[outcome])).declaration["type"] != "Real"
    ):
        return None
    found = [
        name
        for name in names
        if set(words_of(name)) & _EVENTS
        and set(words_of(name)) <= _EVENTS | outcome_words
        and is_yes_no([cell for cell in set(table.cells[name]) if not is_missing(cell)])
    ]
    return found[0] if len(found) == 1 else None


def _guess_image(table: Table, name: str) -> Guess:
    row = next(row for row, cell in enumerate(table.cells[name]) if not is_missing(cell))
    try:
        with Image.open(table.find_file(name, row, table.cells[name][row])) as image:
            size, is_grey = image.size, Image.getmodebase(image.mode) == "L"
    except (HoudiniError, OSError, ValueError, Image.DecompressionBombError):
        size, is_grey = (_LARGEST_SIDE,) * 2, False  # `houdini check` then reports the error
    width, height = (max(1, round(side * min(1, _LARGEST_SIDE / max(size)))) for side in size)
    return Guess(
        {"type": f"Image[{1 if is_grey else 3}, {height}, {width}]"},
        'to test what it shows, name the columns that label it: visible = { grade = "Category" }',
    )


def _read(table: Table, name: str, guess: Guess) -> Column | None:
    try:
        declared = Declaration.model_validate(guess.declaration)
        return read_column(with_missing(table, {name: declared}), name, declared)
    except HoudiniError:
        return None  # `houdini check` reports it, once there is a task file to correct


def _leakage_or_redundancy(
    table: Table, column: Column | None, targets: Sequence[Column | None], environment: str | None
) -> str | None:
    """Why to exclude a column that leaks the outcome or repeats the environment, if it does."""
    if column is None:
        return None
    for target in filter(None, targets):
        if reason := leakage_reason(column, target):
            return f"it is likely a copy of the outcome '{target.name}', as {reason}"
        words, target_words = set(words_of(column.name)), set(words_of(target.name))
        if (
            words & _TIMES
            and target_words & _EVENTS
            and words - _TIMES <= target_words | _ENDPOINTS
        ):
            return f"it is likely the time to the outcome '{target.name}'"
        is_like_an_event = (
            words & (_EVENTS | {"censored", "censor", "cens"}) and column.kind == "Bool"
        )
        if is_like_an_event and target_words & _TIMES and len(targets) == 1:
            return f"it may tell where '{target.name}' is censored; if so, name it as the event"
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
    value: object = guess.declaration["type"]
    if len(guess.declaration) > 1:
        value = tomlkit.inline_table()
        value.update(guess.declaration)
    return _entry(name, value) + (f"  {_comment(guess.remark)}" if guess.remark else "")


def _entry(key: str, value: object) -> str:
    return tomlkit.dumps({key: value}).strip()


def _comment(text: str) -> str:
    return "# " + re.sub(r"[\x00-\x1f\x7f]", " ", text)
