"""Rows of text under a header, from delimited text or from a workbook."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date, time
from functools import partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import TypeAlias

from houdini.errors import HoudiniError, counted, suggestion
from houdini.tasks.tables.cleaning import footer
from houdini.tasks.tables.numbers import NUMERIC_MISSING, format_number, valid_decimal_marks
from houdini.tasks.tables.table import normalise_name
from houdini.tasks.tables.text import read_text

_Records: TypeAlias = Iterator[tuple[int, list[str]]]
"""Rows, each with its first line."""

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50  # lines
_NEARLY_ALL = 0.7


@dataclass(frozen=True)
class RawTable:
    source: str
    line_name: str
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    notes: list[str]
    delimiter: str | None = None


def read_delimited(path: Path, columns: Collection[str]) -> RawTable:
    text = read_text(path)
    readings = {mark: partial(_records, text, mark, None) for mark in _DELIMITERS}
    delimiter, line, header = _find_header(readings, path, columns)
    remedy = f"Complete or remove the line, and quote any cell that holds {delimiter!r}."
    grid = _grid(_records(text, delimiter, path), line, header, str(path), "line", remedy)
    return replace(grid, delimiter=delimiter)


def sheet_names(path: Path) -> list[str]:
    """A file that is no readable workbook has none."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            return CalamineWorkbook.from_filelike(file).sheet_names
    except (OSError, CalamineError):
        return []


def read_workbook(path: Path, columns: Collection[str], sheet: str | None) -> RawTable:
    """Without a `sheet`, the one that names the most of the columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        # By its contents, since a workbook's suffix is often wrong.
        book = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
        if sheet is not None and sheet not in book.sheet_names:
            hint = suggestion(sheet, book.sheet_names)
            raise HoudiniError(f"{path}: there is no sheet '{sheet}'. {hint}")
        sheets = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in (book.sheet_names if sheet is None else [sheet])
        }
    except CalamineError as error:
        raise HoudiniError(
            f"{path}: not a readable workbook ({error}). Save it again, without a password."
        ) from None
    readings = {name: partial(_sheet_records, rows) for name, rows in sheets.items() if rows}
    name, line, header = _find_header(readings, path, columns)
    source = f"{path}, sheet '{name}'" if len(book.sheet_names) > 1 else str(path)
    grid = _grid(readings[name](), line, header, source, "row", "Name the column, or clear it.")
    if len(readings) > 1:
        grid.notes.append(f"Read only {source}. To choose another, name the sheet.")
    return grid


def _sheet_records(rows: Iterable[Sequence[object]]) -> _Records:
    return enumerate((list(map(_as_text, row)) for row in rows), start=1)


def _as_text(value: object) -> str:
    if isinstance(value, float):
        return format_number(value)
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _grid(
    records: _Records, header_line: int, header: list[str], source: str, unit: str, remedy: str
) -> RawTable:
    used = max(place for place, name in enumerate(header) if name.strip()) + 1
    rows, lines, notes = [], [], []
    for line, row in records:
        # In a table of one column, `""` is an empty cell and not an empty line.
        if line <= header_line or not ("".join(row).strip() or len(row) == len(header) == 1):
            continue
        if len(header) > 1 and not "".join(row).strip(" -–—"):
            notes.append(f"Left out {unit} {line}, which holds only dashes.")
            continue
        if row == header and len(header) > 1:
            notes.append(f"Left out {unit} {line}, which repeats the header.")
            continue
        rows.append(row)
        lines.append(line)
    if _starts_with_units(rows[:_HEADER_WITHIN]):
        notes.append(f"Left out {unit} {lines.pop(0)}, which holds units or labels.")
        rows.pop(0)
    for reason in footer(rows, used):
        notes.append(f"Left out {unit} {lines.pop()}, which {reason}.")
        rows.pop()
    for line, row in zip(lines, rows, strict=True):
        if len(row) < used or "".join(row[len(header) :]).strip():
            raise HoudiniError(
                f"{source}: {unit} {line} has {counted(len(row), 'cell')}, and the header has "
                f"{used}. {remedy}"
            )
    if not rows:
        raise HoudiniError(f"{source}: there are no rows under the header. Add the data.")
    return RawTable(source, unit, header, rows, lines, notes)


def _starts_with_units(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first row has no number, and words above at least half of those that follow."""
    columns = ([cell.strip() for cell in column] for column in zip_longest(*rows, fillvalue=""))
    tops = [
        top for top, *rest in columns if any(map(_is_number, rest)) and valid_decimal_marks(rest)
    ]
    words = sum(not valid_decimal_marks([top]) and not re.search(r"^\W*\d", top) for top in tops)
    return len(rows) > 5 and not any(map(_is_number, tops)) and words >= max(2, len(tops) / 2)


def _is_number(cell: str) -> bool:
    return cell.casefold() not in NUMERIC_MISSING and bool(valid_decimal_marks([cell]))


def _records(text: str, delimiter: str, path: Path | None) -> _Records:
    """Faulty quoting is an error only if a `path` is given."""
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        if path is not None:
            raise HoudiniError(f"{path}: line {line}: {error}. Close its quotes.") from None


def _find_header(
    readings: Mapping[str, Callable[[], _Records]], path: Path, columns: Collection[str]
) -> tuple[str, int, list[str]]:
    """The early line that names the most of the columns, or else the first one full of names."""
    wanted = {normalise_name(name) for name in columns}
    candidates, plausible = [], []
    for key, records in readings.items():
        early = [own for own in islice(records(), _HEADER_WITHIN) if "".join(own[1]).strip()]
        for (line, row), (_, below) in zip_longest(early, early[1:], fillvalue=(0, list[str]())):
            candidates.append((key, line, row))
            if not "".join(below[len(row) :]).strip():
                plausible.append((key, line, row))
    if not candidates:
        raise HoudiniError(f"{path}: the file is empty. It needs a header and rows.")

    def matches(row: list[str]) -> int:
        return len(wanted & set(map(normalise_name, row)))

    if not any(matches(row) for _, _, row in candidates):
        most = max(_names_in(row) for _, _, row in plausible or candidates)
        candidates = [c for c in plausible or candidates if _names_in(c[2]) >= _NEARLY_ALL * most]
    best = max(candidates, key=lambda c: (matches(c[2]), -c[1], len(c[2])))
    for key, line, row in candidates:  # of a header in several rows, the lowest names the columns
        if (key, line) == (best[0], best[1] + 1) and matches(row) == matches(best[2]) > 0:
            best = key, line, row
    return best


def _names_in(row: Sequence[str]) -> int:
    return len({cell for cell in map(str.strip, row) if not valid_decimal_marks([cell])})
