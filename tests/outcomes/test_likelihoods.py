"""The likelihoods' derivatives and the baseline hazards, against references."""

import numpy as np
import pytest
import torch
from lifelines import AalenJohansenFitter, KaplanMeierFitter
from statsmodels.duration.hazard_regression import PHReg

from houdini.outcomes.censoring import FollowUp, Hazard, chances, concordance
from houdini.outcomes.losses import cox_partial_likelihood
from houdini.regression.cox import Cox
from houdini.regression.likelihoods import NegativeBinomial, Poisson


def follow_up(distinct, is_delayed, rows=400):
    rng = np.random.default_rng(0)
    time = np.sort(rng.choice(np.arange(1.0, distinct + 1), rows, replace=distinct < rows))[::-1]
    entry = np.floor(time * rng.random(rows) * is_delayed) - 0.5
    return FollowUp(time, (rng.random(rows) < 0.7) * 1.0, entry)


@pytest.mark.parametrize("is_delayed", [False, True])
@pytest.mark.parametrize("distinct", [5, 300, 1000])
def test_cox_matches_a_reference_with_ties_and_delayed_entry(distinct, is_delayed):
    time, event, entry = data = follow_up(distinct, is_delayed)
    x, beta = np.random.default_rng(1).normal(size=(3, 400)), np.array([0.5, 0, -1])
    cox = Cox(*data)
    reference = PHReg(time + 1, x.T, status=event, entry=entry + 1, ties="efron")
    state = cox.at(beta @ x)
    assert state.log_likelihood == pytest.approx(reference.loglike(beta))
    np.testing.assert_allclose(cox.curvature(x, x, state), -reference.hessian(beta))
    np.testing.assert_allclose(cox.scores(x, state).sum(axis=1), reference.score(beta))
    np.testing.assert_allclose(cox.rough_curvature(x, x, state), -reference.hessian(beta), atol=25)
    order = np.random.default_rng(2).permutation(400)
    risks, targets = torch.tensor(beta @ x)[None, order, None], torch.tensor(np.c_[data][order])
    loss = cox_partial_likelihood(risks, targets).item()
    assert loss == pytest.approx(-reference.loglike(beta) / event.sum())


@pytest.mark.parametrize("is_delayed", [False, True])
def test_with_equal_risks_the_baseline_is_kaplan_meiers(is_delayed):
    data = follow_up(6, is_delayed)
    reference = KaplanMeierFitter().fit(data.times, data.events, entry=data.entries.clip(0))
    hazard = Hazard.fit(np.zeros(400), data)
    ours = [chances([hazard], np.zeros((1, 1)), -np.inf, time)[0][0] for time in range(1, 6)]
    assert ours == pytest.approx(reference.predict(list(range(1, 6))).tolist())


def test_with_equal_risks_the_incidence_is_aalen_and_johansens():
    time, event, entry = follow_up(1000, False, rows=90)
    cause = event * (1 + (np.arange(90) % 3 == 0))
    reference = AalenJohansenFitter(calculate_variance=False).fit(time, cause, 1)
    hazards = [Hazard.fit(np.zeros(90), FollowUp(time, 1.0 * (cause == c), entry)) for c in (1, 2)]
    ours = chances(hazards, np.zeros((1, 2)), -np.inf, 700)[1][0]
    assert ours == pytest.approx(reference.cumulative_density_.loc[:700].iloc[-1, 0])


def test_concordance_compares_only_rows_that_are_at_risk_together():
    time, event, entry = data = follow_up(40, True, rows=120)
    risk = np.random.default_rng(1).integers(9, size=120) * 1.0
    outlives = (time[:, None] < time) | ((time[:, None] == time) & (event == 0))
    pairs = (event == 1)[:, None] & outlives & (entry < time[:, None])
    assert concordance(risk, data) == pytest.approx(
        (np.sign(risk[:, None] - risk)[pairs].mean() + 1) / 2
    )


@pytest.mark.parametrize("family", [Poisson, NegativeBinomial])
@pytest.mark.parametrize("spread", [0, 2])
def test_a_counts_residuals_are_its_gradient_with_or_without_overdispersion(family, spread):
    rng = np.random.default_rng(0)
    likelihood = family(1.0 * rng.poisson(np.exp(spread * rng.normal(size=50)) / 3), np.ones(50))
    predictor = rng.normal(-1, 0.1, 50)
    up, down = (
        np.array([likelihood.at(predictor + step).log_likelihood for step in size * np.eye(50)])
        for size in (1e-3, -1e-3)
    )
    np.testing.assert_allclose((up - down) / 2e-3, likelihood.at(predictor).residuals, atol=1e-4)


def test_cox_scores_are_each_rows_influence():
    rng = np.random.default_rng(1)
    time, event = np.sort(rng.exponential(size=50))[::-1], (rng.random(50) < 0.7) * 1.0
    x, cox = rng.normal(size=(1, 50)), Cox(*FollowUp.from_the_start(time, event))

    def weighted_score(weights):
        at_risk = (time[:, None] <= time) * weights * np.exp(0.4 * x[0])
        return (weights * event) @ (x[0] - at_risk @ x[0] / at_risk.sum(axis=1))

    slopes = [
        (weighted_score(1 + step) - weighted_score(1 - step)) / 2e-6 for step in 1e-6 * np.eye(50)
    ]
    np.testing.assert_allclose(cox.scores(x, cox.at(0.4 * x[0]))[0], slopes, atol=1e-6)
