"""Drafting a task from a user's table."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from houdini.common.output.writer import Writer
from houdini.common.progress import SILENT, Progress
from houdini.errors import HoudiniError
from houdini.tasks.data.sources import Source, frame_of, open_source, paths_of
from houdini.tasks.drafting.draft import Draft, draft_task
from houdini.tasks.drafting.frames import declared_by_dtype, make_task
from houdini.tasks.spec.task import Task, load_task, task_of_text
from houdini.tasks.tables.formats import FILE_COLUMN


def init_task(
    table: Source,
    outcome: str,
    environment: str | None = None,
    *,
    event: str | None = None,
    group: str | None = None,
    sheet: str | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Task:
    """A task with inferred types, for a table, a DataFrame, or one table for each environment.

    Identifiers, dates, free text and copies of the outcome are set aside, each with a note. With
    `out`, the task is also written there as a commented task file.
    """
    paths, frame = paths_of(table), frame_of(table)
    if frame is not None and out is not None:
        raise HoudiniError(
            "A task file cannot name a DataFrame. Save the table, and give its path."
        )
    draft = drafted(table, (outcome, environment, event, group), sheet, progress)
    if frame is not None:
        inputs, target = (
            {
                name: declared_by_dtype(frame, name) or column.declaration
                for name, column in part.items()
            }
            for part in (draft.inputs, draft.outcome)
        )
        return make_task(frame, inputs, target, data=draft.data)
    if out is None:
        return task_of_text(draft.as_toml(paths, paths[0].parent), paths[0])
    text = draft.as_toml(paths, (out := Path(out)).parent)
    Writer(paths, overwrite).write_generated({out: text.encode()})
    return load_task(out)


def drafted(table: Source, roles: Sequence[object], sheet: str | None, progress: Progress) -> Draft:
    """Read a table, and draft its task with inferred types.

    `roles` are the columns of the outcome, the environment, the event and the group.
    """
    outcome, environment, event, group = (None if role is None else str(role) for role in roles)
    environment = environment or (FILE_COLUMN if len(paths_of(table)) > 1 else None)
    named = [name for name in (outcome, environment, event, group) if name is not None]
    cells = open_source(table, named, sheet, whole=True)
    if outcome is None:
        raise HoudiniError(f"{cells.source}: no outcome is named. Name its column.")
    draft = draft_task(cells, outcome, environment, event, group)
    draft.data |= {"sheet": sheet} if sheet else {}
    for note in draft.all_notes():
        progress.note(note)
    return draft
