"""A task: what its file declares, checked without reading its data."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from houdini.common.choices import OBJECTIVES, STRATEGIES
from houdini.common.encoding import Encoding
from houdini.errors import HoudiniError, suggestion
from houdini.language import types
from houdini.language.checker import check, check_sketch
from houdini.language.primitives import PRIMITIVES
from houdini.language.registry import Registry
from houdini.language.scope import Scalar, Scope, item_name, reference
from houdini.language.syntax.parser import parse
from houdini.language.syntax.printer import OF_KINDS
from houdini.language.terms import MODULE, LanguageError, Term, called_names
from houdini.tasks.spec.declaration import SCALARS, Declaration
from houdini.tasks.spec.schema import FORMAT, TaskFile
from houdini.tasks.spec.settings import Design
from houdini.tasks.spec.tables import with_visits
from houdini.tasks.tables.formats import ReadOptions, read_tables
from houdini.tasks.tables.routes import Route
from houdini.tasks.tables.table import Table, resolve_path
from houdini.tasks.tables.text import read_text
from houdini.tasks.tables.typed import table_of_frame

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Task:
    """A task file that has been read and checked. Get one from `load_task` or `make_task`."""

    path: Path
    declared: TaskFile
    frame: pd.DataFrame | None = field(default=None, compare=False, repr=False)
    route: Route = field(default=Route.TASK_FILE, compare=False, repr=False)
    notes: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """What was assumed in reading or inferring it."""
    rows: Sequence[int] | None = field(default=None, compare=False, repr=False)
    """The rows of its table that it may read, if not all."""
    draft: str | None = field(default=None, compare=False, repr=False)
    """Its text, if it has no file yet and a run is to keep one."""
    visits: Mapping[str, pd.DataFrame] = field(default_factory=dict, compare=False, repr=False)
    """The tables of visits that were given from Python, by their inputs' names."""

    @cached_property
    def spec(self) -> TaskFile:
        """The declared task without its hidden variables."""
        return self.declared.without_hidden()

    def read_table(self, columns: Collection[str]) -> Table:
        """These columns of its table. The table's notes start with the task's."""
        table = with_visits(self.declared, columns, self._read, self._read_visits)
        if self.rows is not None:
            table = table.take(self.rows)
        return replace(table, notes=[*dict.fromkeys([*self.notes, *table.notes])])

    def _read(self, columns: Collection[str]) -> Table:
        if self.frame is not None:
            return replace(table_of_frame(self.frame, columns), route=self.route)
        return self._read_files(self.spec.data.tables, columns, self.spec.data.sheet)

    def _read_visits(self, name: str, columns: Collection[str]) -> Table:
        if name in self.visits:
            table = table_of_frame(self.visits[name], columns)
            return replace(table, source=f"the DataFrame of {name}", route=self.route)
        written = self.spec.inputs[name].table
        if written is None or written in self.spec.data.tables:
            return self._read(columns)
        return self._read_files([written], columns, None)

    def _read_files(
        self, files: Sequence[str], columns: Collection[str], sheet: str | None
    ) -> Table:
        data, paths = self.spec.data, [resolve_path(name, self.path.parent) for name in files]
        options = ReadOptions(sheet, data.decimal, data.encoding, self.route)
        table = read_tables(paths, columns, options)
        return replace(table, folders=[self.path.parent, *table.folders])

    def with_settings(self, **sections: Mapping[str, object]) -> Task:
        """The task with other values in some sections, as in `data={"hide": ["age"]}`.

        None leaves a value as it is.
        """
        if all(value is None for settings in sections.values() for value in settings.values()):
            return self
        document = self.declared.model_dump(exclude_unset=True)
        for name, settings in sections.items():
            changes = {key: value for key, value in settings.items() if value is not None}
            document[name] = document.get(name, {}) | changes
        return checked(replace(self, declared=validated(document, self.path)))

    def with_design(self, design: Design) -> Task:
        """The task with more variables under `randomised`, `precede`, `follow` or `adjust`."""
        known = self.declared.causes.design
        merged = {
            key: [*dict.fromkeys([*known.get(key, ()), *names])] for key, names in design.items()
        }
        return self.with_settings(causes=merged) if merged else self

    @property
    def scope(self) -> Scope:
        """The task's signature, as far as it is known without the data and a library."""
        spec = self.spec
        if spec.bags:  # whose kinds are not known yet, so that any may be named
            texts = (spec.search.program, spec.search.sketch, *spec.search.include)
            named = re.findall(OF_KINDS, " ".join(filter(None, texts)))
            inputs = {name: input_.coded for name, input_ in spec.inputs.items()}
            inputs |= {
                n: Declaration(type="Bool" if n.startswith("any") else "Real") for n in named
            }
            spec = spec.model_copy(update={"inputs": inputs})
        return scope_of(spec, has_image_modules=self.has_image_primitives)

    @property
    def modules_named(self) -> set[str]:
        """The names of the library modules that the task's program or sketch calls."""
        return {name for name in self._called_names if name.startswith(MODULE)}

    @property
    def has_image_primitives(self) -> bool:
        """Whether a user-defined primitive may read one of the task's unlabelled images."""
        images = [(image.parsed,) for image in self.spec.images.values() if not image.visible]
        listed, called = self.spec.search.primitives, self._called_names
        return any(
            primitive.parameters in images
            and (name in called or (primitive.searched if listed is None else name in listed))
            for name, primitive in PRIMITIVES.items()
        )

    @property
    def _called_names(self) -> set[str]:
        with self.reading_sketch() as text:
            return called_names(parse(text))

    def sketch(self, scope: Scope, registry: Registry = PRIMITIVES) -> Term:
        """Where the search starts: the task's program, its sketch, or a single hole."""
        with self.reading_sketch() as text:
            if self.spec.search.program is not None:
                return check(text, scope, registry).term
            return check_sketch(text, scope, registry)

    def included_terms(self, scope: Scope) -> list[Term]:
        """The variables and the terms that every formula must hold."""
        terms: list[Term] = []
        for text in self.spec.search.include:
            try:
                if text in scope.scalars:
                    terms.append(reference(text, PRIMITIVES))
                else:
                    terms.append(check(text, replace(scope, outcome=types.NUMBER)).term)
            except LanguageError as error:
                raise HoudiniError(f"{self.path}: [search] include, {error}") from None
        return terms

    @contextmanager
    def reading_sketch(self) -> Iterator[str]:
        """Yield the text of the program or sketch, and name the task file in its errors."""
        search = self.spec.search
        text = search.sketch if search.program is None else search.program
        try:
            yield "?" if text is None else text
        except LanguageError as error:
            raise HoudiniError(f"{self.path}: [search] {search.sketch_key}, {error}") from None


