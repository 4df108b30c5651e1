"""A task for a DataFrame, with its types taken from the dtypes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from houdini.errors import HoudiniError, suggestion
from houdini.tasks.task import Task, validated

if TYPE_CHECKING:
    import pandas as pd

_SOURCE = Path("the DataFrame")


def task_of_frame(
    frame: pd.DataFrame,
    outcome: str | None,
    environment: str | None,
    inputs: Sequence[str] | None,
    event: str | None,
    group: str | None,
) -> Task:
    if outcome is None:
        raise HoudiniError(f"{_SOURCE}: no outcome is named. Pass its column as `outcome`.")
    columns = {str(label): frame.iloc[:, place] for place, label in enumerate(frame.columns)}
    if inputs is None:
        inputs = [name for name in columns if name not in (outcome, environment, event, group)]
    for name in (outcome, *inputs):
        if name not in columns:
            raise HoudiniError(
                f"{_SOURCE}: there is no column '{name}'. {suggestion(name, columns)}"
            )
    survival = {"type": "Survival", "event": event}
    document = {
        "data": {"table": "", "environment": environment, "group": group},
        "inputs": {name: _declaration(columns[name]) for name in inputs},
        "outcome": {outcome: survival if event else _declaration(columns[outcome])},
    }
    return Task(_SOURCE, validated(document, _SOURCE), frame)


def _declaration(series: pd.Series[Any]) -> dict[str, object]:
    if series.dtype.name == "category" and series.cat.ordered and len(series.cat.categories) > 1:
        return {"type": "Ordinal", "levels": [str(level) for level in series.cat.categories]}
    if series.dtype.kind == "b" or series.nunique() == 2:
        return {"type": "Bool"}
    return {"type": "Real" if series.infer_objects().dtype.kind in "iuf" else "Category"}
