"""From a user's own table to a task."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from houdini.common.files import write_bytes
from houdini.errors import HoudiniError
from houdini.synthesis.progress import SILENT, Progress
from houdini.tasks.drafts import draft_task
from houdini.tasks.formats import FILE, read_tables
from houdini.tasks.frames import declared_by_dtype, make_task
from houdini.tasks.table import table_of_frame
from houdini.tasks.task import Task, load_task, task_of_text

if TYPE_CHECKING:
    import pandas as pd


def init_task(
    table: pd.DataFrame | str | PathLike[str] | Sequence[str | PathLike[str]],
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
    paths: list[Path] = []
    if isinstance(table, str | PathLike | Sequence):
        paths = [Path(table)] if isinstance(table, str | PathLike) else list(map(Path, table))
        if not paths:
            raise HoudiniError("There is no table. Give at least one.")
        environment = environment or (FILE if len(paths) > 1 else None)
    elif out is not None:
        raise HoudiniError(
            "A task file cannot name a DataFrame. Save the table, and give its path."
        )
    named = [name for name in (outcome, environment, event, group) if name is not None]
    if isinstance(table, str | PathLike | Sequence):
        cells = read_tables(paths, named, sheet=sheet, whole=True)
    else:
        cells = table_of_frame(table, named, whole=True)
    draft = draft_task(cells, outcome, environment, event, group)
    for note in draft.all_notes():
        progress.note(note)
    if not isinstance(table, str | PathLike | Sequence):
        inputs, target = (
            {name: declared_by_dtype(table, name) or own.declaration for name, own in part.items()}
            for part in (draft.inputs, draft.outcome)
        )
        return make_task(table, inputs, target, data=draft.data)
    draft.data |= {"sheet": sheet} if sheet else {}
    if out is None:
        return task_of_text(draft.as_toml(paths, paths[0].parent), paths[0])
    out = Path(out)
    text = draft.as_toml(paths, out.parent).encode()
    if out.resolve() in map(Path.resolve, paths):
        raise HoudiniError(f"{out} is the table itself. Write the task to another file.")
    if out.exists() and not overwrite and not (out.is_file() and out.read_bytes() == text):
        raise HoudiniError(f"{out} exists already. Choose another place, or pass --overwrite.")
    write_bytes(out, text)
    return load_task(out)
