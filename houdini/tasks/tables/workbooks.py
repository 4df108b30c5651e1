"""Reading a sheet of an Excel or OpenDocument workbook."""

import io
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from datetime import date, time
from functools import partial
from pathlib import Path

from houdini.errors import HoudiniError, suggestion
from houdini.tasks.tables.numbers import format_number
from houdini.tasks.tables.routes import Route
from houdini.tasks.tables.sheets import RawTable, Records, find_header, rows_under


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
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        # Detect the format from the contents, since a workbook's suffix is often wrong.
        book = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
        if sheet is not None and sheet not in book.sheet_names:
            hint = suggestion(sheet, book.sheet_names)
            raise HoudiniError(f"{path}: there is no sheet '{sheet}'. {hint}")
        visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        sheets = {
            name: book.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in (visible if sheet is None else [sheet])
        }
    except CalamineError as error:
        raise HoudiniError(
            f"{path}: not a readable workbook ({error}). Save it again, without a password."
        ) from None
    parsers = {name: partial(_sheet_records, rows) for name, rows in sheets.items() if rows}
    name, line, header = find_header(parsers, path, columns)
    source = f"{path}, sheet '{name}'" if len(book.sheet_names) > 1 else str(path)
    raw = rows_under(parsers[name](), line, header, source, "row", "Name the column, or clear it.")
    others = [other for other in book.sheet_names if other in parsers or other not in visible]
    if sheet is None and (others := [other for other in others if other != name]):
        raw.notes.append(
            f"Read only {source}. To read another, {route.to_set('sheet', others[0])}."
        )
    return replace(raw, values=sheets[name])


def _sheet_records(rows: Iterable[Sequence[object]]) -> Records:
    return enumerate((list(map(_as_text, row)) for row in rows), start=1)


def _as_text(value: object) -> str:
    if isinstance(value, float):
        return format_number(value)
    return value.isoformat() if isinstance(value, date | time) else str(value)
