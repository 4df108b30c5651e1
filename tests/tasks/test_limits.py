import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import houdini
from houdini.language.syntax.printer import show
from houdini.workflows.running import checked_dataset


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ("houdini.tasks.tables.table.MOST_ROWS", "has about 400 rows, and 1 is the most"),
        ("houdini.tasks.data.cohort.MOST_INPUTS", "inputs, and 1 is the most"),
        ("houdini.workflows.running.MOST_KEPT", "keep: 1 is the most"),
    ],
)
def test_input_past_a_limit_is_refused_before_anything_is_written(
    tmp_path, monkeypatch, limit, message
):
    from helpers import trial, write_task  # here, as it loads torch, which a check does not

    monkeypatch.setattr(limit, 1)
    with pytest.raises(houdini.HoudiniError, match=message):
        houdini.run(write_task(tmp_path, trial()), tmp_path / "run")
    assert not (tmp_path / "run").exists()


CHECK = """
import resource, sys
sys.path.insert(0, {folder!r})
import houdini, test_limits
from houdini.workflows.running import checked_dataset
try:
    checked_dataset(getattr(test_limits, {name!r})({size}), 0, houdini.Progress())
    print("accepted")
except houdini.HoudiniError:
    print("refused")
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def task_with(columns, inputs, **sections):
    frame = pd.DataFrame(columns)
    frame["y"] = np.sin(np.arange(len(frame)))
    return houdini.make_task(frame, inputs, {"y": "Real"}, **sections)


def rows(size):
    return task_with({"x": np.cos(np.arange(size))}, {"x": "Real"})


def inputs(size):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, size))).add_prefix("x")
    return task_with(frame, dict.fromkeys(frame, "Real"))


def levels(size):
    return task_with({"x": np.arange(9000) % size}, {"x": "Category"})


def environments(size):
    columns = {"x": np.cos(np.arange(9000)), "site": np.arange(9000) % size}
    return task_with(columns, {"x": "Real"}, data={"environment": "site"})


def tensor(size):
    values = list(np.random.default_rng(0).normal(size=(20, size)))
    return task_with({"x": values}, {"x": f"Tensor[{size}]"})


def image(side):
    pictures = [np.full((8, 8), row, np.uint8) for row in range(20)]
    return task_with({"x": pictures}, {"x": f"Image[3, 4096, {side}]"})


def with_settings(**sections):
    return task_with({"x": np.cos(np.arange(20))}, {"x": "Real"}, **sections)


def nesting(depth):
    return with_settings(search={"program": "sin(" * depth + "x" + ")" * depth})


def brackets(pairs):
    return with_settings(search={"program": " + ".join(["sin(x)"] * pairs)})


def characters(length):
    return with_settings(search={"program": "x + 1".ljust(length)})


@pytest.mark.verify
@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("rows", 10_000_000),
        ("inputs", 30_000),
        ("levels", 1000),
        ("environments", 1000),
        ("tensor", 100_000),
        ("image", 4096),
        ("nesting", 64),
        ("brackets", 1000),
        ("characters", 1_000_000),
    ],
)
def test_each_limit_is_reached_and_passed_within_2_gb(name, limit):
    for size, expected in ((limit, "accepted"), (limit + 1, "refused")):
        code = CHECK.format(folder=str(Path(__file__).parent), name=name, size=size)
        env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        printed = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
        answer, kilobytes = printed.split()
        assert (answer, int(kilobytes) < 2_000_000) == (expected, True), printed


@pytest.mark.parametrize(
    ("section", "key", "limit"),
    [
        ("search", "programs", 100_000),
        ("search", "keep", 200),
        ("training", "seeds", 256),
        ("training", "batch_size", 65_536),
        ("training", "steps", 10**8),
    ],
)
def test_each_limit_on_a_setting_is_reached_and_passed(section, key, limit):
    def check(value):
        task = with_settings(search={"programs": 300}).with_settings(**{section: {key: value}})
        return checked_dataset(task, 0, houdini.Progress())

    assert len(check(limit).cohort) == 20
    with pytest.raises(houdini.HoudiniError, match=key):
        check(limit + 1)


def test_a_deeply_nested_formula_is_printed():
    text = "1 + 2 * (" * 25 + "x + 1" + ")" * 25
    assert show(houdini.parse(text)).count("(") == 25
