"""A table with every type of column that a formula can read, and random formulas over it."""

import io
import json

import numpy as np
import pandas as pd

import houdini
from helpers import write_task

ROWS = 60
INPUTS = """
x = "Real"
z = { type = "Real", missing = [999] }
arm = "Category"
sex = "Bool"
smoker = "Bool"
grade = "Ordinal"
age = { type = "Ordinal", cuts = [40, 60, 200] }
xs = "List[Real]"
tags = "List[Category]"
flags = "List[Bool]"
"""
OUTCOMES = {
    "Real": ('y = "Real"', "x"),
    "Bool": ('sick = "Bool"', "x"),
    "Category": ('kind = "Category"', "{mild: x}"),
    "Ordinal": ('stage = "Ordinal"', "ordinal(x, 0, 1)"),
    "Survival": ('death = { type = "Survival", time = "days", event = "sick" }', "x"),
    "Count": ('stage = { type = "Count", exposure = "days" }', "x"),
}


def cohort():
    rng = np.random.default_rng(0)

    def lists(items):
        return [json.dumps(rng.choice(items, rng.integers(5)).tolist()) for _ in range(ROWS)]

    return pd.DataFrame(
        {
            "x": rng.normal(1, 1, ROWS).round(3),
            "z": rng.uniform(0.5, 3, ROWS).round(2),
            "arm": rng.choice(["a", "b", "c"], ROWS),
            "sex": rng.choice(["female", "male"], ROWS),
            "smoker": rng.choice([False, True], ROWS),
            "grade": rng.choice([1, 2, 5], ROWS),
            "age": rng.choice([30, 40, 50, 60, 70], ROWS),
            "xs": lists([0.5, 1, 3, 4.25]),
            "tags": lists(["p", "q r", "s"]),
            "flags": lists([0, 1]),
            "y": rng.normal(size=ROWS),
            "sick": rng.choice(["no", "yes"], ROWS),
            "kind": rng.choice(["mild", "none at all", "severe"], ROWS),
            "stage": rng.choice([1, 2, 3], ROWS),
            "days": rng.uniform(1, 9, ROWS),
        }
    )


def with_gaps(table):
    """Empty cells, a code for a missing value and levels that training never saw."""
    table = table.copy().astype(object)
    for row, name in enumerate(["x", "z", "arm", "sex", "smoker", "grade", "age", "xs", "tags"]):
        table.loc[row, name] = None
    unseen = {"z": 999, "arm": "d", "grade": 3, "age": 250, "xs": "[1, null]", "tags": '["t"]'}
    for row, (name, value) in enumerate(unseen.items(), start=10):
        table.loc[row, name] = value
    return read_back(table).set_axis(table.index[::-1] * 2)


def read_back(table):
    return pd.read_csv(io.StringIO(table.to_csv(index=False)))


def run_of(folder, table, inputs, outcome, program, data=""):
    rest = f"[search]\nprogram = {json.dumps(program)}\n[training]\nsteps = 3\nseeds = 1\n"
    task = write_task(folder, table, data=data, inputs=inputs, outcome=outcome, rest=rest)
    return houdini.run(task, folder / "run", report=False)


def random_formula(rng, depth):
    if depth == 0:
        leaves = ["x", "z", "x", "z", "grade", "sex", "smoker", "2", "0.5", "(-1.25)", "count(xs)"]
        leaves += ["sum(filter(item > 1, xs))", "mean(filter(item < 4, filter(item != 1, xs)))"]
        return rng.choice([*leaves, 'count(filter(item = "q r", tags))', "mean(flags)"])
    forms = ["({} + {})", "({} - {})", "({} * {})", "({} / {})", "(-{})", "(abs({})^{})", "({}^-2)"]
    forms += [f"{name}({{}})" for name in ("log", "exp", "sqrt", "abs", "sin", "cos", "hinge")]
    forms += ["logistic({})", "(if TEST then {} else {})", "((TEST) * {})", "({} - (TEST))"]
    operands = (random_formula(rng, rng.randrange(depth)) for _ in range(2))
    return rng.choice(forms).format(*operands).replace("TEST", random_test(rng, 2))


def random_test(rng, depth):
    tests = ["x > 1.0005", "z <= 2", "x < z", "grade >= 2", "sex", "smoker", "missing(x)", "1 > 2"]
    tests += ["arm in {a, c}", "arm != b", "grade in {1, 5}", 'age = "up to 40"']
    if depth == 0 or rng.random() < 0.5:
        return rng.choice(tests)
    form = rng.choice(["({}) and ({})", "({}) or ({})", "not ({})"])
    return form.format(random_test(rng, depth - 1), random_test(rng, depth - 1))
