"""Tasks for DataFrames: declared as in a task file, or typed by their dtypes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from houdini.errors import HoudiniError
from houdini.tasks.inputs.type_inference import are_codes, type_of
from houdini.tasks.spec.task import Task, checked, validated
from houdini.tasks.tables.table import locate

if TYPE_CHECKING:
    import pandas as pd

_SOURCE = Path("the DataFrame")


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
    """A task over a DataFrame, with inferred types. By default all other columns are inputs."""
    if outcome is None:
        raise HoudiniError(f"{_SOURCE}: no outcome is named. Pass its column as `outcome`.")
    # pandas also has integer labels, and a lone name is a list of one.
    outcome = str(outcome)
    environment, event, group = (
        None if label is None else str(label) for label in (environment, event, group)
    )
    if inputs is not None:
        inputs = [inputs] if isinstance(inputs, str) else [str(name) for name in inputs]
    if inputs is None:
        roles = (outcome, environment, event, group)
        inputs = [name for name in map(str, frame.columns) if name not in roles]
    survival = {"type": "Survival", "event": event}
    return make_task(
        frame,
        {name: declaration_of(frame, name) for name in inputs},
        {outcome: survival if event else declaration_of(frame, outcome)},
        data={"environment": environment, "group": group},
    )


def declared_by_dtype(frame: pd.DataFrame, name: str) -> dict[str, object] | None:
    """The declaration implied by a categorical dtype or by codes stored as text, or None."""
    series = _series(frame, name)
    if all(isinstance(cell, str) for cell in series.dropna()) and series.dtype.name != "category":
        cells = series.dropna().unique().tolist()
        is_coded = are_codes(cells) and type_of(cells).declaration["type"] == "Real"
        return {"type": "Category"} if is_coded else None
    if series.dtype.name != "category" or len(series.cat.categories) < 2:
        return None
    if series.cat.ordered:
        return {"type": "Ordinal", "levels": [str(level) for level in series.cat.categories]}
    return {"type": "Bool" if series.nunique() == 2 else "Category"}


def declaration_of(frame: pd.DataFrame, name: str) -> dict[str, object]:
    """Infer a column's declaration from its dtype and its values."""
    series = _series(frame, name)
    if series.dtype.kind in "iuf":
        return {"type": "Bool" if series.nunique() == 2 else "Real"}
    cells = {str(cell).strip() for cell in series.dropna().tolist()}
    return declared_by_dtype(frame, name) or type_of(cells).declaration


def _series(frame: pd.DataFrame, name: str) -> pd.Series[Any]:
    return frame.iloc[:, locate([name], list(map(str, frame.columns)), str(_SOURCE))[name]]
