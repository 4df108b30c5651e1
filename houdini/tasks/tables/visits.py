"""Joining a table with a row for each visit to one with a row for each patient."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from houdini.errors import counted, listing
from houdini.tasks.tables.cells import Cells
from houdini.tasks.tables.routes import Route
from houdini.tasks.tables.table import Table, normalise_name


@dataclass(frozen=True, eq=False)
class Visits:
    """The cell of one patient: their rows in a table of visits."""

    table: Table
    rows: Sequence[int]


def rows_by_key(table: Table, key: str) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for row, cell in enumerate(table.cells[key]):
        if not cell:
            raise table.error(key, row, "it is empty, so the row belongs to nobody. Fill it in.")
        rows[normalise_name(cell).removesuffix(".0")].append(row)
    return dict(rows)


def one_row_each(table: Table, key: str) -> Table:
    """The table with each patient's rows as one. They must agree, wherever they are filled in."""
    patients = list(rows_by_key(table, key).values())
    if len(patients) == len(table):
        return table
    columns = {key: table.columns[key].take([rows[0] for rows in patients])}
    for name, cells in table.columns.items():
        if name == key:
            continue
        text, chosen = cells.text, []
        for rows in patients:
            first, *others = [row for row in rows if text[row]] or rows
            if differing := [row for row in others if text[row] != text[first]]:
                problem = (
                    f"it is '{text[differing[0]]}', and '{text[first]}' on {table.where([first])} "
                    f"with the same '{key}'. A task with visits has one value for each patient. "
                    "Correct the cell, or make the column a field of the visits."
                )
                raise table.error(name, differing[0], problem)
            chosen.append(first)
        columns[name] = cells.take(chosen)
    return replace(table.take([rows[0] for rows in patients]), columns=columns)


def joined(table: Table, name: str, key: str, visits: Table) -> Table:
    """The patients' table with a further column, whose cells are `Visits`."""
    patients, rows = rows_by_key(table, key), rows_by_key(visits, key)
    strangers = [rows[each][0] for each in rows if each not in patients]
    # To predict for some patients, a table may hold others' visits too.
    if strangers and not (table.route is Route.NEW_ROWS and patients.keys() <= rows.keys()):
        cells = listing([visits.cells[key][row] for row in strangers], 3)
        problem = (
            f"no row of {table.source} has {cells} ({counted(len(strangers), 'key')} in all). "
            "Write the keys alike in both tables, or remove these rows."
        )
        raise visits.error(key, strangers[0], problem)
    table.notes.extend(note for note in visits.notes if note not in table.notes)
    visits = replace(visits, notes=table.notes)
    objects = [Visits(visits, rows.get(patient, ())) for patient in patients]
    return replace(table, columns={**table.columns, name: Cells(table.cells[key], objects=objects)})