def scope_of(
    spec: TaskFile, levels: Mapping[str, int] | None = None, has_image_modules: bool = False
) -> Scope:
    """The task's signature. `levels` has the numbers of classes, once the data have been read."""

    def sized(name: str, declared: Declaration) -> types.Type:
        item = declared.item
        if declared.fields:
            fields = {n: sized(item_name(name, n), d) for n, d in declared.fields.items()}
            return types.with_item(declared.parsed, types.record(fields))
        if item.name not in ("Category", "Ordinal"):
            return declared.parsed
        stated = len(declared.classes) or max(types.dimensions(item), default=2)
        count = (levels or {}).get(name, stated)
        return types.with_item(declared.parsed, types.Constructed(item.name, (count,)))

    # If the task has scalar variables, a CNN turns an unlabelled image into one more variable,
    # named after the image. Otherwise programs read such an image themselves.
    as_variable = spec.scalars and not spec.structures and not has_image_modules
    outcome, returned = sized(spec.outcome_name, spec.target), spec.outcome_type.program_type
    return Scope(
        outcome if returned is None else types.with_item(outcome, returned),
        columns=tuple(name for name, input_ in spec.inputs.items() if input_.kind in SCALARS),
        inputs={
            name: sized(name, input_)
            for name, input_ in spec.inputs.items()
            if input_.kind not in SCALARS
        },
        visible={
            name: tuple(image.visible) or (name,)
            for name, image in spec.images.items()
            if image.visible or as_variable
        },
        scalars={name: Scalar(declared.kind) for name, declared in spec.scalars.items()},
    )


