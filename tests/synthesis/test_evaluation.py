from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import sqrtm
from sklearn.tree import DecisionTreeRegressor

from houdini.synthesis.evaluation import comparators
from houdini.synthesis.evaluation.fid import fid, fid_between_environments
from houdini.synthesis.evaluation.ranking import Estimate, Kind, Score, on_frontier, rank, survivors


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


def score(loss, fid, size, noise=0.0):
    return Score(Estimate(loss, [loss - noise, loss + noise]), Estimate(fid), size)


def test_ordering_is_loss_then_fid_within_noise_then_size():
    assert rank([score(2, 0, 1), score(1, 9, 9)]) == [1, 0]
    assert rank([score(1, 9, 9), score(1.1, 5, 9, noise=0.1)]) == [1, 0]
    assert rank([score(1, 5, 9), score(1.1, 5, 2, noise=0.1)]) == [1, 0]


def test_no_program_ranks_above_one_that_is_more_accurate_and_smaller():
    assert rank([score(1.1, 5, 9, noise=0.1), score(1, 9, 1)]) == [1, 0]


def test_the_best_for_each_role_is_kept_whatever_its_tier():
    causal = replace(score(2, 0, 1), roles=frozenset(["causes", "stable"]))
    stable = replace(score(1, 0, 1), tier=1, roles=frozenset(["stable"]))
    field = [replace(score(0.5, 0, 1), tier=3), replace(causal, size=5), causal, stable]
    assert survivors(field, 2) == [2, 3]


def test_halving_keeps_the_most_accurate_beside_the_best_ranked():
    field = [score(1, 5, 9), *(score(1.1, 5, size, noise=0.1) for size in (2, 3, 4))]
    assert survivors(field, 2) == [1, 0]


def test_the_frontier_holds_what_nothing_beats_on_every_count():
    field = [score(1, 5, 9), score(2, 5, 2), score(2, 5, 3), score(3, 1, 9)]
    assert on_frontier(field) == [True, True, False, True]


def test_a_formula_that_the_training_rows_reject_does_not_win_by_a_noisier_loss():
    def scored(loss, noise, kind, length=0.0):
        return Score(
            Estimate(loss, [loss - noise, loss + noise]), Estimate(0.0), 5, 0, 0, kind, length
        )

    network, regression = scored(1, 0, Kind.NETWORK), scored(1.01, 0.01, Kind.REGRESSION)
    constant = scored(1.1, 0.08, Kind.FORMULA, 100)
    assert rank([network, regression, constant, scored(1.1, 0.01, Kind.FORMULA, 90)])[0] == 1
    assert rank([network, regression, constant, scored(1.1, 0.01, Kind.FORMULA, 98)])[0] == 2
    assert rank([network, regression, constant, scored(2, 0.01, Kind.FORMULA, 90)])[0] == 2


def test_the_readable_program_wins_a_tie_and_the_best_of_each_kind_is_kept():
    def scored(loss, kind, length=0.0):
        draws = [loss - 0.01 * kind, loss + 0.01 * kind]
        return Score(Estimate(loss, draws), Estimate(0.0), 5, 0, 0, kind, length)

    field = [
        scored(1.00, Kind.NETWORK),
        scored(1.02, Kind.FORMULA, 60),
        scored(1.02, Kind.FORMULA, 50),
        scored(1.01, Kind.NETWORK),
        scored(3.00, Kind.REGRESSION),
    ]
    assert rank(field) == [2, 1, 0, 3, 4]
    assert survivors(field, 3) == [2, 0, 4]
    assert rank([field[0], scored(1.2, Kind.FORMULA)]) == [0, 1]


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
