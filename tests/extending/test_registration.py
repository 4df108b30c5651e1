"""Objectives and strategies that break their contract are refused in words."""

import pytest

import houdini
import shapes
from helpers import trial


class Silent(houdini.Strategy):
    def ask(self):
        return []


class Textual(houdini.Strategy):
    def ask(self):
        return ["linear(columns)"]


class WithoutArguments(Silent):
    def __init__(self):
        pass


@pytest.mark.parametrize(
    ("kind", "name", "cls", "words"),
    [
        ("strategy", "evolution", Silent, "that of a built-in one"),
        ("strategy", "", Silent, "that is no name"),
        ("strategy", "mine", Silent(None, 0), "not an instance"),
        ("strategy", "mine", WithoutArguments, r"called as WithoutArguments\(space, seed\)"),
        ("objective", "mine", Silent, "no subclass of houdini.Objective"),
        ("objective", "mine", houdini.Objective, "lacks updates"),
    ],
)
def test_a_bad_name_or_class_is_refused(kind, name, cls, words):
    with pytest.raises(houdini.HoudiniError, match=words):
        getattr(houdini, f"register_{kind}")(name, cls)


@pytest.mark.parametrize(
    ("cls", "words"), [(Silent, "returned no program"), (Textual, r"self.check\(text\)")]
)
def test_a_strategy_must_propose_checked_programs(tmp_path, cls, words):
    houdini.register_strategy("mine", cls)
    task = shapes.task(trial(60), {"dose": "Real"}, {"y": "Real"}, search={"strategy": "mine"})
    with pytest.raises(houdini.HoudiniError, match=f"{cls.__name__}.ask .*{words}"):
        houdini.run(task, tmp_path)
