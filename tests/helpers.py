"""Small tasks, scopes and inputs that several test files share."""

import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import torch

from houdini.language import types
from houdini.language.parser import parse_type
from houdini.language.scope import Scope
from houdini.library.values import Inputs, Items, Layout
from houdini.synthesis.problem import prepare
from houdini.tasks.dataset import load_dataset
from houdini.tasks.task import load_task

QUICK = "[search]\nprograms = 6\nkeep = 3\n[training]\nsteps = 90\nseeds = 2\n"
INPUTS = 'dose = "Real"\narm = "Category"\nsmoker = "Bool"\nnoise = "Real"'


def scope(outcome="Real", columns=(), visible=None, **inputs):
    parsed = {name: parse_type(text) for name, text in inputs.items()}
    return Scope(parse_type(outcome), tuple(columns), parsed, visible or {})


def trial(rows=400, seed=0):
    """y depends on dose and arm alone, and the sites differ in dose."""
    rng = np.random.default_rng(seed)
    site = rng.integers(3, size=rows)
    dose, arm = 50 + 10 * (rng.normal(size=rows) + site), rng.choice(["a", "b", "c"], rows)
    return pd.DataFrame(
        {
            "site": np.array(["north", "south", "west"])[site],
            "dose": dose.round(2),
            "arm": arm,
            "smoker": rng.integers(2, size=rows),
            "noise": rng.normal(size=rows).round(3),
            "y": (0.2 * dose + 4 * (arm == "b") + rng.normal(0, 0.5, rows)).round(3),
        }
    )


def write_task(
    folder, table, data='environment = "site"', inputs=INPUTS, outcome='y = "Real"', rest=QUICK
):
    folder.mkdir(parents=True, exist_ok=True)
    if isinstance(table, pd.DataFrame):
        table = table.to_csv(index=False)
    (folder / "data.csv").write_bytes(table if isinstance(table, bytes) else table.encode())
    text = f'[data]\ntable = "data.csv"\n{data}\n[inputs]\n{inputs}\n[outcome]\n{outcome}\n{rest}'
    (folder / "task.toml").write_text(text, encoding="utf-8")
    return folder / "task.toml"


def dataset_of(folder, table, **parts):
    return load_dataset(load_task(write_task(folder, table, **parts)), 0)


def problem_of(folder, table, **parts):
    return prepare(dataset_of(folder, table, **parts))[1]


def command(*arguments, **options):
    line = [sys.executable, "-m", "houdini", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, encoding="utf-8", check=False, **options)


def layout_of(scope):
    return Layout({v: types.HIDDEN_WIDTH if v in scope.opaque else 2 for v in scope.variables})


def random_inputs(scope, rows, seed=0):
    generator, layout = torch.Generator().manual_seed(seed), layout_of(scope)

    def draw(count, type_):
        return torch.randn(count, layout.width(type_), generator=generator)

    def value(type_):
        if not types.is_list_or_graph(type_):
            return draw(rows, type_)[None]
        lengths = torch.randint(2, 6, (rows,), generator=generator).tolist()
        values = [draw(length, type_.args[1]) for length in lengths]
        if type_.args[0] == types.LIST:
            return Items.of_lists(values)
        graphs = [nx.gnp_random_graph(n, 0.6, seed=seed + row) for row, n in enumerate(lengths)]
        return Items.of_graphs(graphs, values)

    opaque = {name: value(scope.inputs[name]) for name in sorted(scope.opaque)}
    return Inputs(draw(rows, types.VARIABLES)[None], opaque)
