"""What a caller may give as a table: a path, several, or a DataFrame."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

from houdini.errors import HoudiniError
from houdini.tasks.spec.schema import DataSection
from houdini.tasks.tables.formats import read_tables
from houdini.tasks.tables.sheets import sheet_names
from houdini.tasks.tables.table import Table, table_of_frame

if TYPE_CHECKING:
    import pandas as pd

Source: TypeAlias = "pd.DataFrame | str | PathLike[str] | Sequence[str | PathLike[str]]"


def paths_of(source: Source) -> list[Path]:
    """The paths that a source names, or an empty list for a DataFrame."""
    if hasattr(source, "columns") and hasattr(source, "iloc"):
        return []
    given = list(source) if isinstance(source, list | tuple) else [source]
    if not given or not all(isinstance(path, str | PathLike) for path in given):
        raise HoudiniError(
            f"Expected a table, and got a {type(source).__name__} that is none. Give a DataFrame, "
            "a path, or a list of paths."
        )
    return list(map(Path, cast("list[str]", given)))


def frame_of(source: Source) -> pd.DataFrame | None:
    """The source if it is a DataFrame, and otherwise None."""
    return None if paths_of(source) else cast("pd.DataFrame", source)


def open_source(
    source: Source,
    columns: Collection[str],
    sheet: str | None = None,
    whole: bool = False,
    decimal: str | None = None,
) -> Table:
    if (frame := frame_of(source)) is None:
        return read_tables(paths_of(source), columns, decimal, sheet, whole)
    if frame.empty:
        raise HoudiniError("The DataFrame has no rows. Give at least one.")
    return table_of_frame(frame, columns, whole=whole)


def open_for_run(
    source: Source, columns: Collection[str], sheet: str | None, trained: DataSection
) -> Table:
    """Open new data for a trained run, whose sheet and decimal mark serve as defaults."""
    paths = paths_of(source)
    if (
        sheet is None
        and trained.sheet
        and any(trained.sheet in sheet_names(path) for path in paths)
    ):
        sheet = trained.sheet
    table = open_source(source, columns, sheet)
    if table.decimal is None and len(table.required_marks) != 1:
        table = replace(table, decimal=trained.decimal)
    return replace(table, folders=[*table.folders, Path()])


def index_of(source: Source, table: Table) -> pd.Index[Any]:
    """The pandas index for an output: the DataFrame's index, or else the rows' line numbers."""
    import pandas as pd

    if (frame := frame_of(source)) is not None:
        return frame.index[list(table.lines)]
    if table.files:
        return pd.MultiIndex.from_arrays(
            [list(map(str, table.files)), list(table.lines)], names=["file", "line"]
        )
    return pd.Index(table.lines, name="line")
