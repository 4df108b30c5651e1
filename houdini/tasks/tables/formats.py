"""Opening a user's table, whatever it was saved as."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING

from houdini.errors import HoudiniError, listing
from houdini.tasks.tables.numbers import (
    format_number,
    read_number,
    required_decimal_marks,
    valid_decimal_marks,
)
from houdini.tasks.tables.sheets import RawTable, read_delimited, read_workbook
from houdini.tasks.tables.table import Table, locate, normalise_name, table_of_frame, unused_names

if TYPE_CHECKING:
    import pandas as pd

FILE = "file"
"""With several tables, the column that holds the name of each row's own."""

_ROWS_FOR_MARKS = 200
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    path: Path,
    columns: Collection[str],
    decimal: str | None = None,
    sheet: str | None = None,
    whole: bool = False,
) -> Table:
    """The given columns, or with `whole` also all others that have a name."""
    try:
        with path.open("rb") as file:
            start = file.read(4) if path.is_file() else b""  # a pipe can be read only once
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise HoudiniError(f"{path}: cannot be read ({cause}). Check the path.") from None
    if (frame := _typed_frame(path, start)) is not None:
        table = table_of_frame(frame, columns, str(path), whole)
        return replace(
            table, folders=[path.parent], lines=range(1, len(frame) + 1), line_name="row"
        )
    grid = (
        read_workbook(path, columns, sheet)
        if start in _WORKBOOKS
        else read_delimited(path, columns)
    )
    return _table_of_raw(grid, path, columns, decimal, whole)


def read_tables(
    paths: Sequence[Path],
    columns: Collection[str],
    decimal: str | None = None,
    sheet: str | None = None,
    whole: bool = False,
) -> Table:
    """The rows of several files, one after another. With `whole`, the columns that all have."""
    if len(paths) == 1:
        return read_table(paths[0], columns, decimal, sheet, whole)
    if len({path.resolve() for path in paths}) < len(paths):
        raise HoudiniError(f"A table is given twice: {listing(map(str, paths))}. Give each once.")
    own = [name for name in columns if name != FILE]
    tables = [read_table(path, own, decimal, sheet, whole) for path in paths]
    notes = [f"{table.source}: {note}" for table in tables for note in table.notes]
    unused = {name: why for table in tables for name, why in table.unused.items()}
    if whole:
        shared, partial = _shared_names(tables)
        unused |= dict.fromkeys(partial, "not every table has it")
        own = [name for name in shared if name != FILE]
        tables = [read_table(path, own, decimal, sheet) for path in paths]
    parts = [_with_points(table) for table in tables]
    cells = {name: [cell for part in parts for cell in part[name]] for name in own}
    labels = _labels(paths)
    if FILE in columns:
        cells[FILE] = [label for label, t in zip(labels, tables, strict=True) for _ in t.lines]
    return Table(
        listing(map(str, paths), 3),
        [],
        cells,
        [line for table in tables for line in table.lines],
        decimal=decimal and ".",
        notes=notes,
        line_name=tables[0].line_name,
        files=[path for path, table in zip(paths, tables, strict=True) for _ in table.lines],
        unused=unused,
    )


def _shared_names(tables: Sequence[Table]) -> tuple[list[str], list[str]]:
    spellings = {normalise_name(name): name for table in reversed(tables) for name in table.cells}
    everywhere = set(spellings).intersection(
        *(map(normalise_name, table.cells) for table in tables)
    )
    shared = [name for name in tables[0].cells if normalise_name(name) in everywhere]
    return shared, [name for key, name in spellings.items() if key not in everywhere]


def _labels(paths: Sequence[Path]) -> list[str]:
    options = ([p.stem for p in paths], [p.resolve().parent.name for p in paths])
    return next((own for own in options if len(set(own)) == len(paths)), list(map(str, paths)))


def _with_points(table: Table) -> Mapping[str, Sequence[str]]:
    """Each site may use its own decimal mark, which only its own table shows."""
    if table.decimal != "," and (table.decimal or table.required_marks != {","}):
        return table.cells

    def respelt(cell: str) -> str:
        number = read_number(cell, ",")
        if number is None or math.isnan(number) or cell.lstrip("-").isdecimal():
            return cell
        return format_number(number)

    return {
        name: list(map(respelt, cells)) if "," in valid_decimal_marks(cells) else cells
        for name, cells in table.cells.items()
    }


def _table_of_raw(
    grid: RawTable, path: Path, columns: Collection[str], decimal: str | None, whole: bool
) -> Table:
    places = locate(columns, grid.header, grid.source, whole)
    cells = {name: [row[place].strip() for row in grid.rows] for name, place in places.items()}
    unused = unused_names(grid.header, places)
    unused |= {
        f"(column {place + 1})": "it has no name"
        for place, name in enumerate(grid.header)
        if not name.strip() and any("".join(row[place : place + 1]).strip() for row in grid.rows)
    }
    early = zip_longest(*grid.rows[:_ROWS_FOR_MARKS], fillvalue="") if grid.delimiter else ()
    marks = required_decimal_marks([cell.strip() for cell in column] for column in early)
    return Table(
        grid.source,
        [path.parent],
        cells,
        grid.lines,
        decimal,
        grid.notes,
        grid.line_name,
        marks_elsewhere=marks - {grid.delimiter},  # a quoted 1,2 may well be a list
        has_semicolons=grid.delimiter == ";",
        unused=unused,
    )


def _typed_frame(path: Path, start: bytes) -> pd.DataFrame | None:
    """The contents of a format whose columns have types, or None for another."""
    is_parquet, is_spss = start == b"PAR1", start in (b"$FL2", b"$FL3")
    if not (is_parquet or is_spss or path.suffix.casefold() == ".dta"):
        return None
    import pandas as pd

    frame: pd.DataFrame
    try:
        if is_parquet:
            frame = pd.read_parquet(path)
        else:
            import pyreadstat

            read = pyreadstat.read_sav if is_spss else pyreadstat.read_dta
            frame = read(str(path), apply_value_formats=True, formats_as_category=False)[0]
    except ImportError:
        raise HoudiniError(
            f"{path}: SPSS and Stata files need pyreadstat. Install Houdini's stats extra, or: "
            "pip install pyreadstat"
        ) from None
    except Exception as error:  # each reader has kinds of its own
        raise HoudiniError(f"{path}: cannot be read ({error}). Save it again.") from None
    if frame.empty:
        raise HoudiniError(f"{path}: there are no rows. Add the data.")
    return frame.reset_index(drop=not any(frame.index.names))
