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
"""Rows, each with the number of the line on which it starts."""

_DELIMITERS = ",;\t|"
_HEADER_SEARCH_LINES = 50
_MIN_NAME_SHARE = 0.7


@dataclass(frozen=True)
class RawTable:
    """A header and rows of text, with the number of each row's line and notes on skipped rows."""

    source: str
    line_name: str
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    notes: list[str]
    delimiter: str | None = None


def read_delimited(path: Path, columns: Collection[str]) -> RawTable:
    """Read delimited text. The expected `columns` help to detect the delimiter and the header."""
    text = read_text(path)
    parsers = {mark: partial(_records, text, mark, None) for mark in _DELIMITERS}
    delimiter, line, header = _find_header(parsers, path, columns)
    remedy = f"Complete or remove the line, and quote any cell that holds {delimiter!r}."
    raw = _raw_table(_records(text, delimiter, path), line, header, str(path), "line", remedy)
    return replace(raw, delimiter=delimiter)


def sheet_names(path: Path) -> list[str]:
    """The names of a workbook's sheets, or an empty list if it is not a readable workbook."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            return CalamineWorkbook.from_filelike(file).sheet_names
    except (OSError, CalamineError):
        return []


def read_workbook(path: Path, columns: Collection[str], sheet: str | None) -> RawTable:
    """Read one sheet: `sheet`, or by default the one whose header has the most of `columns`."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        # Detect the format from the contents, since a workbook's suffix is often wrong.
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
    parsers = {name: partial(_sheet_records, rows) for name, rows in sheets.items() if rows}
    name, line, header = _find_header(parsers, path, columns)
    source = f"{path}, sheet '{name}'" if len(book.sheet_names) > 1 else str(path)
    raw = _raw_table(parsers[name](), line, header, source, "row", "Name the column, or clear it.")
    if len(parsers) > 1:
        raw.notes.append(f"Read only {source}. To choose another, name the sheet.")
    return raw


def _sheet_records(rows: Iterable[Sequence[object]]) -> _Records:
    return enumerate((list(map(_as_text, row)) for row in rows), start=1)


def _as_text(value: object) -> str:
    if isinstance(value, float):
        return format_number(value)
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _raw_table(
    records: _Records, header_line: int, header: list[str], source: str, line_name: str, remedy: str
) -> RawTable:
    width = max(index for index, name in enumerate(header) if name.strip()) + 1
    rows, lines, notes = [], [], []
    for line, row in records:
        # In a table of one column, `""` is an empty cell and not an empty line.
        if line <= header_line or not ("".join(row).strip() or len(row) == len(header) == 1):
            continue
        if len(header) > 1 and not "".join(row).strip(" -–—"):
            notes.append(f"Left out {line_name} {line}, which holds only dashes.")
            continue
        if row == header and len(header) > 1:
            notes.append(f"Left out {line_name} {line}, which repeats the header.")
            continue
        rows.append(row)
        lines.append(line)
    if _starts_with_units(rows[:_HEADER_SEARCH_LINES]):
        notes.append(f"Left out {line_name} {lines.pop(0)}, which holds units or labels.")
        rows.pop(0)
    for reason in footer(rows, width):
        notes.append(f"Left out {line_name} {lines.pop()}, which {reason}.")
        rows.pop()
    for line, row in zip(lines, rows, strict=True):
        if len(row) < width or "".join(row[len(header) :]).strip():
            raise HoudiniError(
                f"{source}: {line_name} {line} has {counted(len(row), 'cell')}, and the header has "
                f"{width}. {remedy}"
            )
    if not rows:
        raise HoudiniError(f"{source}: there are no rows under the header. Add the data.")
    return RawTable(source, line_name, header, rows, lines, notes)


def _starts_with_units(rows: Sequence[Sequence[str]]) -> bool:
    """Whether, in the numeric columns, the first row has no number and at least half words."""
    columns = ([cell.strip() for cell in column] for column in zip_longest(*rows, fillvalue=""))
    first_cells = [
        first
        for first, *rest in columns
        if any(map(_is_number, rest)) and valid_decimal_marks(rest)
    ]
    words = sum(
        not valid_decimal_marks([first]) and not re.search(r"^\W*\d", first)
        for first in first_cells
    )
    return (
        len(rows) > 5
        and not any(map(_is_number, first_cells))
        and words >= max(2, len(first_cells) / 2)
    )


def _is_number(cell: str) -> bool:
    return cell.casefold() not in NUMERIC_MISSING and bool(valid_decimal_marks([cell]))


def _records(text: str, delimiter: str, path: Path | None) -> _Records:
    """Parse delimited text. Faulty quoting is an error only if a `path` is given."""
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
    parsers: Mapping[str, Callable[[], _Records]], path: Path, columns: Collection[str]
) -> tuple[str, int, list[str]]:
    """Find the header, and return its parser's key, its line number and its cells.

    It is the early line that names the most of `columns`, or else the first one full of names.
    """
    wanted = {normalise_name(name) for name in columns}
    candidates, plausible = [], []
    for key, records in parsers.items():
        early = [
            record
            for record in islice(records(), _HEADER_SEARCH_LINES)
            if "".join(record[1]).strip()
        ]
        for (line, row), (_, below) in zip_longest(early, early[1:], fillvalue=(0, list[str]())):
            candidates.append((key, line, row))
            if not "".join(below[len(row) :]).strip():
                plausible.append((key, line, row))
    if not candidates:
        raise HoudiniError(f"{path}: the file is empty. It needs a header and rows.")

    def matches(row: list[str]) -> int:
        return len(wanted & set(map(normalise_name, row)))

    if not any(matches(row) for _, _, row in candidates):
        most = max(_count_names(row) for _, _, row in plausible or candidates)
        candidates = [
            candidate
            for candidate in plausible or candidates
            if _count_names(candidate[2]) >= _MIN_NAME_SHARE * most
        ]
    best = max(
        candidates, key=lambda candidate: (matches(candidate[2]), -candidate[1], len(candidate[2]))
    )
    for key, line, row in candidates:  # in a multi-row header, the last row names the columns
        if (key, line) == (best[0], best[1] + 1) and matches(row) == matches(best[2]) > 0:
            best = key, line, row
    return best


def _count_names(row: Sequence[str]) -> int:
    return len({cell for cell in map(str.strip, row) if not valid_decimal_marks([cell])})
