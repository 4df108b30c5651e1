"""Programs over bags ignore the items' order, and pooling ignores repeats too."""

import numpy as np
import pandas as pd
import pytest
import torch

import houdini
from helpers import layout_of, scope
from houdini.language.checker import check
from houdini.language.syntax.parser import parse
from houdini.library.compiler import Population
from houdini.library.values import Batch, Items


@pytest.mark.parametrize(
    "program",
    [
        *("first(xs)", "last(xs)", "slope(xs, xs)", "count(pairs(xs))", "count(zip(xs, xs))"),
        *("fold(acc + item, 0, xs)", "fold(mlp, zeros, xs)", "pool(xs)"),
        "mean_pool(mlp, conv(pool, xs))",
    ],
)
def test_a_program_that_needs_an_order_is_refused(program):
    with pytest.raises(houdini.HoudiniError, match=r"[Bb]ag"):
        check(program, scope(xs="Bag[Real]"))


@pytest.mark.parametrize(
    "program", ["mean_pool(mlp, xs)", "max_pool(mlp, xs)", "mean_pool(mlp, filter(soft(mlp), xs))"]
)
def test_pooling_ignores_order_repeats_and_padding(program):
    own = scope(xs="Bag[Tensor[3]]")
    population = Population([check(program, own)], [0], layout_of(own))
    items = torch.randn(5, 3, generator=torch.Generator().manual_seed(0))

    def value(values, padding=0):
        weights = torch.cat([torch.ones(len(values)), torch.zeros(padding)])
        values = torch.cat([values, torch.full((padding, 3), 9.0)])
        bag = Items(values[None, None], weights[None, None])
        return population(Batch(torch.zeros(1, 1, 32), {"xs": bag})).item()

    assert value(items.flip(0).repeat(3, 1), padding=4) == pytest.approx(value(items), abs=1e-6)
    assert value(items[:2]) != pytest.approx(value(items), abs=1e-6)


def test_a_kinds_variable_is_printed_as_it_is_read():
    text = "2 * share(tiles = kind 3) + share(tiles = kind a of kinds a and b) * any(t = kind 1)"
    assert str(parse(text)) == text


def test_a_bag_of_numbers_gets_a_formula_that_repeats_do_not_move(tmp_path):
    rng = np.random.default_rng(0)
    bags = [rng.normal(size=rng.integers(3, 9)).round(2) for _ in range(400)]
    frame = pd.DataFrame({"xs": bags, "y": rng.normal([2 * max(xs) for xs in bags], 0.1)})
    task = houdini.make_task(frame, {"xs": "Bag[Real]"}, {"y": "Real"}, training={"steps": 20})
    run = houdini.run(task, tmp_path)
    assert run.program().formula == "2 * max(xs)"
    programs = [candidate.program for candidate in run.result.search.candidates]
    assert not [p for p in programs if any(f"{name}(" in p for name in ("sum", "count", "fold"))]
