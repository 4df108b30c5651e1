"""A program or a script that was written against a release keeps working.

`released-interface.json` lists what has been released. Add to it, and never change an entry.
"""

import json
from pathlib import Path

import pytest

import houdini
import interface

WITH_REPORTS = True  # or `Run.write_report` would be a stand-in
HERE = Path(__file__).parent
RELEASED = json.loads((HERE / "released-interface.json").read_text(encoding="utf-8"))


def breaks(released, now):
    """The released parameters that are gone, changed or moved, and new ones that are required."""
    positional = [parameter for parameter in released if not parameter.startswith("*")]
    in_place = [parameter for parameter in now if not parameter.startswith("*")]
    moved = [old for old, new in zip(positional, in_place, strict=False) if old != new]
    gone = [parameter for parameter in released if parameter not in now]
    required = [p for p in now if p not in released and "=" not in p]
    return sorted({*moved, *gone, *required})


@pytest.mark.parametrize(
    ("now", "broken"),
    [
        (["task", "out", "extra=1", "*seed=0", "*more=None"], []),
        (["out", "task", "*seed=0"], ["out", "task"]),
        (["task", "out", "*seed=1"], ["*seed=0"]),
        (["task", "out", "*seed=0", "*needed"], ["*needed"]),
    ],
)
def test_only_optional_additions_are_no_break(now, broken):
    assert breaks(["task", "out", "*seed=0"], now) == broken


def test_every_released_name_argument_command_and_flag_is_still_there():
    now = interface.python_api() | interface.command_line()
    assert RELEASED.keys() - now.keys() == set()
    assert {name: lost for name in RELEASED if (lost := breaks(RELEASED[name], now[name]))} == {}


def keys_in(value, path=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            yield from keys_in(inner, f"{path}.{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from keys_in(inner, path)


@pytest.mark.parametrize("name", ["first", "second"])
def test_a_result_has_every_released_json_key(name):
    folder = HERE / "format-1" / name
    released = json.loads((folder / "result.json").read_text(encoding="utf-8"))
    now = houdini.load_run(folder).result.model_dump(mode="json")
    assert set(keys_in(released)) <= set(keys_in(now))
