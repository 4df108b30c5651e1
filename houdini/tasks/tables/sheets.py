"""Finding the header and the rows of data among the rows of a text file or a sheet."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from typing import TypeAlias

from houdini.errors import HoudiniError, counted
from houdini.tasks.tables.cells import Cells
from houdini.tasks.tables.cleaning import footer
from houdini.tasks.tables.numbers import NUMERIC_MISSING, valid_decimal_marks
from houdini.tasks.tables.table import normalise_name

Records: TypeAlias = Iterator[tuple[int, list[str]]]
"""Rows, each with the number of the line on which it starts."""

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
    values: Sequence[Sequence[object]] | None = None
    """All rows of a workbook's sheet, with their types."""

    def cells(self, index: int) -> Cells:
        """One column. In a workbook, one that holds only numbers or durations keeps its type."""
        if self.values is not None:
            values = (self.values[line - 1][index] for line in self.lines)
            typed = Cells.of_values([None if value == "" else value for value in values])
            if typed.numbers is not None:
                return typed
        return Cells([row[index].strip() for row in self.rows])


def rows_under(
    records: Records, header_line: int, header: list[str], source: str, line_name: str, remedy: str
) -> RawTable:
    """The rows of data under a header. `remedy` is for one whose length does not fit."""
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
    if _starts_with_row_names(rows, header):
        notes.append("The header is one cell short, so the first cell of each row is its name.")
        header, width = ["", *header], width + 1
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


def _starts_with_row_names(rows: Sequence[Sequence[str]], header: Sequence[str]) -> bool:
    """Whether each row has one more cell than the header, and its own name, as R writes them."""
    is_one_longer = all(len(row) == len(header) + 1 for row in rows)
    return (
        is_one_longer
        and any(row[-1].strip() for row in rows)
        and len({row[0] for row in rows}) == len(rows)
    )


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


def find_header(
    parsers: Mapping[str, Callable[[], Records]], path: Path, columns: Collection[str]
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
    # A lone name is a header under every delimiter, and then the row below decides.
    best = max(candidates, key=lambda c: (matches(c[2]), -c[1], len(c[2]), c in plausible))
    for key, line, row in candidates:  # in a multi-row header, the last row names the columns
        is_next = (key, line) == (best[0], best[1] + 1)
        is_as_good = matches(row) == matches(best[2]) > 0 and _count_names(row) >= _count_names(
            best[2]
        )
        if is_next and is_as_good and not any(map(_is_number, map(str.strip, row))):
            best = key, line, row
    return best


def _count_names(row: Sequence[str]) -> int:
    return len({cell for cell in map(str.strip, row) if not valid_decimal_marks([cell])})
