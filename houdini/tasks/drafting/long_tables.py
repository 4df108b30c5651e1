"""Recognising a table with a row for each visit, and columns whose cells are lists."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from houdini.common.columns import Floats
from houdini.errors import HoudiniError
from houdini.tasks.inputs.columns import is_missing
from houdini.tasks.inputs.lists import read_lists
from houdini.tasks.inputs.names import is_time_name, words_of
from houdini.tasks.inputs.reals import read_reals
from houdini.tasks.inputs.type_inference import Guess, infer_type
from houdini.tasks.tables.cells import Cells
from houdini.tasks.tables.dates import are_dates, read_days
from houdini.tasks.tables.numbers import valid_decimal_marks
from houdini.tasks.tables.table import Table
from houdini.tasks.tables.visits import rows_by_key

_CLOCKS = {"day", "week", "month", "year", "hour", "date", "visit"}
_LANDMARK_QUANTILE = 0.1  # of the follow-up times, so that few patients are lost


def varying_columns(table: Table, key: str, outcome: Sequence[str]) -> list[str]:
    """The columns that differ within a patient, if the outcome never does. Otherwise none."""
    if not all(table.cells[key]):
        return []
    patients = rows_by_key(table, key).values()

    def varies(name: str) -> bool:
        text = table.cells[name]
        return any(len({text[row] for row in rows} - {""}) > 1 for rows in patients)

    return [] if any(map(varies, outcome)) else [n for n in table.columns if n != key and varies(n)]


def order_of(table: Table, key: str, names: Sequence[str]) -> str | None:
    """The widest column that is named like a time, and tells each patient's rows apart."""
    spans, patients = {}, rows_by_key(table, key).values()
    for name in (n for n in names if is_time_name(n) or _CLOCKS & {*words_of(n)}):
        with suppress(HoudiniError):
            times = _times(table, name)
            distinct = sum(len(set(times[rows].tolist())) for rows in patients)
            if not np.isnan(times).any() and distinct > 0.9 * len(table):
                spans[name] = np.ptp(times)
    return max(spans, key=spans.__getitem__, default=None)


def proposed_landmark(follow_up: Floats) -> float:
    return float(f"{np.nanquantile(follow_up, _LANDMARK_QUANTILE):.1g}")


def _times(table: Table, name: str) -> Floats:
    if table.columns[name].numbers is None and are_dates(set(table.cells[name])):
        return read_days(table, name)
    return read_reals(replace(table, notes=[], as_is=[name]), name)


def guess_list(table: Table, name: str) -> Guess | None:
    """The type of a column of lists: objects, text in brackets, or numbers between semicolons."""
    cells = table.columns[name]
    known = [] if cells.numbers is not None else [c for c in cells.text if not is_missing(c)]
    has_objects = any(isinstance(o, list | tuple | np.ndarray) for o in cells.objects or ())
    is_bracketed = all(cell.startswith("[") and cell.endswith("]") for cell in known)
    is_separated = any(";" in cell for cell in known) and bool(
        valid_decimal_marks([part for cell in known for part in cell.split(";")])
    )
    if not known or not (has_objects or is_bracketed or is_separated):
        return None
    try:
        items = [item for row in read_lists(table, name, numeric=False) for item in row or ()]
    except HoudiniError:
        return None
    records = [item for item in items if isinstance(item, Mapping)]
    if records and len(records) == len(items):
        labels = dict.fromkeys(label for record in records for label in record)
        columns = {str(n): Cells.of_values([record.get(n) for record in records]) for n in labels}
        fields = {label: field_of(infer_type(own)) for label, own in columns.items()}
        return Guess({"type": "List[Record]", "fields": fields})
    if not items or (values := Cells.of_values(items)).objects:
        return None
    declaration = infer_type(values).declaration
    return Guess(declaration | {"type": f"List[{declaration['type']}]"})


def field_of(guess: Guess) -> object:
    """A field's declaration, as short as a task file can give it."""
    return guess.declaration if len(guess.declaration) > 1 else guess.declaration["type"]
