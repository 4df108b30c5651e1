"""Reading delimited text, so that no row is lost to a stray quote."""

import csv
import io
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path

from houdini.errors import Doubt, HoudiniError
from houdini.tasks.tables.numbers import valid_decimal_marks
from houdini.tasks.tables.routes import Route
from houdini.tasks.tables.sheets import RawTable, Records, find_header, rows_under
from houdini.tasks.tables.table import check_rows
from houdini.tasks.tables.text import read_text

_DELIMITERS = ",;\t|"
_LONGEST_CELL = 2**31 - 1  # characters; csv's default of 131,072 is less than a large tensor
_ROWS_COMPARED = 50


def read_delimited(
    path: Path, columns: Collection[str], encoding: str | None, route: Route
) -> RawTable:
    """Read delimited text. The expected `columns` help to detect the delimiter and the header."""
    text, notes = read_text(path, encoding, route)
    check_rows(path, text.count("\n") - 1, route)
    lines = io.StringIO(text, newline="").readlines()
    limit = csv.field_size_limit(_LONGEST_CELL)
    try:
        parsers = {mark: partial(_records, lines, mark) for mark in _DELIMITERS}
        delimiter, header_line, header = find_header(parsers, path, columns)
        records = list(parsers[delimiter]())
        notes += _check_quotes(path, lines, records, delimiter, len(header))
    finally:
        csv.field_size_limit(limit)
    remedy = f"Complete or remove the line, and quote any cell that holds {delimiter!r}."
    raw = rows_under(iter(records), header_line, header, str(path), "line", remedy)
    return replace(raw, notes=notes + raw.notes, delimiter=delimiter)


def _records(lines: Iterable[str], delimiter: str, strict: bool = False) -> Records:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    for row in reader:
        yield line, row
        line = reader.line_num + 1


def _check_quotes(
    path: Path,
    lines: Sequence[str],
    records: Sequence[tuple[int, list[str]]],
    delimiter: str,
    width: int,
) -> list[str]:
    """Refuse a quoted cell that has swallowed rows, and note each that may have.

    Only a record that runs over several lines can lose a row. It must be quoted strictly, and no
    two of its lines may look like rows: as wide as one, with numbers where the others have them.
    """
    starts = [line for line, _ in records]
    spans = [(a, b) for a, b in pairwise([*starts, len(lines) + 1]) if b - a > 1]
    if not spans:
        return []
    sample = [row for _, row in records if len(row) == width][1 : 1 + _ROWS_COMPARED]
    numeric = [i for i, cells in enumerate(zip(*sample, strict=True)) if _are_numbers(cells)]
    notes: list[str] = []
    for start, end in spans:
        problem = f"{path}: line {start}: a quote opens here, and"
        remedy = 'Remove it, or close it. Within a quoted cell, write a quote as "".'
        try:
            list(_records(lines[start - 1 : end - 1], delimiter, strict=True))
        except csv.Error:
            raise HoudiniError(f"{problem} is not closed where its cell ends. {remedy}") from None
        unquoted = (line.replace('"', "") for line in lines[start - 1 : end - 1] if line.strip())
        wide = [cells for line in unquoted if len(cells := line.split(delimiter)) >= width]
        rows = sum(all(_are_numbers([cells[i]], True) for i in numeric) for cells in wide)
        if numeric and rows > 1:
            raise HoudiniError(
                f"{problem} its cell swallows the rows up to line {end - 1}. {remedy}"
            )
        if len(wide) > 1:
            notes.append(
                Doubt(
                    f"Lines {start} to {end - 1} are read as one row, as a quoted cell runs over "
                    "them. If they are separate rows, remove its quotes."
                )
            )
    return notes


def _are_numbers(cells: Sequence[str], or_empty: bool = False) -> bool:
    stripped = [cell.strip() for cell in cells]
    return bool(valid_decimal_marks(stripped)) and (or_empty or any(stripped))
