from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import sqrtm
from sklearn.tree import DecisionTreeRegressor

from houdini.synthesis.evaluation import comparators
from houdini.synthesis.evaluation.fid import fid, fid_between_environments
from houdini.synthesis.evaluation.ranking import Kind, Score, on_frontier, rank, survivors


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_fid_in_one_dimension_is_the_squared_gap_in_mean_and_in_deviation(rng):
    sample = rng.normal(size=(50, 1))
    sample = (sample - sample.mean()) / sample.std(ddof=1)
    assert fid(sample, 3 * sample + 5) == pytest.approx(5**2 + 2**2)
    assert fid(sample, sample) == pytest.approx(0, abs=1e-12)


def test_fid_matches_the_formula_when_covariances_do_not_commute(rng):
    a, b = (rng.normal(size=(n, 3)) @ rng.normal(size=(3, 3)) + n for n in (40, 45))
    ca, cb = np.cov(a.T), np.cov(b.T)
    formula = np.sum((a.mean(0) - b.mean(0)) ** 2) + np.trace(ca + cb - 2 * sqrtm(ca @ cb).real)
    assert fid(a, b) == pytest.approx(formula)


def test_a_programs_fid_is_that_of_its_worst_environment(rng):
    codes = np.repeat([-1, 0, 1, 2], [30, 30, 30, 2])
    residuals = rng.normal(size=(92, 2)) + (codes == 1)[:, None]
    worst = fid(residuals[codes == 1], residuals[codes != 1])
    assert fid_between_environments(residuals, codes) == pytest.approx(worst)
    assert fid_between_environments(residuals, 0 * codes) is None


def score(loss, fid=0.0, size=1, price=0.0, **others):
    return Score(loss, fid, size, 0, 100 * loss, price, **others)


def random_score(rng):
    others = {"tier": rng.integers(2), "kind": Kind(rng.integers(4)), "handicap": rng.uniform(0, 8)}
    return score(rng.uniform(1, 1.3), price=rng.uniform(0, 4), **others)


def test_the_order_is_by_tier_and_then_by_cost():
    assert rank([score(2), score(1, size=9)]) == [1, 0]
    assert rank([score(1, price=3), score(1.02)]) == [1, 0]
    assert rank([score(1, handicap=3), score(1.02), score(0.1, tier=1)]) == [1, 0, 2]


@pytest.mark.parametrize("seed", range(50))
def test_another_program_never_reorders_the_rest(seed):
    rng = np.random.default_rng(seed)
    field = [random_score(rng) for _ in range(8)]
    assert [index for index in rank(field) if index != 7] == rank(field[:7])


@pytest.mark.parametrize("seed", range(50))
def test_the_top_program_is_never_clearly_worse_and_never_halved(seed):
    rng = np.random.default_rng(seed)
    field = [random_score(rng) for _ in range(12)]
    top = field[rank(field)[0]]
    assert all(top.nats <= other.nats + 12 for other in field if other.tier == top.tier)
    assert all(rank(field)[0] in survivors(field, count) for count in range(1, 12))


def test_the_best_for_each_role_is_kept_whatever_its_tier():
    causal = score(2, roles=frozenset(["causes", "stable"]))
    stable = score(1, tier=1, roles=frozenset(["stable"]))
    field = [score(0.5, tier=3), replace(causal, price=5), causal, stable]
    assert survivors(field, 3) == [2, 3, 0]


def test_halving_keeps_the_most_accurate_beside_the_best_ranked():
    field = [score(1, price=20), *(score(1.1, price=price) for price in (2, 3, 4))]
    assert survivors(field, 2) == [1, 0]


def test_the_frontier_holds_what_nothing_beats_on_every_count():
    field = [score(1, 5, 9), score(2, 5, 2), score(2, 5, 3), score(3, 1, 9)]
    assert on_frontier(field) == [True, True, False, True]


def test_the_best_of_each_kind_is_kept():
    field = [
        score(1.00, kind=Kind.NETWORK, handicap=8),
        score(1.02, kind=Kind.FORMULA, handicap=1),
        score(1.02, kind=Kind.FORMULA),
        score(1.01, kind=Kind.NETWORK, handicap=8),
        score(3.00, kind=Kind.REGRESSION),
    ]
    assert rank(field) == [2, 1, 0, 3, 4]
    assert survivors(field, 3) == [2, 0, 4]


@pytest.mark.parametrize("seed", range(5))
def test_a_tree_is_scikit_learns_where_binning_loses_nothing(seed):
    rng = np.random.default_rng(seed)
    features = rng.integers([2, 5, 12, 1], size=(300, 4)).astype(float)
    targets = features[:, 0] * np.sin(features[:, 2]) + rng.normal(size=300)
    rows, weights = rng.permutation(300)[:200], rng.uniform(0.2, 1, 200)
    ours = comparators._tree(features[rows], targets[rows], weights, seed=0)
    theirs = DecisionTreeRegressor(max_depth=3, min_samples_leaf=10)
    theirs.fit(features[rows], targets[rows], weights)
    assert ours.predict(features[rows]) == pytest.approx(theirs.predict(features[rows]))
