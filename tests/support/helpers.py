"""Small tasks, scopes and inputs that several test files share."""

import io
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from unittest import mock

import networkx as nx
import numpy as np
import pandas as pd
import torch

from houdini import Run
from houdini.cli import main
from houdini.common.progress import Progress
from houdini.language import types
from houdini.language.scope import Scope
from houdini.language.syntax.parser import parse_type
from houdini.library.image_bank import ImageBank
from houdini.library.values import Layout, Ragged, Rows
from houdini.synthesis.search.space import SearchSpace
from houdini.synthesis.training.data import encode
from houdini.tasks.data.cohort import read_cohort
from houdini.tasks.data.dataset import load_dataset
from houdini.tasks.inputs.graphs import adjacency
from houdini.tasks.spec.task import load_task

_WRITE_REPORT = Run.write_report  # before a fixture replaces it
PICTURES = 200
QUICK = "[search]\nprograms = 6\nkeep = 3\n[training]\nrefit = false\nsteps = 90\nseeds = 2\n"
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


def training_data_of(folder, table, **parts):
    return encode(dataset_of(folder, table, **parts))[1]


def command(*arguments, cwd="."):
    """Run the command in this process, and return what `subprocess.run` would."""
    line, status = ["houdini", *map(str, arguments)], 0
    with (
        chdir(cwd),
        mock.patch.object(Run, "write_report", _WRITE_REPORT),
        mock.patch.object(sys, "argv", line),
        redirect_stdout(io.StringIO()) as out,
        redirect_stderr(io.StringIO()) as errors,
    ):
        try:
            main()
        except SystemExit as stop:
            status = stop.code
    return subprocess.CompletedProcess(line, status, out.getvalue(), errors.getvalue())


def process(*arguments, **options):
    """Run the command in a new process, where imports, signals or the installation matter."""
    line = [sys.executable, "-m", "houdini", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, encoding="utf-8", check=False, **options)


def layout_of(scope):
    """Its albums hold a few random images, which `random_inputs` draws from."""
    generator, image_banks = torch.Generator().manual_seed(0), {}
    for item in (types.item_of(scope.inputs[name]) for name in scope.structured):
        if types.is_a(item, "Image"):
            image_banks[item] = ImageBank(item.args)
            image_banks[item].add(
                torch.randint(256, (PICTURES, *item.args), generator=generator).byte().numpy()
            )
    widths = {v: types.HIDDEN_WIDTH if v in scope.structured else 2 for v in scope.variables}
    return Layout(widths, image_banks)


def collections(values, graphs=None):
    """From one tensor for each row."""
    neighbours = graphs and [around for graph in graphs for around in adjacency(graph)]
    return Ragged(torch.cat(values), torch.tensor([len(own) for own in values]), neighbours)


def random_rows(scope, rows, seed=0):
    generator, layout = torch.Generator().manual_seed(seed), layout_of(scope)

    def draw(count, type_):
        if types.is_a(type_, "Image"):
            return 1.0 + torch.randint(PICTURES, (count, 1), generator=generator)
        return torch.randn(count, layout.width(type_), generator=generator)

    def value(type_):
        if not types.has_items(type_):
            return draw(rows, type_)[None]
        lengths = torch.randint(2, 6, (rows,), generator=generator).tolist()
        values = [draw(length, type_.args[1]) for length in lengths]
        if type_.args[0] == types.LIST:
            return collections(values)
        graphs = [nx.gnp_random_graph(n, 0.6, seed=seed + row) for row, n in enumerate(lengths)]
        return collections(values, graphs)

    structured = {name: value(scope.inputs[name]) for name in sorted(scope.structured)}
    return Rows(draw(rows, types.VARIABLES)[None], structured)


def random_inputs(scope, rows, seed=0):
    return random_rows(scope, rows, seed).take(torch.arange(rows))


def censored(rows, seed=0):
    rng = np.random.default_rng(seed)
    treated = rng.integers(2, size=rows)
    true, end = (1 + treated) * np.exp(rng.logistic(0.4, 1, rows)), rng.uniform(0, 5, rows)
    time = np.minimum(true, end).round(2)
    return pd.DataFrame({"treated": treated, "time": time, "event": 1 * (true <= end)})


def space_of(task, input_sets=(), **options):
    scope = task.scope
    return SearchSpace(
        task.spec.search, task.path, scope, task.sketch(scope), input_sets, **options
    )


def chain(rows=1500, seed=1, shift=1.0):
    """moved → y ← unmoved, and y → effect. The sites shift moved and effect."""
    rng = np.random.default_rng(seed)
    site = np.arange(rows) % 3
    moved, unmoved = rng.normal(size=rows) + shift * (site == 1), rng.normal(size=rows)
    y = moved + 0.7 * unmoved + 0.5 * rng.normal(size=rows)
    effect = y + 0.3 * rng.normal(size=rows) + (site == 2)
    columns = {"moved": moved, "unmoved": unmoved, "effect": effect, "noise": rng.normal(size=rows)}
    return pd.DataFrame({"site": np.array(list("abc"))[site], **columns, "y": y})


class Notes(Progress):
    def __init__(self):
        self.notes = []

    def note(self, text):
        self.notes.append(text)


def values_of(task):
    cohort = read_cohort(task)
    columns = [
        *cohort.variables.values(),
        cohort.outcome.column,
        *filter(None, [cohort.environment]),
    ]
    return [(c.kind, c.levels, c.values.round(9).astype(str).tolist()) for c in columns]


def network_rank(run):
    """The rank of the best program that predicts with stored weights."""
    return next(program.rank for program in run.result.programs if not program.formula)
