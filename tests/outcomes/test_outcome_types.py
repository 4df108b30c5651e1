"""The outcome types' losses, residuals and metrics, against references."""

import numpy as np
import pytest
import torch
from sklearn.metrics import log_loss
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.duration.survfunc import SurvfuncRight

from helpers import censored
from houdini.common.choices import imported
from houdini.common.columns import Column
from houdini.outcomes.censoring import FollowUp, concordance, kaplan_meier
from houdini.outcomes.classes import Category
from houdini.outcomes.survival import Survival, censored_classes


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("rows", [2, 17, 64, 301])
def test_concordance_matches_counting_pairs(rng, rows):
    risk, time = rng.integers(6, size=rows) * 1.0, np.r_[0, rng.integers(1, 9, size=rows - 1)] * 1.0
    event = np.r_[1.0, rng.random(rows - 1) < 0.6]
    pairs = [
        (np.sign(risk[i] - risk[j]) + 1) / 2
        for i in range(rows)
        for j in range(rows)
        if event[i] and (time[i] < time[j] or (time[i] == time[j] and not event[j]))
    ]
    assert concordance(risk, FollowUp.from_the_start(time, event)) == pytest.approx(np.mean(pairs))


def loss_of(outcome, targets, predictions):
    return imported(outcome.loss)(torch.tensor(predictions)[None], torch.tensor(targets.values))


def test_cox_loss_and_residuals_match_a_reference_with_ties(rng):
    x, time, event = rng.normal(size=(80, 1)), rng.integers(1, 15, 80) * 1.0, rng.random(80) < 0.7
    outcome = Survival(Column("t", "Survival", time), (Column("e", "Bool", event * 1.0),))
    targets, risk = outcome.fit(np.arange(80), False), 0.8 * x
    reference = PHReg(time, x, status=event, ties="breslow")
    loss = loss_of(outcome, targets, risk)
    efron = PHReg(time, x, status=event, ties="efron")
    assert loss.item() == pytest.approx(-efron.loglike(np.array([0.8])) / event.sum())
    # The score of the partial likelihood is the inputs times the martingale residuals.
    assert (x * outcome.residuals(targets, risk)).sum() == pytest.approx(
        reference.score(np.array([0.8]))[0]
    )


def test_cross_entropy_matches_a_reference(rng):
    classes, probabilities = rng.integers(3, size=30), rng.dirichlet([2, 2, 2], 30)
    outcome = Category(Column("y", "Category", classes * 1.0, ("a", "b", "c")))
    loss = loss_of(outcome, outcome.fit(np.arange(30), False), probabilities)
    assert loss.item() == pytest.approx(log_loss(classes, probabilities), rel=1e-5)


def test_kaplan_meier_matches_a_reference():
    table = censored(300)
    reference = SurvfuncRight(table.time, table.event)
    ours = kaplan_meier(
        FollowUp.from_the_start(table.time.to_numpy(), table.event.to_numpy() * 1.0)
    )
    assert ours.at(reference.surv_times) == pytest.approx(reference.surv_prob)


def test_a_censored_row_fits_every_class_that_is_still_open():
    times, events = np.array([0.5, 0.7, 0.9, 1, 2, 2.5, 4]), np.array([1.0, 0, 1, 0, 1, 0, 0])
    likelihoods, shares = censored_classes(times, events, [1, 3], np.arange(7))
    assert shares == pytest.approx([11 / 35, 8 / 35, 16 / 35])
    assert likelihoods == pytest.approx(
        np.array([[1, 0, 0], [6 / 11, 1, 1], [1, 0, 0], [0, 1, 1], [0, 1, 0], [0, 0, 1], [0, 0, 1]])
    )
