"""What a caller may give as a table: a path, several, or a DataFrame."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from houdini.errors import HoudiniError
from houdini.tasks.tables.formats import ReadOptions, read_tables
from houdini.tasks.tables.table import Table
from houdini.tasks.tables.typed import as_pandas, table_of_frame

if TYPE_CHECKING:
    import pandas as pd
    from narwhals.typing import IntoFrame

Source: TypeAlias = "IntoFrame | pd.DataFrame | str | PathLike[str] | Sequence[str | PathLike[str]]"


def paths_of(source: Source) -> list[Path]:
    """The paths that a source names, or an empty list if it is no path or list of paths."""
    given: list[object] = list(source) if isinstance(source, list | tuple) else [source]
    paths = [Path(path) for path in given if isinstance(path, str | PathLike)]
    return paths if len(paths) == len(given) else []


def frame_of(source: Source) -> pd.DataFrame | None:
    """The source as a pandas DataFrame, or None if it names files."""
    if paths_of(source):
        return None
    if (frame := as_pandas(source)) is None:
        raise HoudiniError(
            f"Expected a table, and got a {type(source).__name__}. Give a DataFrame of pandas or "
            "polars, an Arrow table, a path, or a list of paths."
        )
    return frame


def open_source(
    source: Source, columns: Collection[str], options: ReadOptions, whole: bool = False
) -> Table:
    """The given columns of any source, or with `whole` all that have a name."""
    if (frame := frame_of(source)) is None:
        return read_tables(paths_of(source), columns, options, whole)
    if frame.empty:
        raise HoudiniError("The DataFrame has no rows. Give at least one.")
    return replace(table_of_frame(frame, columns, whole=whole), route=options.route)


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
