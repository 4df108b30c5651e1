"""Tasks for DataFrames: declared as in a task file, or typed by their dtypes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from houdini.errors import HoudiniError
from houdini.tasks.data.events import OutcomeColumns
from houdini.tasks.drafting.long_tables import guess_list
from houdini.tasks.inputs.names import is_identifier_name
from houdini.tasks.inputs.type_inference import group_of, infer_outcome, inferred
from houdini.tasks.spec.task import Task, checked, validated
from houdini.tasks.tables.routes import Route
from houdini.tasks.tables.typed import as_pandas, table_of_frame

if TYPE_CHECKING:
    import pandas as pd
    from narwhals.typing import IntoFrame

_SOURCE = Path("the DataFrame")


def make_task(
    frame: IntoFrame | pd.DataFrame,
    inputs: Mapping[str, object],
    outcome: Mapping[str, object],
    *,
    data: Mapping[str, object] | None = None,
    search: Mapping[str, object] | None = None,
    training: Mapping[str, object] | None = None,
    causes: Mapping[str, object] | None = None,
) -> Task:
    """A task over a pandas, polars or Arrow table.

    Each argument holds the keys of that section of a task file. Cells may hold lists, arrays,
    Pillow images and networkx graphs, and the `table` of a `List[Record]` may be a DataFrame.
    """
    visits, declared = {}, dict(inputs)
    for name, keys in inputs.items():
        if isinstance(keys, Mapping) and (table := as_pandas(keys.get("table"))) is not None:
            visits[name], declared[name] = table, {**keys, "table": f"the DataFrame of {name}"}
    sections = {"search": search, "training": training, "causes": causes}
    document = {
        "data": {**(data or {}), "table": ""},
        "inputs": declared,
        "outcome": outcome,
        **{name: section for name, section in sections.items() if section is not None},
    }
    spec = validated(document, _SOURCE)
    return checked(Task(_SOURCE, spec, pandas_frame(frame), Route.MADE_TASK, visits=visits))


def task_of_frame(
    frame: IntoFrame | pd.DataFrame,
    outcome: str | None,
    environment: str | None,
    inputs: Sequence[str] | None,
    columns: OutcomeColumns | None = None,
    group: str | None = None,
) -> Task:
    """A task with inferred types. Its inputs are by default all columns that have no other role."""
    if outcome is None:
        raise HoudiniError(f"{_SOURCE}: no outcome is named. Pass its column as `outcome`.")
    # pandas also has integer labels, and a lone name is a list of one.
    frame, outcome = pandas_frame(frame), str(outcome)
    environment, group = (None if n is None else str(n) for n in (environment, group))
    columns = columns or OutcomeColumns()
    roles = (outcome, environment, *columns.names, group)
    others = [name for name in map(str, frame.columns) if name not in roles]
    if inputs is None:
        inputs = others
    inputs = [inputs] if isinstance(inputs, str) else [str(name) for name in inputs]
    identifiers = [] if group else list(filter(is_identifier_name, others))
    table = table_of_frame(
        frame, [*dict.fromkeys([*inputs, outcome, *columns.names, *identifiers])]
    )
    table = replace(table, route=Route.FRAME)
    group = group or group_of(table, identifiers)
    inputs = [name for name in inputs if name not in identifiers or name != group]
    target = columns.declaration(table, outcome)
    if target is None:
        guess = infer_outcome(table, outcome, columns.positive)
        guess.note_doubt(table, outcome)
        target = guess.declaration
    declared = {
        name: listed.declaration if (listed := guess_list(table, name)) else inferred(table, name)
        for name in inputs
    }
    task = make_task(
        frame, declared, {outcome: target}, data={"environment": environment, "group": group}
    )
    return replace(task, route=Route.FRAME, notes=tuple(table.notes))


def pandas_frame(table: object) -> pd.DataFrame:
    """A pandas, polars or Arrow table, as pandas."""
    if (frame := as_pandas(table)) is None:
        raise HoudiniError(
            f"Expected a DataFrame, and got a {type(table).__name__}. Read the table with pandas, "
            "polars or pyarrow, or use init_task for a file."
        )
    return frame
