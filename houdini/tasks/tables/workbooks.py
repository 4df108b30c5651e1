"""Reading a sheet of an Excel or OpenDocument workbook."""

import io
import re
import statistics
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import date, time
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from houdini.errors import HoudiniError, suggestion
from houdini.tasks.tables.numbers import format_number
from houdini.tasks.tables.routes import Route
from houdini.tasks.tables.sheets import RawTable, Records, find_header, rows_under

_Rows: TypeAlias = list[list[Any]]
_Range: TypeAlias = tuple[tuple[int, int], tuple[int, int]]

_STYLES = "xl/styles.xml"
_PERCENT_FORMAT = re.compile(rb'numFmtId="(9|10)"|formatCode="[^"]*%')


def sheet_names(path: Path) -> list[str]:
    """The names of a workbook's sheets, or an empty list if it is not a readable workbook."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            return CalamineWorkbook.from_filelike(file).sheet_names
    except (OSError, CalamineError):
        return []


def read_workbook(
    path: Path, columns: Collection[str], sheet: str | None, route: Route
) -> RawTable:
    """Read one sheet: `sheet`, or else the visible one whose header best matches `columns`."""
    from python_calamine import (
        CalamineError,
        CalamineWorkbook,
        MergedCellsNotSupported,
        SheetVisibleEnum,
    )

    try:
        # Detect the format from the contents, since a workbook's suffix is often wrong.
        book = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
        if sheet is not None and sheet not in book.sheet_names:
            hint = suggestion(sheet, book.sheet_names)
            raise HoudiniError(f"{path}: there is no sheet '{sheet}'. {hint}")
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets, merged = dict[str, _Rows](), dict[str, list[_Range]]()
        for name in visible if sheet is None else [sheet]:
            try:
                opened = book.get_sheet_by_name(name, load_merged_cells=True)
            except MergedCellsNotSupported:  # in OpenDocument
                opened = book.get_sheet_by_name(name, load_merged_cells=False)
            sheets[name] = opened.to_python(skip_empty_area=False)
            merged[name] = opened.merged_cell_ranges or []
    except CalamineError as error:
        raise HoudiniError(
            f"{path}: not a readable workbook ({error}). Save it again, without a password."
        ) from None
    parsers = {name: partial(_sheet_records, rows) for name, rows in sheets.items() if rows}
    name, line, header = find_header(parsers, path, columns)
    _fill_merged(sheets[name], merged[name], line)
    _scale_percentages(sheets[name], path, name)
    source = f"{path}, sheet '{name}'" if len(book.sheet_names) > 1 else str(path)
    raw = rows_under(parsers[name](), line, header, source, "row", "Name the column, or clear it.")
    others = [other for other in book.sheet_names if other in parsers or other not in visible]
    if sheet is None and (others := [other for other in others if other != name]):
        raw.notes.append(
            f"Read only {source}. To read another, {route.to_set('sheet', others[0])}."
        )
    return replace(raw, values=sheets[name])


def _fill_merged(rows: _Rows, ranges: Iterable[_Range], header_line: int) -> None:
    """Give each cell of a merged range under the header the value that the range shows."""
    for (top, left), (bottom, right) in ranges:
        is_remark = left == 0 and right > 0
        if header_line <= top < len(rows) and not is_remark:
            for row in rows[top : bottom + 1]:
                row[left : right + 1] = rows[top][left : left + 1] * len(row[left : right + 1])


def _scale_percentages(rows: _Rows, path: Path, sheet: str) -> None:
    """A cell that shows 55% holds 0.55. Among plain numbers such as 57, it stands for 55."""
    for column, formatted in _percent_cells(path, sheet).items():
        others = (row[column] for index, row in enumerate(rows) if index not in formatted)
        plain = [abs(value) for value in others if isinstance(value, int | float)]
        if plain and statistics.median(plain) > 1:
            for index in formatted:
                rows[index][column] = float(f"{100 * rows[index][column]:.12g}")


def _percent_cells(path: Path, sheet: str) -> dict[int, set[int]]:
    """For each column of an .xlsx sheet, the rows with a number shown as a percentage."""
    cells = defaultdict[int, set[int]](set)
    if not zipfile.is_zipfile(path):
        return cells
    with zipfile.ZipFile(path) as archive:
        # Only openpyxl reads formats, and it is ten times slower, so it waits for a reason.
        if _STYLES not in archive.namelist() or not _PERCENT_FORMAT.search(archive.read(_STYLES)):
            return cells
    import openpyxl

    with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        for row in openpyxl.load_workbook(file, read_only=True, data_only=True)[sheet].iter_rows():
            for cell in row:
                is_number = type(cell.value) in (int, float)
                if is_number and "%" in re.sub(r'"[^"]*"|\\.', "", cell.number_format):
                    cells[(cell.column or 1) - 1].add((cell.row or 1) - 1)
    return cells


def _sheet_records(rows: Iterable[Sequence[object]]) -> Records:
    return enumerate((list(map(_as_text, row)) for row in rows), start=1)


def _as_text(value: object) -> str:
    if isinstance(value, float):
        return format_number(value)
    return value.isoformat() if isinstance(value, date | time) else str(value)
