"""Drafting a task from a user's table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Literal

from houdini.common.output.writer import Writer
from houdini.common.progress import SILENT, Progress
from houdini.errors import HoudiniError
from houdini.tasks.data.events import OutcomeColumns
from houdini.tasks.data.sources import Source, frame_of, open_source, paths_of
from houdini.tasks.drafting.draft import Draft, draft_task
from houdini.tasks.drafting.frames import make_task
from houdini.tasks.spec.settings import Design, design_of
from houdini.tasks.spec.task import Task, task_of_text
from houdini.tasks.tables.formats import FILE_COLUMN, ReadOptions
from houdini.tasks.tables.routes import Route


@dataclass(frozen=True)
class DraftQuery:
    """What a user says of a table that has no task: its columns' roles, and how to read it."""

    outcome: str | None = None
    environment: str | None = None
    event: str | None = None
    entry: str | None = None
    competing: Sequence[object] | None = None
    exposure: str | None = None
    group: str | None = None
    randomised: Sequence[str] = ()
    precede: Sequence[str] = ()
    follow: Sequence[str] = ()
    sheet: str | None = None
    missing: Sequence[object] = ()
    decimal: str | None = None
    encoding: str | None = None
    positive: object = None
    as_is: Sequence[str] = ()
    adjust: Sequence[str] | None = None
    until: float | None = None

    @property
    def columns(self) -> OutcomeColumns:
        return OutcomeColumns.of(
            self.event, self.entry, self.competing, self.exposure, self.positive
        )

    @property
    def design(self) -> Design:
        return design_of(self.randomised, self.precede, self.follow, self.adjust)

    @property
    def is_for_a_table(self) -> bool:
        """Whether it says anything that a task file says for itself."""
        return replace(self, randomised=(), precede=(), follow=(), adjust=None) != DraftQuery()

    def answer(self, source: Source, route: Route) -> Draft:
        """Read the table, and infer the rest. The draft's notes word their remedies for `route`."""
        roles = (self.outcome, self.environment, self.group)
        outcome, environment, group = (None if n is None else str(n) for n in roles)
        environment = environment or (FILE_COLUMN if len(paths_of(source)) > 1 else None)
        named = [
            name for name in (outcome, environment, *self.columns.names, group) if name is not None
        ]
        # Until the table is read there is no task file to correct, and options are the remedy.
        reading = Route.FILE if route is Route.TASK_FILE else route
        options = ReadOptions(self.sheet, self.decimal, self.encoding, reading)
        table = replace(open_source(source, named, options, whole=True), route=route)
        if outcome is None:
            raise HoudiniError(f"{table.source}: no outcome is named. Name its column.")
        codes = [self.missing] if isinstance(self.missing, str | float | int) else self.missing
        draft = draft_task(
            table,
            outcome,
            environment,
            self.columns,
            group,
            list(map(str, codes or ())),
            self.until,
        )
        draft.data |= {k: v for k, v in asdict(options).items() if v and k != "route"}
        if self.as_is:
            draft.data["as_is"] = [self.as_is] if isinstance(self.as_is, str) else list(self.as_is)
        # What was set aside, as a copy of the outcome is, needs no warning that it follows.
        later = [name for name in self.design.get("follow", ()) if name not in draft.set_aside]
        draft.design = design_of(self.randomised, self.precede, later, self.adjust)
        return draft


def init_task(
    table: Source,
    outcome: str,
    environment: str | None = None,
    *,
    event: str | None = None,
    entry: str | None = None,
    competing: Sequence[object] | None = None,
    exposure: str | None = None,
    group: str | None = None,
    randomised: Sequence[str] = (),
    precede: Sequence[str] = (),
    follow: Sequence[str] = (),
    adjust: Sequence[str] | None = None,
    sheet: str | None = None,
    missing: Sequence[object] = (),
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
    positive: object = None,
    as_is: Sequence[str] = (),
    until: float | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Task:
    """A task with inferred types, for a table, a DataFrame, or one table for each environment.

    Identifiers, dates, free text and copies of the outcome are set aside, each with a note.
    `randomised`, `precede`, `follow` and `adjust` are those of `[causes]`. `missing` lists further
    codes for a missing value, and `as_is` the columns whose odd numbers are real. `positive` is the
    outcome's level that counts as the event. `until` is the landmark, for a table with a row for
    each visit. With `out`, the task is also written there.
    """
    paths, frame = paths_of(table), frame_of(table)
    if frame is not None and out is not None:
        raise HoudiniError(
            "A task file cannot name a DataFrame. Save the table, and give its path."
        )
    route = Route.TASK_FILE if out is not None else Route.FILE if paths else Route.MADE_TASK
    roles = outcome, environment, event, entry, competing, exposure, group
    query = DraftQuery(
        *roles,
        randomised,
        precede,
        follow,
        sheet,
        missing,
        decimal,
        encoding,
        positive,
        as_is,
        adjust,
        until,
    )
    draft = query.answer(table, route)
    for note in draft.all_notes():
        progress.note(note)
    if frame is not None:
        inputs, target = (
            {name: guess.declaration for name, guess in part.items()}
            for part in (draft.inputs, draft.outcome)
        )
        task = make_task(frame, inputs, target, data=draft.data, causes=draft.design or None)
        return replace(task, notes=tuple(draft.all_notes()))
    path = paths[0] if out is None else Path(out)
    text = draft.as_toml(paths, path.parent)
    task = task_of_draft(draft, text, path, route)
    if out is not None:
        Writer(paths, overwrite).write_generated({path: text.encode()})
    return task


def task_of_draft(draft: Draft, text: str, path: Path, route: Route) -> Task:
    """The task in a draft's `text`, which keeps the draft's notes for every analysis of it."""
    return replace(task_of_text(text, path), route=route, notes=tuple(draft.all_notes()))
