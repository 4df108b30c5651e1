"""Measures of how well predictions match what was observed: accuracy and calibration."""

from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import logit

from houdini.common.columns import Floats
from houdini.outcomes.censoring import FollowUp, concordance
from houdini.regression.likelihoods import Likelihood, Logistic

Metrics: TypeAlias = dict[str, float | None]

_NEWTON_STEPS = 25
_STEEPEST = 20


class Pairs(NamedTuple):
    """What was expected and what was observed, with weights that make up for censoring."""

    expected: Floats
    observed: Floats
    weights: Floats

    @staticmethod
    def unweighted(expected: Floats, observed: Floats) -> "Pairs":
        return Pairs(expected.ravel(), observed.ravel(), np.ones(expected.size))

    @property
    def squared_error(self) -> float | None:
        return self.mean(np.square(self.observed - self.expected))

    @property
    def observed_over_expected(self) -> float | None:
        expected = self.weights @ self.expected
        return float(self.weights @ self.observed / expected) if expected > 0 else None

    def mean(self, values: Floats) -> float | None:
        return float(self.weights @ values / self.weights.sum()) if self.weights.any() else None

    def net_benefit(self, threshold: float) -> float | None:
        """The true positives for each row, less the false ones weighted by the threshold's odds."""
        gains = self.observed - (1 - self.observed) * threshold / (1 - threshold)
        return self.mean((self.expected >= threshold) * gains)


def auc(chances: Floats, happened: Floats) -> float | None:
    """The area under the ROC curve: the concordance if the events come before all other rows."""
    return concordance(chances, FollowUp.from_the_start(1 - happened, happened))


def log_odds_slope(chances: Floats, happened: Floats) -> float | None:
    """One slope for `[rows, classes]`. An intercept for each class keeps its share out of it."""
    occurs = np.ptp(happened, axis=0) > 0
    if not occurs.any():
        return None
    log_odds = logit(chances[:, occurs].T.clip(1e-7, 1 - 1e-7))
    return calibration_slope(Logistic(happened[:, occurs].T.ravel()), log_odds)


def calibration_slope(likelihood: Likelihood, predictor: Floats) -> float | None:
    """The predictor's coefficient in a new regression: 1 if right, and less if too extreme.

    A predictor of `[blocks, rows]` gets an intercept for each block.
    """
    blocks = np.atleast_2d(predictor)
    means = blocks.mean(axis=1)
    centred = (blocks - means[:, None]).ravel()
    if not likelihood.information or np.ptp(centred) < 1e-9:
        return None
    design, beta = centred[None], np.zeros(1)
    if likelihood.needs_intercept:
        design = np.vstack([centred, np.eye(len(blocks)).repeat(blocks.shape[1], axis=1)])
        beta = np.r_[0.0, means]
    for _ in range(_NEWTON_STEPS):
        state = likelihood.at(beta @ design)
        gradient = design @ state.residuals
        step = np.linalg.lstsq(likelihood.curvature(design, design, state), gradient)[0]
        # On a log scale, a step of more than 2 in the predictor may overshoot.
        damping = max(1, (step @ design).std() / 2) if likelihood.is_logarithmic else 1
        beta += step / damping
        if gradient @ step < 1e-8:
            return float(beta[0]) if abs(beta[0]) < _STEEPEST else None
    return None
