"""Tasks for DataFrames: declared as in a task file, or typed by their dtypes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from houdini.errors import HoudiniError, suggestion
from houdini.tasks.numbers import marks_that_read
from houdini.tasks.task import Task, checked, validated

if TYPE_CHECKING:
    import pandas as pd

_SOURCE = Path("the DataFrame")
_MOST_CODES = 10


def make_task(
    frame: pd.DataFrame,
    inputs: Mapping[str, object],
    outcome: Mapping[str, object],
    *,
    data: Mapping[str, object] | None = None,
    search: Mapping[str, object] | None = None,
    training: Mapping[str, object] | None = None,
    causes: Mapping[str, object] | None = None,
) -> Task:
    """A task over a DataFrame. Each argument holds the keys of that section of a task file.

    Cells may hold lists, arrays, Pillow images and networkx graphs.
    """
    if not hasattr(frame, "iloc"):
        raise HoudiniError(
            f"make_task needs a DataFrame, and got a {type(frame).__name__}. Read the table with "
            "pandas, or name it in a task file."
        )
    sections = {"search": search, "training": training, "causes": causes}
    document = {
        "data": {**(data or {}), "table": ""},
        "inputs": inputs,
        "outcome": outcome,
        **{name: section for name, section in sections.items() if section is not None},
    }
    return checked(Task(_SOURCE, validated(document, _SOURCE), frame))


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
    return make_task(
        frame,
        {name: _declaration(columns[name]) for name in inputs},
        {outcome: survival if event else _declaration(columns[outcome])},
        data={"environment": environment, "group": group},
    )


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
