"""A task: what its file declares, checked without reading its data."""

from __future__ import annotations

import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from houdini.errors import HoudiniError, suggestion
from houdini.language import types
from houdini.language.checker import check, check_sketch
from houdini.language.primitives import PRIMITIVES
from houdini.language.scope import Scope
from houdini.language.terms import Hole, LanguageError, Term
from houdini.tasks.schema import FORMAT, SCALARS, TaskFile
from houdini.tasks.table import Table, read_table, table_of_frame
from houdini.tasks.text import read_text

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Task:
    """A task file that has been read and checked. Get one from `load_task`."""

    path: Path
    spec: TaskFile
    frame: pd.DataFrame | None = field(default=None, compare=False, repr=False)

    def read_table(self, columns: Collection[str]) -> Table:
        if self.frame is not None:
            return table_of_frame(self.frame, columns)
        data = self.spec.data
        return read_table(resolve_path(data.table, self.path.parent), columns, data.decimal)

    def with_causes(self, **settings: object) -> Task:
        """The task with other values under [causes]. None leaves a value as it is."""
        document = self.spec.model_dump()
        document["causes"] |= {key: value for key, value in settings.items() if value is not None}
        return replace(self, spec=validated(document, self.path))

    @cached_property
    def sketch(self) -> Term:
        """Where the search starts: the task's program, its sketch, or a single hole."""
        search, scope = self.spec.search, scope_of(self.spec)
        try:
            if search.program is not None:
                return check(search.program, scope).term
            return Hole() if search.sketch is None else check_sketch(search.sketch, scope)
        except LanguageError as error:
            key = "sketch" if search.program is None else "program"
            raise HoudiniError(f"{self.path}: [search] {key}, {error}") from None


def scope_of(spec: TaskFile, classes: int = 2) -> Scope:
    """The task's signature. The number of `classes` changes no program's text, only its weights."""
    outcome = spec.target.parsed
    if spec.target.kind in ("Category", "Ordinal"):
        outcome = types.Constructed(outcome.name, (classes,))
    return Scope(
        outcome,
        columns=tuple(name for name, input_ in spec.inputs.items() if input_.kind in SCALARS),
        inputs={name: v.parsed for name, v in spec.inputs.items() if v.kind not in SCALARS},
        # Without labels, what a CNN learns stands as one variable under the image's name.
        visible={name: tuple(image.visible) or (name,) for name, image in spec.images.items()},
    )


def resolve_path(written: str, folder: Path) -> Path:
    """A path from a user's file, which may have been written on Windows."""
    return folder / Path(written.replace("\\", "/")).expanduser()


def load_task(path: str | PathLike[str]) -> Task:
    """Read a task file, and check its keys, types and sketch. Its table is not opened."""
    path = Path(path)
    try:
        document = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise HoudiniError(
            f'{path}: not valid TOML: {error}. Text needs quotes, as in age = "Real", and a '
            "path needs forward slashes."
        ) from None
    if document.get("format", FORMAT) != FORMAT:
        raise HoudiniError(
            f"{path}: format {document['format']!r} is not one that this version of Houdini reads "
            f"({FORMAT}). Upgrade Houdini."
        )
    spec = validated(document, path)
    for name in spec.search.primitives or ():
        if name not in PRIMITIVES:
            hint = suggestion(name, PRIMITIVES)
            raise HoudiniError(f"{path}: [search] primitives: there is no '{name}'. {hint}")
    task = Task(path, spec)
    _ = task.sketch
    return task


def validated(document: Mapping[str, object], path: Path) -> TaskFile:
    try:
        return TaskFile.model_validate(document)
    except ValidationError as error:
        raise HoudiniError(f"{path}: {_explain(error.errors()[0])}") from None


def as_task(task: Task | str | PathLike[str]) -> Task:
    return task if isinstance(task, Task) else load_task(task)


def _explain(error: ErrorDetails) -> str:
    keys = [str(key) for key in error["loc"]]
    if keys[:2] == ["data", "split"]:
        return "[data] split: give three shares, such as [0.6, 0.2, 0.2], or a column's name."
    place = f"[{keys[0]}] {'.'.join(keys[1:])}".rstrip() + ": " if keys else ""
    context = error.get("ctx", {})
    match error["type"]:
        case "value_error":
            return f"{place}{context['error']}"
        case "missing":
            return f"{place}this is missing. Add it."
        case "too_long" | "too_short":
            bound, key = ("most", "max") if "max_length" in context else ("least", "min")
            limit, found = context[f"{key}_length"], len(error["input"])
            return f"{place}found {found} entries. Give at {bound} {limit}."
        case "tuple_type":
            return f"{place}found {error['input']!r}. Give a list in square brackets."
        case "model_type" | "dict_type":
            return f"{place}found {error['input']!r}. Give a table of keys and values."
    return f"{place}found {error['input']!r}. {error['msg'].replace('Input should', 'It must')}."
