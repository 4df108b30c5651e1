"""Tables whose columns have types: DataFrames, Parquet, SPSS, Stata and SAS."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from houdini.errors import HoudiniError
from houdini.tasks.tables.cells import Cells
from houdini.tasks.tables.table import Table, locate, unused_names

if TYPE_CHECKING:
    import pandas as pd


_SUFFIXES = {".dta": "dta", ".xpt": "xport", ".sas7bdat": "sas7bdat"}
_SIGNATURES = {b"PAR1": "parquet", b"$FL2": "sav", b"$FL3": "sav"}
_DURATIONS = ("DTIME", "MTIME", "TIME", "HHMM", "MMSS")


def as_pandas(source: object) -> pd.DataFrame | None:
    """A pandas, polars or Arrow table as pandas. None for anything else."""
    import narwhals
    import pandas as pd

    if isinstance(source, pd.DataFrame):  # narwhals refuses repeated names, which may be unused
        return source

    frame: object = narwhals.from_native(source, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, narwhals.DataFrame):
        return None
    # As floats, long identifiers would lose their last digits.
    converted: pd.DataFrame = frame.to_arrow().to_pandas(integer_object_nulls=True)
    return converted


def table_of_frame(
    frame: pd.DataFrame,
    columns: Collection[str],
    source: str = "the DataFrame",
    whole: bool = False,
) -> Table:
    """The given columns of a DataFrame, or with `whole` all that have a name."""
    header = [str(label) for label in frame.columns]
    indices = locate(columns, header, source, whole)
    return Table(
        source,
        [Path()],
        {name: _cells(frame.iloc[:, index]) for name, index in indices.items()},
        range(len(frame)),
        decimal=".",
        line_name="position",
        unused=unused_names(header, indices),
    )


def read_typed(path: Path, signature: bytes, columns: Collection[str], whole: bool) -> Table | None:
    """Read a Parquet, SPSS, Stata or SAS file. None if it is of another format."""
    kind = _SIGNATURES.get(signature) or _SUFFIXES.get(path.suffix.casefold())
    if kind is None:
        return None
    metadata, unordered = None, list[str]()
    try:
        if kind == "parquet":
            frame, unordered = _read_parquet(path)
        else:
            frame, metadata = _read_stat(path, kind)
    except ImportError:
        raise HoudiniError(
            f"{path}: SPSS, Stata and SAS files need pyreadstat. Install the stats extra, or: "
            "pip install pyreadstat"
        ) from None
    except Exception as error:  # each library raises its own exception types
        raise HoudiniError(f"{path}: cannot be read ({error}). Save it again.") from None
    if frame.empty:
        raise HoudiniError(f"{path}: there are no rows. Add the data.")
    table = table_of_frame(frame, columns, str(path), whole)
    cells = dict(table.columns)
    for name, index in locate(cells, list(map(str, frame.columns)), str(path)).items():
        stored = frame.columns[index]
        if stored in unordered:
            cells[name] = replace(cells[name], storage="order lost")
        if metadata and (labels := metadata.variable_value_labels.get(stored)):
            is_ordinal = metadata.variable_measure[stored] == "ordinal"
            cells[name] = cells[name].labelled(labels, is_ordinal)
    rows = range(1, len(frame) + 1)
    return replace(table, columns=cells, folders=[path.parent], lines=rows, line_name="row")


def _cells(series: pd.Series[Any]) -> Cells:
    import pandas as pd

    if isinstance(series.dtype, pd.SparseDtype):
        series = pd.Series(np.asarray(series))
    if series.dtype.kind == "f":
        precision: Any = getattr(series.dtype, "numpy_dtype", series.dtype)
        return Cells.of_numbers(series.to_numpy(precision, na_value=np.nan))
    if series.dtype.kind in "iu" and not series.hasnans:
        return Cells.of_numbers(series.to_numpy())
    pairs = zip(series.tolist(), series.isna().tolist(), strict=True)
    cells = Cells.of_values(
        [None if is_missing else value for value, is_missing in pairs], "string"
    )
    if not isinstance(series.dtype, pd.CategoricalDtype) or len(series.dtype.categories) < 2:
        return cells
    if not series.dtype.ordered:
        return replace(cells, storage="category")
    categories = Cells.of_values(series.dtype.categories.tolist()).text
    return replace(cells, storage="ordered", categories=tuple(categories))


def _read_parquet(path: Path) -> tuple[pd.DataFrame, list[str]]:
    """Also gives the ordered categoricals whose order the file does not hold."""
    import pandas as pd
    from pyarrow.parquet import read_schema, read_table

    frame, unordered = read_table(path).to_pandas(integer_object_nulls=True), []
    # Only categories of strings come back by themselves. The file's metadata list the others.
    for column in (read_schema(path).pandas_metadata or {}).get("columns", ()):
        name = column["name"]
        if (
            column["pandas_type"] == "categorical"
            and name in frame
            and frame[name].dtype != "category"
        ):
            frame[name] = pd.Categorical(frame[name])
            if column["metadata"]["ordered"]:
                unordered.append(name)
    named = [name for name in frame.index.names if name and name not in frame]
    return frame.reset_index(level=named) if named else frame, unordered


def _read_stat(path: Path, kind: str) -> tuple[pd.DataFrame, Any]:
    import pandas as pd
    import pyreadstat

    read = getattr(pyreadstat, f"read_{kind}")
    frame, metadata = read(str(path))
    singles = [name for name, kind in metadata.readstat_variable_types.items() if kind == "float"]
    frame = frame.astype({name: np.float32 for name in singles if frame[name].dtype.kind == "f"})
    # pyreadstat would make durations times of day, and drop their days.
    formats = metadata.original_variable_types.items()
    if durations := [name for name, form in formats if (form or "").startswith(_DURATIONS)]:
        seconds = read(str(path), usecols=durations, disable_datetime_conversion=True)[0]
        frame[durations] = seconds[durations].apply(pd.to_timedelta, unit="s")
    return frame, metadata
