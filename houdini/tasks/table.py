"""A table as text: finding its delimiter, its header and its columns."""

from __future__ import annotations

import csv
import io
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence, Sized
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

from houdini.errors import HoudiniError, counted, suggestion
from houdini.tasks.numbers import marks_that_read
from houdini.tasks.text import read_text

if TYPE_CHECKING:
    import pandas as pd

_DELIMITERS = ",;\t|"
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")
_HEADER_WITHIN = 50  # lines
_PLAIN = (str, int, float, PurePath, type(None))


def folded(text: str) -> str:
    """What is left of a name once spacing and letter case are set aside."""
    return " ".join(unicodedata.normalize("NFC", text).split()).casefold()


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

    def __len__(self) -> int:
        return len(self.lines)

    def error(self, column: str, row: int | None, problem: str) -> HoudiniError:
        line = "" if row is None else f"{self.line_name} {self.lines[row]}, "
        return HoudiniError(f"{self.source}: {line}column '{column}': {problem}")

    def keeping(self, rows: Sequence[int]) -> Table:
        cells = {name: [column[row] for row in rows] for name, column in self.cells.items()}
        lines = [self.lines[row] for row in rows]
        objects = {name: [column[row] for row in rows] for name, column in self.objects.items()}
        return replace(self, cells=cells, lines=lines, objects=objects)

    def holding(self, columns: Mapping[str, Sequence[object]]) -> Table:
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
        paths = [resolve_path(written, folder) for folder in self.folders]
        with suppress(OSError, ValueError):  # such as a name that is too long to be a file's
            if found := next((path for path in paths if path.is_file()), None):
                return found
        raise self.error(column, row, f"there is no file {paths[0]}. Correct or empty the cell.")

    @cached_property
    def proven_marks(self) -> set[str]:
        """The decimal marks that some column cannot be read without."""
        readings = (marks_that_read(column) for column in self.cells.values())
        return {marks[0] for marks in readings if len(marks) == 1}


def read_table(path: Path, columns: Collection[str], decimal: str | None = None) -> Table:
    text = read_text(path)
    delimiter, header_line, header = _find_header(text, path, columns)
    places = _locate(columns, header, str(path))
    used = max(place for place, name in enumerate(header) if name.strip()) + 1
    rows, lines = [], []
    for line, row in _records(text, delimiter, path):
        # In a table of one column, `""` is an empty cell and not an empty line.
        if line <= header_line or not ("".join(row).strip() or len(row) == len(header) == 1):
            continue
        if len(row) < used or "".join(row[len(header) :]).strip():
            raise HoudiniError(
                f"{path}: line {line} has {counted(len(row), 'cell')}, and the header has "
                f"{used}. Complete or remove the line, and quote any cell that holds {delimiter!r}."
            )
        rows.append(row)
        lines.append(line)
    notes = []
    if _ends_in_summary(rows):
        notes.append(f"Left out line {lines.pop()}, which sums up the rows above it.")
        rows.pop()
    if not rows:
        raise HoudiniError(f"{path}: there are no rows under the header. Add the data.")
    cells = {name: [row[place].strip() for row in rows] for name, place in places.items()}
    return Table(str(path), [path.parent], cells, lines, decimal, notes)


def table_of_frame(frame: pd.DataFrame, columns: Collection[str]) -> Table:
    source, values = "the DataFrame", {}
    for name, place in _locate(columns, [str(label) for label in frame.columns], source).items():
        series = frame.iloc[:, place]
        pairs = zip(series.tolist(), series.isna().tolist(), strict=True)
        values[name] = [None if empty else value for value, empty in pairs]
    table = Table(source, [Path()], {}, range(len(frame)), decimal=".", line_name="position")
    return table.holding(values)


def _as_cell(value: object) -> str:
    if isinstance(value, _PLAIN):
        return "" if value is None else str(value).strip()
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        return str(value.item())
    # Printing an array is slow, and its text is never read.
    return f"a {type(value).__name__}" if isinstance(value, Sized) else str(value).strip()


def _ends_in_summary(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the last row starts with a word such as Total, which no other row has there."""
    if len(rows) < 2 or not "".join(rows[-1]).strip():
        return False
    place, label = next((p, folded(cell)) for p, cell in enumerate(rows[-1]) if cell.strip())
    if label.rstrip(":") not in _SUMMARIES:
        return False
    return all(folded("".join(row[place : place + 1])) != label for row in rows[:-1])


def _records(text: str, delimiter: str, path: Path | None) -> Iterator[tuple[int, list[str]]]:
    """Rows with their first lines. Faulty quoting is an error only if a `path` is given."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        if path is not None:
            raise HoudiniError(f"{path}: line {line}: {error}. Close its quotes.") from None


def _find_header(text: str, path: Path, columns: Collection[str]) -> tuple[str, int, list[str]]:
    """The header is the early line that names the most of the columns we are after."""
    wanted = {folded(name) for name in columns}
    candidates = [
        (delimiter, line, row)
        for delimiter in _DELIMITERS
        for line, row in islice(_records(text, delimiter, None), _HEADER_WITHIN)
        if "".join(row).strip()
    ]
    if not candidates:
        raise HoudiniError(f"{path}: the file is empty. It needs a header and rows.")
    return max(candidates, key=lambda c: (len(wanted & set(map(folded, c[2]))), -c[1], len(c[2])))


def _locate(columns: Collection[str], header: Sequence[str], source: str) -> dict[str, int]:
    exact, loose = [label.strip() for label in header], [folded(label) for label in header]
    places = {}
    for name in columns:
        labels, key = (exact, name) if name in exact else (loose, folded(name))
        if key not in labels:
            hint = suggestion(name, filter(None, exact))
            raise HoudiniError(f"{source}: there is no column '{name}'. {hint}")
        if labels.count(key) > 1:
            raise HoudiniError(
                f"{source}: several columns are called '{name}'. Rename all but one."
            )
        places[name] = labels.index(key)
    return places
