"""Probing a library, with modules whose share of the outcome is known."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import houdini
from houdini.common.progress import SILENT
from houdini.language.syntax.printer import show
from houdini.library.store.folder import Store
from houdini.runs.ports import ports_of
from houdini.synthesis.context import RunContext
from houdini.synthesis.training.data import encode
from houdini.synthesis.training.hyperparameters import Hyperparameters
from houdini.synthesis.transfer.adapters import adapt_modules
from houdini.synthesis.transfer.matching import match_library
from houdini.synthesis.transfer.reuse import select_modules
from houdini.tasks.data.dataset import load_dataset

ROWS = 1200  # few enough that a probe takes all their items


@pytest.fixture
def store(tmp_path):
    """Each module returns one of an item's three components."""
    houdini.register_primitive("part", "Tensor[3] -> Real", lambda: nn.Linear(3, 1), search=False)
    for name, weight in zip(("first", "second", "third"), torch.eye(3), strict=True):
        weights = {"weight": weight[None], "bias": torch.zeros(1)}
        houdini.Library(tmp_path).add_network(name, weights, "part")
    return Store(tmp_path)


def lists(outcome):
    rng = np.random.default_rng(0)
    items = [rng.normal(size=(length, 3)) for length in rng.integers(1, 6, ROWS)]
    split = np.repeat(["train", "validation", "test"], ROWS // 3)
    y = [outcome(row) for row in items] + 0.1 * rng.normal(size=ROWS)
    return pd.DataFrame({"xs": items, "y": y, "split": split})


def selection_for(frame, store, **search):
    inputs, roles = {"xs": "List[Tensor[3]]"}, {"split": "split"}
    task = houdini.make_task(frame, inputs, {"y": "Real"}, data=roles, search=search)
    dataset = load_dataset(task, 0)
    model, data = encode(dataset, ports := ports_of(dataset))
    matches = match_library(store, task, ports, SILENT)
    context = RunContext(task, 0, Hyperparameters())
    return select_modules(matches, adapt_modules(matches, model, task), model, data, context)


def weighted_sum(items):
    return items.sum(axis=0) @ [0.8, 0.6, 0]


def test_a_modules_score_is_the_share_of_variance_that_it_explains(store):
    frame = lists(weighted_sum)
    selection, validation = selection_for(frame, store), frame[frame.split == "validation"]
    sums = np.array([items.sum(axis=0) for items in validation["xs"]])
    explained = np.corrcoef(validation.y, sums.T)[0, 1:] ** 2
    assert list(selection.scores.values()) == pytest.approx(explained.tolist(), abs=0.02)
    weights = {show(p.node.term): p.weight for p in selection.components.prefixes}
    assert list(weights) == ["map(@first, xs)", "map(@second, xs)", "map(@first.tuned, xs)"]
    ratio = selection.scores["second"] / selection.scores["first"]
    assert weights["map(@second, xs)"] == pytest.approx(ratio**2)
    assert selection.tried == ["first", "second"]


def test_no_module_gets_credit_for_what_a_lists_length_explains(store):
    scores = selection_for(lists(len), store).scores
    assert max(scores.values()) < 0.02


def test_test_rows_change_no_score(store):
    frame = lists(weighted_sum)
    spoiled = frame.assign(y=frame.y.where(frame.split != "test", 1e3))
    assert selection_for(spoiled, store).scores == selection_for(frame, store).scores


def test_a_fixed_program_needs_no_probe(store):
    program = "fold(add(linear), zeros, map(@third, xs))"
    selection = selection_for(lists(weighted_sum), store, program=program)
    assert (set(selection.scores.values()), selection.tried) == ({None}, ["third"])


def test_without_a_library_nothing_is_selected():
    components = selection_for(lists(len), None).components
    assert not (components.primitives or components.prefixes or components.patterns)
