"""The Cox likelihood's derivatives, against references."""

import numpy as np
import pytest
from statsmodels.duration.hazard_regression import PHReg

from houdini.outcomes.likelihoods import Cox


def test_cox_curvature_and_scores_match_a_reference():
    rng = np.random.default_rng(0)
    time = np.sort(rng.integers(1, 300, 400))[::-1] * 1.0
    event, x, beta = (
        (rng.random(400) < 0.7) * 1.0,
        rng.normal(size=(3, 400)),
        np.array([0.5, 0, -1]),
    )
    cox, reference = Cox(time, event), PHReg(time, x.T, status=event, ties="breslow")
    state = cox.at(beta @ x)
    assert state.log_likelihood == pytest.approx(reference.loglike(beta))
    np.testing.assert_allclose(cox.curvature(x, x, state), -reference.hessian(beta))
    np.testing.assert_allclose(cox.scores(x, state).sum(axis=1), reference.score(beta))
    np.testing.assert_allclose(cox.rough_curvature(x, x, state), -reference.hessian(beta), atol=4)


def test_cox_scores_are_each_rows_influence():
    rng = np.random.default_rng(1)
    time, event = np.sort(rng.exponential(size=50))[::-1], (rng.random(50) < 0.7) * 1.0
    x, cox = rng.normal(size=(1, 50)), Cox(time, event)

    def weighted_score(weights):
        at_risk = (time[:, None] <= time) * weights * np.exp(0.4 * x[0])
        return (weights * event) @ (x[0] - at_risk @ x[0] / at_risk.sum(axis=1))

    slopes = [
        (weighted_score(1 + step) - weighted_score(1 - step)) / 2e-6 for step in 1e-6 * np.eye(50)
    ]
    np.testing.assert_allclose(cox.scores(x, cox.at(0.4 * x[0]))[0], slopes, atol=1e-6)
