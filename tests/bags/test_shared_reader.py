"""Several images of a row share one reader of classes, through a rule that is searched for."""

import numpy as np
import pandas as pd
import pytest

import houdini
from houdini.language.terms import Call
from houdini.synthesis.perception.rules import likely_rules


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        (np.add, "a + b"),
        (np.multiply, "a * b"),
        (np.maximum, "if a > b then a else b"),
        (lambda a, b: 10 * a + b, "10 * a + b"),
    ],
)
def test_the_outcomes_values_point_to_the_rule(rule, text):
    outcomes = rule(*np.random.default_rng(0).integers(10, size=(2, 1800))).astype(float)
    rules = likely_rules([Call("a"), Call("b")], *np.unique(outcomes, return_counts=True))
    assert (text, range(10)) in [(str(each.term), each.classes) for each in rules[:3]]


def pairs(rows, rule, seed):
    rng = np.random.default_rng(seed)
    shapes = np.random.default_rng(9).integers(2, size=(3, 8, 8)) * 180
    a, b = rng.integers(3, size=(2, rows))
    images = [
        list((shapes[own] + rng.integers(60, size=(rows, 8, 8))).astype("u1")) for own in (a, b)
    ]
    return pd.DataFrame({"a": images[0], "b": images[1], "y": rule(a, b)})


def test_sums_alone_teach_a_reader_that_the_next_task_computes_with(tmp_path):
    for name, rule, rows in (("sum", np.add, 300), ("product", np.multiply, 80)):
        inputs, training = dict.fromkeys("ab", "Image[1, 8, 8]"), {"steps": 20, "image_steps": 150}
        task = houdini.make_task(pairs(rows, rule, rows), inputs, {"y": "Real"}, training=training)
        run = houdini.run(task, tmp_path / name, library=tmp_path / "library")
        new = pairs(100, rule, seed=1)
        assert run.predict(new).prediction.to_numpy() == pytest.approx(new.y, abs=0.01)
    assert houdini.load_run(tmp_path / "sum").program().formula == "a_class + b_class"
    assert run.program().program == "@y_reader(a) * @y_reader(b)"
