"""Letting a command take a record of options, which typer cannot do itself."""

from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import wraps
from inspect import Parameter, Signature, signature
from typing import Any


def with_records_expanded(command: Callable[..., None]) -> Callable[..., None]:
    """The command with an option for each field of a dataclass among its parameters.

    A command may declare one of those fields itself, to require it.
    """
    own = signature(command).parameters
    records: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if is_dataclass(p.annotation)
    }
    shown = []
    for name, parameter in own.items():
        if name not in records:
            shown.append(parameter.replace(kind=Parameter.KEYWORD_ONLY))
            continue
        for field in (field for field in fields(records[name]) if field.name not in own):
            details = {"annotation": field.type, "default": field.default}
            shown.append(Parameter(field.name, Parameter.KEYWORD_ONLY, **details))

    @wraps(command)
    def expanded(**given: Any) -> None:
        for name, record in records.items():
            given[name] = record(**{field.name: given[field.name] for field in fields(record)})
        command(**{name: given[name] for name in own})

    expanded.__signature__ = Signature(shown)  # type: ignore[attr-defined]
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in shown}
    return expanded
