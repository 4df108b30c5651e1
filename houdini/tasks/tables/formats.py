"""Reading tables from delimited text, workbooks, Parquet, SPSS and Stata files."""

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

FILE_COLUMN = "file"
"""When several files are read, the extra column that names the file of each row."""

_ROWS_FOR_DECIMAL_MARKS = 200
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    path: Path,
    columns: Collection[str],
    decimal: str | None = None,
    sheet: str | None = None,
    whole: bool = False,
) -> Table:
    """Read the given columns of a file, or with `whole` all columns that have a name."""
    try:
        with path.open("rb") as file:
            signature = file.read(4) if path.is_file() else b""  # a pipe can be read only once
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise HoudiniError(f"{path}: cannot be read ({cause}). Check the path.") from None
    if (frame := _typed_frame(path, signature)) is not None:
        table = table_of_frame(frame, columns, str(path), whole)
        return replace(
            table, folders=[path.parent], lines=range(1, len(frame) + 1), line_name="row"
        )
    raw = (
        read_workbook(path, columns, sheet)
        if signature in _WORKBOOK_SIGNATURES
        else read_delimited(path, columns)
    )
    return _table_of_raw(raw, path, columns, decimal, whole)


def read_tables(
    paths: Sequence[Path],
    columns: Collection[str],
    decimal: str | None = None,
    sheet: str | None = None,
    whole: bool = False,
) -> Table:
    """Concatenate the rows of several files. With `whole`, read all columns that they share."""
    if len(paths) == 1:
        return read_table(paths[0], columns, decimal, sheet, whole)
    if len({path.resolve() for path in paths}) < len(paths):
        raise HoudiniError(f"A table is given twice: {listing(map(str, paths))}. Give each once.")
    names = [name for name in columns if name != FILE_COLUMN]
    tables = [read_table(path, names, decimal, sheet, whole) for path in paths]
    notes = [f"{table.source}: {note}" for table in tables for note in table.notes]
    unused = {name: reason for table in tables for name, reason in table.unused.items()}
    if whole:
        shared, partial = _shared_names(tables)
        unused |= dict.fromkeys(partial, "not every table has it")
        names = [name for name in shared if name != FILE_COLUMN]
        tables = [read_table(path, names, decimal, sheet) for path in paths]
    parts = [_with_decimal_points(table) for table in tables]
    cells = {name: [cell for part in parts for cell in part[name]] for name in names}
    labels = _file_labels(paths)
    if FILE_COLUMN in columns:
        cells[FILE_COLUMN] = [
            label for label, t in zip(labels, tables, strict=True) for _ in t.lines
        ]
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
    """The column names that every table has, and those that only some have."""
    original_names = {
        normalise_name(name): name for table in reversed(tables) for name in table.cells
    }
    everywhere = set(original_names).intersection(
        *(map(normalise_name, table.cells) for table in tables)
    )
    shared = [name for name in tables[0].cells if normalise_name(name) in everywhere]
    return shared, [name for key, name in original_names.items() if key not in everywhere]


def _file_labels(paths: Sequence[Path]) -> list[str]:
    options = ([p.stem for p in paths], [p.resolve().parent.name for p in paths])
    return next(
        (labels for labels in options if len(set(labels)) == len(paths)), list(map(str, paths))
    )


def _with_decimal_points(table: Table) -> Mapping[str, Sequence[str]]:
    """The cells with decimal commas turned into points, since files may differ in their mark."""
    if table.decimal != "," and (table.decimal or table.required_marks != {","}):
        return table.cells

    def reformatted(cell: str) -> str:
        number = read_number(cell, ",")
        if number is None or math.isnan(number) or cell.lstrip("-").isdecimal():
            return cell
        return format_number(number)

    return {
        name: list(map(reformatted, cells)) if "," in valid_decimal_marks(cells) else cells
        for name, cells in table.cells.items()
    }


def _table_of_raw(
    raw: RawTable, path: Path, columns: Collection[str], decimal: str | None, whole: bool
) -> Table:
    indices = locate(columns, raw.header, raw.source, whole)
    cells = {name: [row[index].strip() for row in raw.rows] for name, index in indices.items()}
    unused = unused_names(raw.header, indices)
    unused |= {
        f"(column {index + 1})": "it has no name"
        for index, name in enumerate(raw.header)
        if not name.strip() and any("".join(row[index : index + 1]).strip() for row in raw.rows)
    }
    first_cells = (
        zip_longest(*raw.rows[:_ROWS_FOR_DECIMAL_MARKS], fillvalue="") if raw.delimiter else ()
    )
    marks = required_decimal_marks([cell.strip() for cell in column] for column in first_cells)
    return Table(
        raw.source,
        [path.parent],
        cells,
        raw.lines,
        decimal,
        raw.notes,
        raw.line_name,
        marks_elsewhere=marks - {raw.delimiter},  # a quoted 1,2 may well be a list
        has_semicolons=raw.delimiter == ";",
        unused=unused,
    )


def _typed_frame(path: Path, signature: bytes) -> pd.DataFrame | None:
    """The contents of a Parquet, SPSS or Stata file, or None for any other format."""
    is_parquet, is_spss = signature == b"PAR1", signature in (b"$FL2", b"$FL3")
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
    except Exception as error:  # each library raises its own exception types
        raise HoudiniError(f"{path}: cannot be read ({error}). Save it again.") from None
    if frame.empty:
        raise HoudiniError(f"{path}: there are no rows. Add the data.")
    return frame.reset_index(drop=not any(frame.index.names))