def encodings_of_items(
    spec: TaskFile, components: Mapping[str, Sequence[Encoding]]
) -> dict[str, Encoding]:
    """That of each field of a record, and of any other structure's first component."""
    encodings: dict[str, Encoding] = {}
    for name, parts in components.items():
        labels = [item_name(name, label) for label in spec.inputs[name].fields] or [name]
        encodings |= dict(zip(labels, parts, strict=False))
    return encodings


def load_task(path: str | PathLike[str]) -> Task:
    """Read a task file, and check its keys, types and sketch. Its table is not opened."""
    text, notes = read_text(Path(path))
    return replace(task_of_text(text, Path(path)), notes=tuple(notes))


def task_of_text(text: str, path: Path) -> Task:
    """Parse and check the text of the task file at `path`."""
    try:
        document = tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n"))
    except tomllib.TOMLDecodeError as error:
        raise HoudiniError(
            f'{path}: not valid TOML: {error}. Text needs quotes, as in age = "Real", and a '
            "path needs forward slashes."
        ) from None
    except (ValueError, RecursionError):
        raise HoudiniError(
            f"{path}: a value is too long or nested too deeply. Shorten it."
        ) from None
    if isinstance(document.get("format"), str):
        raise HoudiniError(f"{path}: the format is a number. Write format = {FORMAT}.")
    if document.get("format", FORMAT) != FORMAT:
        raise HoudiniError(
            f"{path}: format {document['format']!r} is not one that this version of Houdini reads "
            f"({FORMAT}). Upgrade Houdini."
        )
    return checked(Task(path, validated(document, path)))


def checked(task: Task) -> Task:
    """Check the task's program or sketch, and the names that users can register. Return the task.

    The schema accepts any such name, so that a stored run opens where it is not registered.
    """
    chosen = {
        ("search", "strategy"): (task.spec.search.strategy, STRATEGIES),
        ("training", "objective"): (task.spec.training.objective, OBJECTIVES),
    }
    for (section, key), (name, table) in chosen.items():
        if name is not None and name not in table:
            raise HoudiniError(
                f"{task.path}: [{section}] {key}: there is no {key} '{name}'. "
                f"{suggestion(name, table)} For one of your own, first call "
                f"houdini.register_{key}, or give --plugin a file that does."
            )
    for name in task.spec.search.primitives or ():
        if name not in PRIMITIVES:
            hint = suggestion(name, PRIMITIVES)
            raise HoudiniError(f"{task.path}: [search] primitives: there is no '{name}'. {hint}")
    task.included_terms(task.scope)
    if not task.modules_named:  # library modules can be checked only once a library is open
        task.sketch(task.scope)
    return task


def validated(document: Mapping[str, object], path: Path) -> TaskFile:
    """Validate a parsed task file against the schema, and report the first error."""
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
    if keys[:2] == ["data", "table"] and error["type"] != "missing":
        return "[data] table: give a path in quotes, or a list of paths."
    location = f"[{keys[0]}] {'.'.join(keys[1:])}".rstrip() + ": " if keys else ""
    context = error.get("ctx", {})
    match error["type"]:
        case "value_error":
            return f"{location}{context['error']}"
        case "missing":
            return f"{location}this is missing. Add it."
        case "too_long" | "too_short":
            bound, key = ("most", "max") if "max_length" in context else ("least", "min")
            limit, found = context[f"{key}_length"], len(error["input"])
            return f"{location}found {found} entries. Give at {bound} {limit}."
        case "tuple_type":
            return f"{location}found {error['input']!r}. Give a list in square brackets."
        case "model_type" | "dict_type":
            return f"{location}found {error['input']!r}. Give a table of keys and values."
    return f"{location}found {error['input']!r}. {error['msg'].replace('Input should', 'It must')}."
