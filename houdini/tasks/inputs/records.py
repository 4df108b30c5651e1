"""A list of records for each row: from a table of visits, or from cells that hold them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from houdini.common.columns import Flags, Floats, Indices
from houdini.errors import suggestion
from houdini.language.scope import item_name
from houdini.tasks.inputs.columns import with_missing
from houdini.tasks.inputs.lists import read_lists
from houdini.tasks.inputs.reals import read_reals
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.tables.cells import Cells
from houdini.tasks.tables.dates import are_dates, read_days
from houdini.tasks.tables.table import Table
from houdini.tasks.tables.visits import Visits


def read_records(table: Table, name: str, declared: Declaration) -> tuple[Table, Indices, Flags]:
    """A table of all records, the length of each row's list, and which rows lack one."""
    if declared.key is None:
        items, lengths, absent = _of_cells(table, name, declared)
    else:
        items, lengths = _of_visits(table, name, declared)
        absent = np.zeros(len(table), bool)
    items = with_missing(items, declared.fields)
    columns = {item_name(name, label): items.columns[label] for label in declared.fields}
    kept = {*table.as_is}
    as_is = [item_name(name, n) for n in declared.fields if kept & {name, n, item_name(name, n)}]
    return replace(items, columns=columns, as_is=as_is, notes=table.notes), lengths, absent


def _of_cells(table: Table, name: str, declared: Declaration) -> tuple[Table, Indices, Flags]:
    lists = read_lists(table, name, numeric=False)
    lengths = np.array([len(records or ()) for records in lists], dtype=np.intp)
    rows, records = np.repeat(np.arange(len(table)), lengths).tolist(), []
    for row, record in zip(rows, (r for own in lists for r in own or ()), strict=True):
        if not isinstance(record, Mapping):
            problem = 'expected records, as in [{"day": 0, "dose": 2}].'
            raise table.error(name, row, f"{problem} For a table of them, give its key.")
        records.append(record)
    known = {str(label) for record in records for label in record}
    for label in (label for label in declared.fields if records and label not in known):
        raise table.error(name, None, f"no record has '{label}'. {suggestion(label, known)}")
    columns = {n: Cells.of_values([record.get(n) for record in records]) for n in declared.fields}
    items = replace(replace(table, columns={}).take(rows), columns=columns)
    return items, lengths, np.array([own is None for own in lists], dtype=bool)


def latest_visit(table: Table, name: str, declared: Declaration) -> float:
    """The largest time of any visit, before the landmark or after."""
    items, owners = _all_visits(table, name)
    return float(_with_times(items, declared, owners)[1].max())


def _all_visits(table: Table, name: str) -> tuple[Table, Indices]:
    """The rows' visits, and the row of each."""
    cells = [cell for cell in table.columns[name].objects or () if isinstance(cell, Visits)]
    owners = np.repeat(np.arange(len(cells)), [len(cell.rows) for cell in cells])
    items = cells[0].table.take([row for cell in cells for row in cell.rows])
    return replace(items, notes=table.notes, ranges=table.ranges), owners


def _of_visits(table: Table, name: str, declared: Declaration) -> tuple[Table, Indices]:
    items, owners = _all_visits(table, name)
    if declared.order is not None and len(items):
        items, times = _with_times(items, declared, owners)
        order = np.lexsort((times, owners))
        if declared.until is not None:
            order = order[times[order] <= declared.until]
        items, owners = items.take(order.tolist()), owners[order]
    return items, np.bincount(owners, minlength=len(table))


def _with_times(items: Table, declared: Declaration, owners: Indices) -> tuple[Table, Floats]:
    """Dates become the days since the patient's first visit."""
    column = declared.order
    assert column is not None
    has_dates = items.columns[column].numbers is None and are_dates(set(items.cells[column]))
    plain = replace(with_missing(items, declared.fields), as_is=[column], notes=[])
    times = read_days(items, column) if has_dates else read_reals(plain, column)
    for row in np.flatnonzero(np.isnan(times))[:1].tolist():
        raise items.error(
            column, row, "it is empty, so the visit has no place in order. Fill it in."
        )
    if has_dates:
        firsts = np.full(owners.max() + 1, np.inf)
        np.minimum.at(firsts, owners, times)
        times = times - firsts[owners]
        items = replace(items, columns={**items.columns, column: Cells.of_numbers(times)})
        items.doubt(
            f"'{column}' holds dates, and is read as the days since each patient's first visit."
        )
    return items, times
