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
from houdini.tasks.tables.numbers import NARROWED, required_decimal_marks

if TYPE_CHECKING:
    import pandas as pd

_PLACES_SHOWN = 5
_PLAIN = (str, int, float, PurePath, type(None))


def normalise_name(text: str) -> str:
    """What is left of a name once spacing and letter case are set aside."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(NARROWED)
    return " ".join(text.split()).casefold()


def resolve_path(written: str, folder: Path) -> Path:
    """A path from a user's file, which may have been written on Windows."""
    return folder / Path(written.replace("\\", "/")).expanduser()


@dataclass(frozen=True)
class Table:
    source: str
    folders: Sequence[Path]
    """Where the paths in its cells are looked for, in turn."""
    cells: Mapping[str, Sequence[str]]
    """The columns that were asked for, stripped of surrounding spaces."""
    lines: Sequence[int]
    """Each row's line in the file."""
    decimal: str | None = None
    notes: list[str] = field(default_factory=list)
    line_name: str = "line"
    objects: Mapping[str, Sequence[object]] = field(default_factory=dict)
    """For columns that hold lists, arrays or graphs: those, and None where a cell is plain."""
    files: Sequence[Path] = ()
    """Each row's own, if there are several."""
    unused: Mapping[str, str] = field(default_factory=dict)
    """The other columns, each with the reason."""
    marks_elsewhere: frozenset[str] = frozenset()
    """The decimal marks that those show."""
    has_semicolons: bool = False
    """Such files mostly come from where a point parts thousands."""

    def __len__(self) -> int:
        return len(self.lines)

    def error(self, column: str, row: int | None, problem: str) -> HoudiniError:
        line = "" if row is None else f"{self.line_name} {self.lines[row]}, "
        source = self.files[row] if self.files and row is not None else self.source
        return HoudiniError(f"{source}: {line}column '{column}': {problem}")

    def where(self, rows: Sequence[int]) -> str:
        """Such as `lines 4, 7`."""
        shown = [f"{self.lines[row]}" for row in rows[:_PLACES_SHOWN]]
        if self.files:
            shown = [f"{n} of {self.files[row].name}" for n, row in zip(shown, rows, strict=False)]
        places = listing([*shown, *[""] * (len(rows) - len(shown))], _PLACES_SHOWN)
        return f"{self.line_name}{'s' * (len(rows) > 1)} {places}"

    def take(self, rows: Sequence[int]) -> Table:
        cells = {name: [column[row] for row in rows] for name, column in self.cells.items()}
        lines = [self.lines[row] for row in rows]
        objects = {name: [column[row] for row in rows] for name, column in self.objects.items()}
        files = [self.files[row] for row in rows] if self.files else ()
        return replace(self, cells=cells, lines=lines, objects=objects, files=files)

    def with_values(self, columns: Mapping[str, Sequence[object]]) -> Table:
        """The table with these columns of Python values in place of its own."""
        objects = {
            name: [None if isinstance(value, _PLAIN) else value for value in column]
            for name, column in columns.items()
            if not all(issubclass(kind, _PLAIN) for kind in set(map(type, column)))
        }
        cells = {name: list(map(_as_cell, column)) for name, column in columns.items()}
        return replace(self, cells=cells, objects=objects)

    def value(self, column: str, row: int) -> object:
        """The object in a cell, or else its text."""
        given = self.objects[column][row] if column in self.objects else None
        return self.cells[column][row] if given is None else given

    def find_file(self, column: str, row: int, written: str) -> Path:
        own = [path.parent for path in self.files[row : row + 1]]
        paths = [resolve_path(written, folder) for folder in (*own, *self.folders)]
        with suppress(OSError, ValueError):  # such as a name that is too long to be a file's
            if found := next((path for path in paths if path.is_file()), None):
                return found
        raise self.error(column, row, f"there is no file {paths[0]}. Correct or empty the cell.")

    @cached_property
    def required_marks(self) -> frozenset[str]:
        return required_decimal_marks(self.cells.values()) or self.marks_elsewhere

    @property
    def mark(self) -> str | None:
        """Its decimal mark, if that is known."""
        return self.decimal or (min(self.required_marks) if len(self.required_marks) == 1 else None)


def table_of_frame(
    frame: pd.DataFrame,
    columns: Collection[str],
    source: str = "the DataFrame",
    whole: bool = False,
) -> Table:
    header, values = [str(label) for label in frame.columns], {}
    places = locate(columns, header, source, whole)
    for name, place in places.items():
        series = frame.iloc[:, place]
        pairs = zip(series.tolist(), series.isna().tolist(), strict=True)
        values[name] = [None if empty else value for value, empty in pairs]
    table = Table(source, [Path()], {}, range(len(frame)), decimal=".", line_name="position")
    return replace(table.with_values(values), unused=unused_names(header, places))


def _as_cell(value: object) -> str:
    if isinstance(value, float):  # a gap or a format may have made whole numbers floats
        return str(value).removesuffix(".0")
    if isinstance(value, _PLAIN):
        return "" if value is None else str(value).strip()
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        return str(value.item())
    # Printing an array is slow, and its text is never read.
    return f"a {type(value).__name__}" if isinstance(value, Sized) else str(value).strip()


def unused_names(header: Sequence[str], places: Mapping[str, int]) -> dict[str, str]:
    used = set(places.values())
    names = (name.strip() for place, name in enumerate(header) if place not in used)
    return dict.fromkeys(filter(None, names), "it was not asked for")


def locate(
    columns: Collection[str], header: Sequence[str], source: str, whole: bool = False
) -> dict[str, int]:
    """The places of the columns, and with `whole` of all others that have a name."""
    exact, loose = [label.strip() for label in header], [normalise_name(label) for label in header]
    places = {}
    for name in columns:
        labels, key = (exact, name) if name in exact else (loose, normalise_name(name))
        if key not in labels:
            hint = suggestion(name, filter(None, exact))
            raise HoudiniError(f"{source}: there is no column '{name}'. {hint}")
        if labels.count(key) > 1:
            raise HoudiniError(
                f"{source}: several columns are called '{name}'. Rename all but one."
            )
        places[name] = labels.index(key)
    if whole:
        places |= locate(unused_names(header, places), header, source)
        return dict(sorted(places.items(), key=lambda item: item[1]))
    return places
