"""A `Model` from types alone. Without data to standardise by, numbers are encoded as they are."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from houdini.common.encoding import Encoding
from houdini.errors import HoudiniError
from houdini.language import types
from houdini.runs.model import Model
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.spec.task import validated

TypeSpec: TypeAlias = str | Sequence[str | int] | Mapping[str, object]
"""A type's name, the levels of a Category, or the keys that a task file gives a variable."""

_OUTCOME = "(outcome)"  # a task file names the outcome's columns, and no input may share a name
_SURVIVAL = {"type": "Survival", "event": "(event)"}


def model_of(inputs: Mapping[str, TypeSpec], outcome: TypeSpec, caller: str) -> Model:
    """The record that a run on such data would store. `caller` is for error messages."""
    if not (isinstance(inputs, Mapping) and inputs):
        raise HoudiniError(
            f'{caller}: inputs is {inputs!r}. Give a type for each name, as in {{"x": "Real"}}.'
        )
    document = {
        "data": {"table": ""},
        "inputs": {name: _declaration(type_) for name, type_ in inputs.items()},
        "outcome": {_OUTCOME: _SURVIVAL if outcome == "Survival" else _declaration(outcome)},
    }
    task = validated(document, Path(caller))
    for name, declared in (task.inputs | task.outcome).items():
        if error := _error_without_data(declared):
            raise HoudiniError(f"{caller}: {name}: {error}")
    return Model(
        task=task,
        encodings={name: _encoding(name, declared) for name, declared in task.scalars.items()},
        item_encodings={
            name: _item_encodings(name, declared)
            for name, declared in task.structures.items()
            if declared.item.name != "Image"
        },
        outcome=_encoding(_OUTCOME, task.target, as_probabilities=True),
        has_image_modules=True,  # so that `cnn` is a part of the program, and trains with it
    )


def _declaration(type_: TypeSpec) -> object:
    return {"type": "Category", "levels": type_} if isinstance(type_, list | tuple) else type_


def _error_without_data(declared: Declaration) -> str | None:
    if declared.visible:
        return "visible variables are learnt from a task's labels. Remove 'visible'."
    if not types.is_a(item := declared.item, "Category", "Ordinal"):
        return None
    count, stated = len(_levels(declared)), types.dimensions(item)
    if count < 2:
        return f"it needs two levels or more. List them, or write a number, as in {item.name}[3]."
    if stated and stated != (count,):
        return f"it is {declared.type}, and has {count} levels. Correct one of the two."
    return None


def _levels(declared: Declaration) -> tuple[str, ...]:
    """The stated levels, or else 0, 1 and so on."""
    if not types.is_a(item := declared.item, "Bool", "Category", "Ordinal"):
        return ()
    count = 2 if item == types.BOOL else max(types.dimensions(item), default=0)
    return declared.classes or tuple(map(str, range(count)))


def _encoding(name: str, declared: Declaration, as_probabilities: bool = False) -> Encoding:
    if not (levels := _levels(declared)):
        return Encoding(name=name, kind="Real")
    return Encoding(
        name=name,
        kind=declared.item.name,
        levels=levels,
        shares=(1 / len(levels),) * len(levels),
        as_probabilities=as_probabilities,
    )


def _item_encodings(name: str, declared: Declaration) -> tuple[Encoding, ...]:
    if declared.fields:
        fields = (
            _encoding(n, field, as_probabilities=True) for n, field in declared.fields.items()
        )
        return tuple(field.model_copy(update={"flags_gaps": True}) for field in fields)
    components = math.prod(types.dimensions(declared.item)) if declared.item.name == "Tensor" else 1
    return (_encoding(name, declared, as_probabilities=True),) * components
