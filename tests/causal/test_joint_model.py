"""The joint model: its sums against brute force, and its answers on known graphs."""

from itertools import permutations
from math import factorial

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import houdini
from helpers import chain
from houdini.causal.evidence.order import _log_determinants, non_descendant_weights
from houdini.causal.invariance.protocol import subsets
from simulations import designs


def mask(members):
    return sum(1 << index for index in members)


@pytest.mark.parametrize("seed", range(3))
def test_the_sum_over_graphs_matches_an_enumeration(seed):
    inputs, scores = 3, np.random.default_rng(seed).normal(size=(4, 16))
    expected = np.full(8, -np.inf)
    for order in permutations(range(inputs + 1)):
        place, total = order.index(inputs), 0.0
        for position, child in enumerate(order):
            parents = subsets(order[:position])
            if position > place:
                parents = [each for each in parents if each & {*order[place:]}]
            total += logsumexp([scores[child, mask(each)] for each in parents])
        total -= np.log(factorial(place) * factorial(inputs - place))
        expected[mask(order[:place])] = np.logaddexp(expected[mask(order[:place])], total)
    assert non_descendant_weights(scores) == pytest.approx(expected)


def test_the_determinants_match_numpys():
    rows = np.random.default_rng(0).normal(size=(4, 9))
    gram = rows @ rows.T
    expected = [np.linalg.slogdet(gram[np.ix_([*s], [*s])])[1] for s in subsets(range(4))]
    assert _log_determinants(gram[None])[:, 0] == pytest.approx(expected)


@pytest.mark.parametrize(
    "design", [designs.three_effects, designs.costs, designs.waning_hazard, designs.binary]
)
def test_causes_and_effects_are_told_apart(design):
    problem = design(np.random.default_rng(0))
    found = houdini.find_causes(problem.frame, "y", **problem.arguments)
    assert {*found.plausible} - {"unrelated"} == {"x1", "x2"}
    assert found.likely_effects == [name for name in problem.frame if "marker" in name]
    assert found.probabilities["marker"].effect > 0.9


def test_an_effect_of_an_effect_is_a_likely_effect():
    table = chain().assign(noise=lambda t: t.effect + t.noise)
    assert houdini.find_causes(table, "y", "site").likely_effects == ["effect", "noise"]


def test_the_order_of_the_columns_changes_no_probability():
    forward, backward = (
        houdini.find_causes(t, "y", "site") for t in (chain(), chain().iloc[:, ::-1])
    )
    for name, chances in forward.probabilities.items():
        assert backward.probabilities[name].cause == pytest.approx(chances.cause, abs=1e-6)


def test_a_slope_that_differs_between_and_within_sites_is_called_confounded():
    rng, site = np.random.default_rng(0), np.arange(4000) % 20
    level, own = rng.normal(size=20)[site], rng.normal(size=4000)
    y = 0.6 * own + 0.1 * level + rng.normal(size=4000)
    table = pd.DataFrame({"site": site, "habit": level + own, "y": y})
    found = houdini.find_causes(table, "y", "site", precede=["habit"])
    assert found.probabilities["habit"].confounded > 0.9
    assert (found.certified, found.plausible) == ([], ["habit"])


def test_noise_that_is_constant_within_sites_is_never_certified():
    problem = designs.ecological(np.random.default_rng(0), sites=12, within=0, correlation=0)
    found = houdini.find_causes(problem.frame, "y", **problem.arguments)
    assert "area" not in found.plausible
    assert any("constant within each environment: area" in note for note in found.notes)
