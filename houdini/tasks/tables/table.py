"""A table's columns, where each row came from, and finding columns by name."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from houdini.errors import Doubt, HoudiniError, listing, suggestion
from houdini.tasks.tables.cells import Cells
from houdini.tasks.tables.numbers import FULLWIDTH_TO_ASCII, required_decimal_marks
from houdini.tasks.tables.routes import Route

_LINES_SHOWN = 5


def normalise_name(text: str) -> str:
    """Normalise a name's Unicode form, spacing and letter case, for comparison."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(FULLWIDTH_TO_ASCII)
    return " ".join(text.split()).casefold()


def resolve_path(written: str, folder: Path) -> Path:
    """Resolve a path from a user's file, possibly written on Windows, against `folder`."""
    return folder / Path(written.replace("\\", "/")).expanduser()


MOST_ROWS = 10_000_000

NOT_ASKED_FOR = "it was not asked for"


@dataclass(frozen=True)
class Table:
    """Columns of cells, with the origin of each row for error messages."""

    source: str
    folders: Sequence[Path]
    """The folders that are searched, in order, for paths in the cells."""
    columns: Mapping[str, Cells]
    """Those that were asked for."""
    lines: Sequence[int]
    """Each row's line in the file."""
    decimal: str | None = None
    notes: list[str] = field(default_factory=list)
    line_name: str = "line"
    route: Route = Route.TASK_FILE
    files: Sequence[Path] = ()
    """Each row's file, if the table was read from several."""
    unused: Mapping[str, str] = field(default_factory=dict)
    """The columns that were not read, each with the reason."""
    marks_elsewhere: frozenset[str] = frozenset()
    """The decimal marks that the file's first rows require, unread columns included."""
    has_semicolons: bool = False
    """Semicolon-delimited files mostly come from locales where a point separates thousands."""
    as_is: Collection[str] = ()
    """The columns whose numbers the user vouches for, however odd they look."""
    ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """For a finished run's new rows, the ranges that training saw."""

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def cells(self) -> Mapping[str, Sequence[str]]:
        """Each column as text. That of a typed column is made only when it is asked for."""
        return _TextView(self.columns)

    def doubt(self, text: str) -> None:
        """Note a reading that could change the verdict, once."""
        if text not in self.notes:
            self.notes.append(Doubt(text))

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
                f"{line} of {self._file_name(row)}" for line, row in zip(shown, rows, strict=False)
            ]
        numbers = listing([*shown, *[""] * (len(rows) - len(shown))], _LINES_SHOWN)
        return f"{self.line_name}s {numbers}" if len(rows) > 1 else f"{self.line_name} {numbers}"

    def take(self, rows: Sequence[int]) -> Table:
        columns = {name: cells.take(rows) for name, cells in self.columns.items()}
        files = [self.files[row] for row in rows] if self.files else ()
        return replace(self, columns=columns, lines=[self.lines[row] for row in rows], files=files)

    def value(self, column: str, row: int) -> object:
        """The object in a cell, or else its text."""
        cells = self.columns[column]
        given = cells.objects[row] if cells.objects else None
        return cells.text[row] if given is None else given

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
        untyped = (cells.text for cells in self.columns.values() if cells.numbers is None)
        return required_decimal_marks(untyped) or self.marks_elsewhere

    @property
    def mark(self) -> str | None:
        """The table's decimal mark, if it is known."""
        return self.decimal or (min(self.required_marks) if len(self.required_marks) == 1 else None)

    def _file_name(self, row: int) -> str:
        path = self.files[row]
        is_shared = any(other.name == path.name for other in set(self.files) - {path})
        return str(path) if is_shared else path.name


class _TextView(Mapping[str, Sequence[str]]):
    def __init__(self, columns: Mapping[str, Cells]) -> None:
        self.columns = columns

    def __getitem__(self, name: str) -> Sequence[str]:
        return self.columns[name].text

    def __iter__(self) -> Iterator[str]:
        return iter(self.columns)

    def __len__(self) -> int:
        return len(self.columns)


def unused_names(header: Sequence[str], indices: Mapping[str, int]) -> dict[str, str]:
    """The named columns that are not in `indices`, each with a reason for `Table.unused`."""
    used = set(indices.values())
    names = (name.strip() for index, name in enumerate(header) if index not in used)
    return dict.fromkeys(filter(None, names), NOT_ASKED_FOR)


def locate(
    columns: Collection[str], header: Sequence[str], source: str, whole: bool = False
) -> dict[str, int]:
    """The header index of each of `columns`, and with `whole` of every other named column."""
    exact, normalised = defaultdict[str, list[int]](list), defaultdict[str, list[int]](list)
    for index, label in enumerate(header):
        exact[label.strip()].append(index)
        normalised[normalise_name(label)].append(index)
    indices = {}
    for name in columns:
        if not (found := exact.get(name) or normalised.get(normalise_name(name))):
            hint = suggestion(name, filter(None, exact))
            raise HoudiniError(f"{source}: there is no column '{name}'. {hint}")
        if len(found) > 1:
            raise HoudiniError(
                f"{source}: several columns are called '{name}'. Rename all but one."
            )
        indices[name] = found[0]
    if whole:
        indices |= locate(unused_names(header, indices), header, source)
        return dict(sorted(indices.items(), key=lambda item: item[1]))
    return indices


def check_rows(source: object, rows: int, route: Route) -> None:
    """Refuse more rows than there is memory to learn from. A finished run predicts any number."""
    if rows > MOST_ROWS and route is not Route.NEW_ROWS:
        raise HoudiniError(
            f"{source} has about {rows:,} rows, and {MOST_ROWS:,} is the most. Use a sample."
        )
