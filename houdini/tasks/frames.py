"""A task for a DataFrame, with its types taken from the dtypes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from houdini.errors import HoudiniError, suggestion
from houdini.tasks.numbers import marks_that_read
from houdini.tasks.task import Task, validated

if TYPE_CHECKING:
    import pandas as pd

_SOURCE = Path("the DataFrame")
_MOST_CODES = 10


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
    # pandas also has integer labels, and a lone name is a list of one.
    outcome = str(outcome)
    environment, event, group = (None if n is None else str(n) for n in (environment, event, group))
    if inputs is not None:
        inputs = [inputs] if isinstance(inputs, str) else [str(name) for name in inputs]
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
    is_measured = series.infer_objects().dtype.kind in "iuf" or _holds_numbers_as_text(series)
    return {"type": "Real" if is_measured else "Category"}


def _holds_numbers_as_text(series: pd.Series[Any]) -> bool:
    """One cell such as `<0.5` should get an error, and not turn a measurement into levels."""
    cells = [] if series.dtype.name == "category" else series.dropna().unique()
    numbers = sum(bool(marks_that_read([str(cell).strip()])) for cell in cells)
    return numbers > max(_MOST_CODES, len(cells) / 2)
