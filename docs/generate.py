"""Writes the pages of the reference that follow from the code. `make docs` runs it."""

import inspect
import json
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, get_args

import griffe
import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

import houdini
from houdini.cli.commands import app
from houdini.runs.result import Result
from houdini.runs.validation.records import Validation
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.spec.schema import DataSection
from houdini.tasks.spec.settings import CauseSettings, SearchSettings, TrainingSettings

FOLDER = Path(__file__).parent / "reference"
_SECTIONS = {
    "`[data]`": DataSection,
    "Each entry of `[inputs]` and `[outcome]`": Declaration,
    "`[search]`": SearchSettings,
    "`[training]`": TrainingSettings,
    "`[causes]`": CauseSettings,
}


def pages() -> dict[Path, str]:
    parts = {"task-keys": _task_keys, "commands": _commands, "python": _python, "json": _json}
    notice = "<!-- Written by docs/generate.py. Edit the code, and run `make docs`. -->"
    return {
        FOLDER / f"{name}.md": "\n\n".join([notice, *blocks()]) + "\n"
        for name, blocks in parts.items()
    }


def _task_keys() -> Iterator[str]:
    yield "# Task keys"
    yield "[Your data](../guides/data.md) shows a task file. `format = 1` may stand at its top."
    for title, section in _SECTIONS.items():
        yield f"## {title}"
        fields = section.model_fields.items()
        yield _list((name + _default(field), _meaning(section, name)) for name, field in fields)


def _commands() -> Iterator[str]:
    yield "# Commands"
    yield (
        "Results go to standard output, and progress and notes to standard error. Bad input exits "
        "with 2, and finding no cause with 0. On one machine, one seed gives one result. "
        "`houdini COMMAND --help` explains each option."
    )
    yield _list(_usages(typer.main.get_command(app), "houdini"))


def _usages(command: Any, path: str) -> Iterator[tuple[str, str]]:
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    flags = [max(p.opts, key=len) for p in command.params if p not in arguments]
    names = ((p.metavar or p.name).upper() for p in arguments)
    options = f" Options: `{' '.join(flags)}`." if flags else ""
    yield " ".join([path, *names]), _summary(command.help) + options
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from _usages(subcommand, f"{path} {name}")


def _python() -> Iterator[str]:
    yield "# Python"
    yield (
        "These are the names in `houdini`, and `help` says more of each. A `task` is a path or a "
        "`Task`. A DataFrame may be from pandas, polars or Arrow. Results use pandas."
    )
    entries = []
    for name in sorted(houdini.__all__, key=str.casefold):
        value = getattr(houdini, name)
        entries.append((name if inspect.isclass(value) else _call(name, value), value.__doc__))
        for member, own in vars(value).items() if name in ("Run", "Library") else ():
            if inspect.isfunction(own) and not member.startswith("_"):
                entries.append((_call(f"{name}.{member}", own), own.__doc__))
    yield _list((name, _summary(text)) for name, text in entries)


def _call(name: str, function: Any) -> str:
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    first = [p.name for p in parameters if p.kind is not p.KEYWORD_ONLY]
    keywords = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
    return f"{name}({', '.join([*first, '*', *keywords] if keywords else first)})"


def _json() -> Iterator[str]:
    yield "# JSON"
    yield (
        "`result.json` is a `Result`, and `validation.json` a `Validation`. With `--json`, "
        "`causes` prints a `Causes`, and `score` a `Performance`. In Python the keys are "
        "attributes. A figure that cannot be computed is `null`, and a key that an earlier release "
        "lacked has its default."
    )
    records: list[type[BaseModel]] = [Result, Validation]
    for record in records:
        plain, described = [], []
        for name, field in record.model_fields.items():
            inner = list(_records_in(field.annotation))
            records += [each for each in inner if each not in records]
            key = f"{name}: {inner[0].__name__}" if inner else name
            if meaning := _meaning(record, name):
                described.append((key, meaning))
            else:
                plain.append(key)
        keys = f" Keys: `{', '.join(plain)}`{', and:' if described else '.'}" if plain else ""
        yield f"**{record.__name__}.** {_summary(record.__doc__)}{keys}"
        if described:
            yield _list(described)


def _records_in(annotation: Any) -> Iterator[type[BaseModel]]:
    for argument in get_args(annotation):
        yield from _records_in(argument)
    if (
        not get_args(annotation)
        and inspect.isclass(annotation)
        and issubclass(annotation, BaseModel)
    ):
        yield annotation


@cache
def _source() -> Any:
    return griffe.load("houdini", search_paths=[FOLDER.parents[1]])


def _meaning(record: type, name: str) -> str:
    """A field's docstring, which only the source has."""
    owner = next(base for base in record.__mro__ if name in inspect.get_annotations(base))
    path = f"{owner.__module__}.{owner.__name__}.{name}".removeprefix("houdini.")
    docstring = _source()[path].docstring
    return _summary(docstring.value) if docstring else ""


def _default(field: FieldInfo) -> str:
    is_shown = not field.is_required() and field.default_factory is None
    return f" = {json.dumps(field.default)}" if is_shown and field.default not in (None, ()) else ""


def _summary(docstring: str | None) -> str:
    return " ".join((docstring or "").split("\n\n")[0].split())


def _list(entries: Iterable[tuple[str, str]]) -> str:
    return "\n".join(f"- `{name}`: {text}" for name, text in entries)


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
