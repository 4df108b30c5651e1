"""The search for shortcuts, on simulated features with a known cause and a known mark."""

import numpy as np
import pytest
from scipy.stats import binom

from houdini.causal.shortcuts.directions import Ridge
from houdini.causal.shortcuts.erasure import erased_directions, main_directions
from houdini.causal.shortcuts.readings import Readings
from houdini.causal.shortcuts.search import find_shortcuts
from houdini.causal.study import Study
from houdini.common.columns import Column
from houdini.outcomes.registry import OUTCOME_TYPES

ROWS, WIDTH = 4000, 12


def simulate(seed, agreement=(0.7, 0.95), kind="Bool", moves_cause=0.0):
    """Training rows, validation rows, a last layer, and the validation rows' causes and marks."""
    rng, site = np.random.default_rng(seed), np.arange(2 * ROWS) % 2
    cause = rng.normal(moves_cause * site, 1 + moves_cause * site)
    y, shares = cause + rng.logistic(0, 0.4, len(site)), np.array(agreement)[site]
    if kind == "Bool":
        y = 1.0 * (y > 0)
        mark = np.where(rng.random(len(site)) < shares, y, 1 - y)
    else:
        mark = shares**3 * y + rng.normal(0, 0.5, len(site))
    sources = np.c_[cause, 3 * mark, rng.normal(0, 0.3, (len(site), WIDTH - 2))]
    mixing = np.linalg.qr(rng.normal(size=(WIDTH, WIDTH)))[0]
    outcome = OUTCOME_TYPES[kind](Column("y", kind, y, ("0", "1") if kind == "Bool" else ()))
    study = Study((), outcome, site, ("a", "b"), np.arange(len(site)))
    halves = np.arange(len(site)).reshape(2, -1)
    train, validation = (Readings(study.take(rows), sources[rows] @ mixing) for rows in halves)
    return train, validation, mixing.T[:, :3], cause[ROWS:], mark[ROWS:]


def search(train, validation, learnt):
    used = main_directions(learnt, train, has_spares=False)
    return [found.direction for found in find_shortcuts(train, validation, learnt, used, 0.05)]


@pytest.mark.parametrize("kind", ["Bool", "Real"])
@pytest.mark.parametrize("seed", range(3))
def test_the_mark_is_found_and_erasing_it_leaves_the_cause(kind, seed):
    train, validation, learnt, cause, mark = simulate(seed, kind=kind)
    found = search(train, validation, learnt)
    assert found[0].is_binary == (kind == "Bool")
    assert abs(np.corrcoef(found[0].scores(validation.features), mark)[0, 1]) > 0.95
    (plain,) = main_directions(learnt, train, has_spares=False)
    (clean,) = erased_directions(found, learnt, train, validation)
    assert np.corrcoef(plain.scores(validation.features), cause)[0, 1] < 0.96
    assert np.corrcoef(clean.scores(validation.features), cause)[0, 1] > 0.96


@pytest.mark.parametrize(("kind", "moves_cause"), [("Bool", 0), ("Bool", 0.7), ("Real", 0.7)])
@pytest.mark.verify
def test_without_a_shortcut_one_is_found_no_more_often_than_alpha_allows(kind, moves_cause):
    runs = 12
    agreement = (0.5, 0.5) if kind == "Bool" else (0, 0)
    problems = (simulate(seed, agreement, kind, moves_cause) for seed in range(runs))
    assert sum(bool(search(*problem[:3])) for problem in problems) <= binom.ppf(0.99, runs, 0.05)


def test_a_shortcut_that_only_the_training_rows_show_is_not_reported():
    train, _, learnt, *_ = simulate(0)
    assert search(train, simulate(0, agreement=(0.8, 0.8))[1], learnt) == []


def test_held_out_scores_are_those_of_fits_without_the_row():
    rng = np.random.default_rng(0)
    features, no_basis = rng.normal(size=(30, 5)), np.zeros((30, 1))
    values = features @ rng.normal(size=5) + rng.normal(0, 0.01, 30)
    others = [np.arange(30) != row for row in range(30)]
    expected = [(features[~o] @ np.linalg.lstsq(features[o], values[o])[0])[0] for o in others]
    assert Ridge(features, no_basis).fit(values)[1] == pytest.approx(expected, abs=2e-3)


def test_features_that_give_away_a_site_are_flagged_only_if_the_outcome_differs_by_site():
    for moves_cause, expected in ((0.7, True), (0, False)):
        train = simulate(0, (0.5, 0.5), moves_cause=moves_cause)[0]
        tagged = Readings(train.study, np.c_[train.features, train.study.environments])
        assert tagged.reveals_outcome_by_site(0.05) == expected
        assert not train.reveals_outcome_by_site(0.05)
