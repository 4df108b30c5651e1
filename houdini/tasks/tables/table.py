"""A table as text, and finding its columns."""

from __future__ import annotations

import unicodedata
from collections.abc import Collection, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from houdini.errors import HoudiniError, listing, suggestion
from houdini.tasks.tables.numbers import FULLWIDTH_TO_ASCII, required_decimal_marks

if TYPE_CHECKING:
    import pandas as pd

_LINES_SHOWN = 5
_SCALAR_TYPES = (str, int, float, PurePath, type(None))


def normalise_name(text: str) -> str:
    """Normalise a name's Unicode form, spacing and letter case, for comparison."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(FULLWIDTH_TO_ASCII)
    return " ".join(text.split()).casefold()


def resolve_path(written: str, folder: Path) -> Path:
    """Resolve a path from a user's file, possibly written on Windows, against `folder`."""
    return folder / Path(written.replace("\\", "/")).expanduser()


@dataclass(frozen=True)
class Table:
    """Columns of text cells, with the origin of each row for error messages."""

    source: str
    folders: Sequence[Path]
    """The folders that are searched, in order, for paths in the cells."""
    cells: Mapping[str, Sequence[str]]
    """The columns that were asked for, stripped of surrounding spaces."""
    lines: Sequence[int]
    """Each row's line in the file."""
    decimal: str | None = None
    notes: list[str] = field(default_factory=list)
    line_name: str = "line"
    objects: Mapping[str, Sequence[object]] = field(default_factory=dict)
    """The values of columns that hold lists, arrays or graphs, with None for a scalar cell."""
    files: Sequence[Path] = ()
    """Each row's file, if the table was read from several."""
    unused: Mapping[str, str] = field(default_factory=dict)
    """The columns that were not read, each with the reason."""
    marks_elsewhere: frozenset[str] = frozenset()
    """The decimal marks that the file's first rows require, unread columns included."""
    has_semicolons: bool = False
    """Semicolon-delimited files mostly come from locales where a point separates thousands."""

    def __len__(self) -> int:
        return len(self.lines)

    def error(self, column: str, row: int | None, problem: str) -> HoudiniError:
        """An error that names the source, the column and, if `row` is given, its line."""
        line = "" if row is None else f"{self.line_name} {self.lines[row]}, "
        source = self.files[row] if self.files and row is not None else self.source
        return HoudiniError(f"{source}: {line}column '{column}': {problem}")

    def where(self, rows: Sequence[int]) -> str:
        """The location of these rows for a message, such as `lines 4, 7`."""
        shown = [f"{self.lines[row]}" for row in rows[:_LINES_SHOWN]]
        if self.files:
            shown = [
                f"{line} of {self.files[row].name}" for line, row in zip(shown, rows, strict=False)
            ]
        numbers = listing([*shown, *[""] * (len(rows) - len(shown))], _LINES_SHOWN)
        return f"{self.line_name}{'s' * (len(rows) > 1)} {numbers}"

    def take(self, rows: Sequence[int]) -> Table:
        cells = {name: [column[row] for row in rows] for name, column in self.cells.items()}
        lines = [self.lines[row] for row in rows]
        objects = {name: [column[row] for row in rows] for name, column in self.objects.items()}
        files = [self.files[row] for row in rows] if self.files else ()
        return replace(self, cells=cells, lines=lines, objects=objects, files=files)

    def with_values(self, columns: Mapping[str, Sequence[object]]) -> Table:
        """A copy whose columns are replaced by these columns of Python values."""
        objects = {
            name: [None if isinstance(value, _SCALAR_TYPES) else value for value in column]
            for name, column in columns.items()
            if not all(issubclass(kind, _SCALAR_TYPES) for kind in set(map(type, column)))
        }
        cells = {name: list(map(_as_cell, column)) for name, column in columns.items()}
        return replace(self, cells=cells, objects=objects)

    def value(self, column: str, row: int) -> object:
        """The object in a cell, or else its text."""
        given = self.objects[column][row] if column in self.objects else None
        return self.cells[column][row] if given is None else given

    def find_file(self, column: str, row: int, written: str) -> Path:
        """The existing file that a path `written` in a cell refers to."""
        row_folders = [path.parent for path in self.files[row : row + 1]]
        paths = [resolve_path(written, folder) for folder in (*row_folders, *self.folders)]
        with suppress(OSError, ValueError):  # such as a name that is too long to be a file's
            if found := next((path for path in paths if path.is_file()), None):
                return found
        raise self.error(column, row, f"there is no file {paths[0]}. Correct or empty the cell.")

    @cached_property
    def required_marks(self) -> frozenset[str]:
        """The decimal marks that some column cannot be read without."""
        return required_decimal_marks(self.cells.values()) or self.marks_elsewhere

    @property
    def mark(self) -> str | None:
        """The table's decimal mark, if it is known."""
        return self.decimal or (min(self.required_marks) if len(self.required_marks) == 1 else None)


def table_of_frame(
    frame: pd.DataFrame,
    columns: Collection[str],
    source: str = "the DataFrame",
    whole: bool = False,
) -> Table:
    header, values = [str(label) for label in frame.columns], {}
    indices = locate(columns, header, source, whole)
    for name, index in indices.items():
        series = frame.iloc[:, index]
        pairs = zip(series.tolist(), series.isna().tolist(), strict=True)
        values[name] = [None if empty else value for value, empty in pairs]
    table = Table(source, [Path()], {}, range(len(frame)), decimal=".", line_name="position")
    return replace(table.with_values(values), unused=unused_names(header, indices))


def _as_cell(value: object) -> str:
    if isinstance(value, float):  # missing values or a file format can turn integers into floats
        return str(value).removesuffix(".0")
    if isinstance(value, _SCALAR_TYPES):
        return "" if value is None else str(value).strip()
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        return str(value.item())
    # Printing an array is slow, and its text is never read.
    return f"a {type(value).__name__}" if isinstance(value, Sized) else str(value).strip()


def unused_names(header: Sequence[str], indices: Mapping[str, int]) -> dict[str, str]:
    """The named columns that are not in `indices`, each with a reason for `Table.unused`."""
    used = set(indices.values())
    names = (name.strip() for index, name in enumerate(header) if index not in used)
    return dict.fromkeys(filter(None, names), "it was not asked for")


def locate(
    columns: Collection[str], header: Sequence[str], source: str, whole: bool = False
) -> dict[str, int]:
    """The header index of each of `columns`, and with `whole` of every other named column."""
    exact = [label.strip() for label in header]
    normalised = [normalise_name(label) for label in header]
    indices = {}
    for name in columns:
        labels, key = (exact, name) if name in exact else (normalised, normalise_name(name))
        if key not in labels:
            hint = suggestion(name, filter(None, exact))
            raise HoudiniError(f"{source}: there is no column '{name}'. {hint}")
        if labels.count(key) > 1:
            raise HoudiniError(
                f"{source}: several columns are called '{name}'. Rename all but one."
            )
        indices[name] = labels.index(key)
    if whole:
        indices |= locate(unused_names(header, indices), header, source)
        return dict(sorted(indices.items(), key=lambda item: item[1]))
    return indices
