"""Reading the columns that a task names, where some are lists of rows in another table."""

from collections.abc import Callable, Collection
from dataclasses import replace

from houdini.tasks.spec.schema import TaskFile
from houdini.tasks.tables.table import Table
from houdini.tasks.tables.visits import joined, one_row_each


def with_visits(
    spec: TaskFile,
    columns: Collection[str],
    read: Callable[[list[str]], Table],
    read_visits: Callable[[str, list[str]], Table],
) -> Table:
    """`read` gives some columns of the main table, and `read_visits` those of an input's."""
    wanted = [name for name in columns if name in spec.visits]
    key = next((declared.key for declared in spec.visits.values()), None)
    own = [name for name in columns if name not in wanted]
    is_long = any(d.table in (None, *spec.data.tables) for d in spec.visits.values())
    if key is None or not (wanted or is_long):
        return read(own)
    table = one_row_each(read([*dict.fromkeys([key, *own])]), key)
    for name in wanted:
        declared = spec.visits[name]
        needed = [*dict.fromkeys([key, *filter(None, [declared.order]), *declared.fields])]
        table = joined(table, name, key, read_visits(name, needed))
        table = replace(
            table, unused={n: why for n, why in table.unused.items() if n not in needed}
        )
    return table
