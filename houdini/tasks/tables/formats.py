"""Reading tables from delimited text, workbooks, Parquet, SPSS, Stata and SAS files."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any

from houdini.errors import HoudiniError, listing
from houdini.tasks.tables.cells import Cells
from houdini.tasks.tables.delimited import read_delimited
from houdini.tasks.tables.numbers import (
    format_number,
    read_number,
    required_decimal_marks,
    valid_decimal_marks,
)
from houdini.tasks.tables.routes import Route
from houdini.tasks.tables.sheets import RawTable
from houdini.tasks.tables.table import Table, locate, normalise_name, unused_names
from houdini.tasks.tables.typed import read_typed
from houdini.tasks.tables.workbooks import read_workbook

FILE_COLUMN = "file"
"""When several files are read, the extra column that names the file of each row."""

_ROWS_FOR_DECIMAL_MARKS = 200
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@dataclass(frozen=True)
class ReadOptions:
    """What a user may say of how a file is to be read, and by which `route` they can say it."""

    sheet: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    route: Route = Route.FILE
    expected: Collection[str] = ()
    """Further columns that the file is likely to have, which help to find its header."""
    visits: Mapping[str, Any] = field(default_factory=dict)
    """For a finished run, the source of each input that is a table of visits."""

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise HoudiniError(f"'{self.decimal}' is no decimal mark. Give a point or a comma.")


def read_table(
    path: Path, columns: Collection[str], options: ReadOptions, whole: bool = False
) -> Table:
    """Read the given columns of a file, or with `whole` all columns that have a name."""
    try:
        with path.open("rb") as file:
            signature = file.read(4) if path.is_file() else b""  # a pipe can be read only once
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise HoudiniError(f"{path}: cannot be read ({cause}). Check the path.") from None
    if (table := read_typed(path, signature, columns, whole)) is None:
        raw = (
            read_workbook(path, [*columns, *options.expected], options.sheet, options.route)
            if signature in _WORKBOOK_SIGNATURES
            else read_delimited(
                path, [*columns, *options.expected], options.encoding, options.route
            )
        )
        table = _table_of_raw(raw, path, columns, options.decimal, whole)
    return replace(table, route=options.route)


def read_tables(
    paths: Sequence[Path], columns: Collection[str], options: ReadOptions, whole: bool = False
) -> Table:
    """Concatenate the rows of several files. With `whole`, read all columns that they share."""
    if len(paths) == 1:
        return read_table(paths[0], columns, options, whole)
    if len({path.resolve() for path in paths}) < len(paths):
        raise HoudiniError(f"A table is given twice: {listing(map(str, paths))}. Give each once.")
    names = [name for name in columns if name != FILE_COLUMN]
    tables = [read_table(path, names, options, whole) for path in paths]
    notes = [type(note)(f"{table.source}: {note}") for table in tables for note in table.notes]
    unused = {name: reason for table in tables for name, reason in table.unused.items()}
    if whole:
        shared, partial = _shared_names(tables)
        unused |= dict.fromkeys(partial, "not every table has it")
        names = [name for name in shared if name != FILE_COLUMN]
        tables = [read_table(path, names, options) for path in paths]
    for name in names:
        _check_units(tables, name)
    joined = {
        name: Cells.concatenate([_with_decimal_points(table, name) for table in tables])
        for name in names
    }
    if FILE_COLUMN in columns:
        pairs = zip(_file_labels(paths), tables, strict=True)
        joined[FILE_COLUMN] = Cells([label for label, table in pairs for _ in table.lines])
    return Table(
        listing(map(str, paths), 3),
        [],
        joined,
        [line for table in tables for line in table.lines],
        decimal=options.decimal and ".",
        notes=notes,
        line_name=tables[0].line_name,
        route=options.route,
        files=[path for path, table in zip(paths, tables, strict=True) for _ in table.lines],
        unused=unused,
    )


def _check_units(tables: Sequence[Table], name: str) -> None:
    by_unit = {t.columns[name].unit.casefold(): t for t in tables if t.columns[name].unit}
    if len(by_unit) > 1:
        first, second, *_ = by_unit.values()
        units = second.columns[name].unit, first.columns[name].unit
        problem = f"it is in {units[0]}, and in {first.source} in {units[1]}. Convert one of them."
        raise second.error(name, None, problem)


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


def _with_decimal_points(table: Table, name: str) -> Cells:
    """A column with decimal commas turned into points, since files may differ in their mark."""
    cells = table.columns[name]
    if cells.numbers is not None or table.mark != "," or "," not in valid_decimal_marks(cells.text):
        return cells

    def reformatted(cell: str) -> str:
        number = read_number(cell, ",")
        if number is None or math.isnan(number) or cell.lstrip("-").isdecimal():
            return cell
        return format_number(number)

    return Cells(list(map(reformatted, cells.text)))


def _table_of_raw(
    raw: RawTable, path: Path, columns: Collection[str], decimal: str | None, whole: bool
) -> Table:
    indices = locate(columns, raw.header, raw.source, whole)
    cells = {name: raw.cells(index) for name, index in indices.items()}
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
