"""How a user can change the way a table is read, which depends on how they gave it."""

import json
import re
import shlex
from enum import Enum, auto

_OPTIONS = ("decimal", "encoding", "sheet")
_WRITE_TASK_FILE = "write a task file with houdini init"


class Route(Enum):
    """How a table reached Houdini. Its methods word a remedy, as a lower-case clause."""

    TASK_FILE = auto()
    MADE_TASK = auto()
    """A DataFrame with declarations, from `make_task` or `init_task`."""
    FILE = auto()
    """A file whose task is inferred, as by `houdini run table.csv`."""
    FRAME = auto()
    """A DataFrame whose task is inferred, as by `find_causes` and the estimators."""
    GRAPH = auto()
    NEW_ROWS = auto()
    """A table for a finished run, whose declarations are fixed."""

    def to_set(self, key: str, value: object, instead: str = "correct the table") -> str:
        """How to give a key of `[data]` this value. `instead` is for a route that has no way."""
        setting = f"{key} = {_toml(value)} under [data]"
        if self is Route.TASK_FILE:
            return f"write {setting} in the task file"
        if self is Route.MADE_TASK:
            return f"use the task's with_settings(data={_toml({key: value})})"
        if key in _OPTIONS and self is not Route.FRAME:
            return _option(key, value)
        return f"{_WRITE_TASK_FILE}, and set {setting}" if self is Route.FILE else instead

    def to_declare(self, instead: str, subject: str = "it", **keys: object) -> str:
        """How to give a column's declaration these keys. `instead` is for a route without any."""
        pairs = ", ".join(f"{key} = {_toml(value)}" for key, value in keys.items())
        return {
            Route.TASK_FILE: f"declare {subject} with {pairs} in the task file",
            Route.MADE_TASK: f"declare {subject} with {_toml(keys)} in make_task",
            Route.FILE: f"{_WRITE_TASK_FILE}, and declare {subject} there with {pairs}",
        }.get(self, instead)

    def to_name_event(self, value: str) -> str:
        """How to say which value of the outcome is the event."""
        if self in (Route.FILE, Route.FRAME):
            return _option("positive", value)
        return self.to_declare(
            "recode it as 1 for that and 0 for the rest", "the outcome", positive=value
        )

    def to_accept(self, column: str) -> str:
        """How to say that a column's numbers mean what they say."""
        if self in (Route.FILE, Route.GRAPH):
            return _option("as_is", column, [column])
        instead = f"use make_task with data={_toml({'as_is': [column]})}"
        if self is Route.NEW_ROWS:
            instead = "train on such rows too"
        return self.to_set("as_is", [column], instead)

    def to_mark_missing(self, value: str) -> str:
        """How to say that a value stands for a missing one."""
        code = (
            json.loads(value)
            if re.fullmatch(r"-?(0|[1-9][0-9]*)(\.[0-9]*[1-9])?", value)
            else value
        )
        if self in (Route.FILE, Route.GRAPH):
            return _option("missing", value, [code])
        return self.to_declare("empty those cells", missing=[code])


def _toml(value: object) -> str:
    """For strings, numbers and lists of them, JSON is both TOML and Python."""
    return json.dumps(value, ensure_ascii=False)


def _option(key: str, value: object, in_python: object = None) -> str:
    flag = key.replace("_", "-")
    return f"give --{flag}={shlex.quote(str(value))} (in Python, {key}={_toml(in_python or value)})"
