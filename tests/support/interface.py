"""The public interface as plain data: every name in `houdini.__all__`, command and flag."""

import dataclasses
import inspect

import typer.main

import houdini
from houdini.cli.commands import app


def _plain(default):
    is_literal = isinstance(default, str | int | float | tuple | None)
    return repr(default) if is_literal else f"a {type(default).__name__}"


def _parameters(function):
    """Each as `name`, `name=default`, or with `*` before it if it is keyword-only."""
    return [
        "*" * (p.kind is p.KEYWORD_ONLY)
        + p.name
        + ("" if p.default is p.empty else f"={_plain(p.default)}")
        for p in inspect.signature(function).parameters.values()
    ]


def _members(cls):
    fields = getattr(cls, "model_fields", ())
    if dataclasses.is_dataclass(cls):
        fields = [field.name for field in dataclasses.fields(cls)]
    members = {name: [] for name in fields}
    for base in reversed(cls.__mro__):
        if base.__module__.startswith("houdini."):
            for name, value in vars(base).items():
                if name == "__init__" or not name.startswith(("_", "model_")):
                    members[name] = _parameters(value) if inspect.isfunction(value) else []
    return members


def python_api():
    """For each function, method and attribute, its parameters."""
    api = {}
    for name in houdini.__all__:
        value = getattr(houdini, name)
        api[name] = [] if inspect.isclass(value) else _parameters(value)
        if inspect.isclass(value):
            api |= {f"{name}.{member}": found for member, found in _members(value).items()}
    return api


def _command_parameter(parameter):
    is_option = parameter.param_type_name == "option"
    name = "*" + "/".join(parameter.opts) if is_option else "ARGUMENT"
    name += "..." * (parameter.multiple or parameter.nargs == -1)
    return name if parameter.required else f"{name}={_plain(parameter.default)}"


def command_line(command=None, path="houdini"):
    """For each command, its arguments and flags, written as `python_api` writes parameters."""
    command = command or typer.main.get_command(app)
    found = {path: list(map(_command_parameter, command.params))}
    for name, subcommand in getattr(command, "commands", {}).items():
        found |= command_line(subcommand, f"{path} {name}")
    return found
