"""Measures of how well predictions match what was observed: accuracy and calibration."""

from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import logit

from houdini.common.columns import Floats
from houdini.regression.likelihoods import Likelihood, Logistic

Metrics: TypeAlias = dict[str, float | None]

_NEWTON_STEPS = 25
_CONVERGED = 1e-6  # nats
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
    """The area under the ROC curve: how often an event has the higher chance, with ties as half."""
    events, others = np.sort(chances[happened == 1]), np.sort(chances[happened != 1])
    if not len(events) or not len(others):
        return None
    lower = others.searchsorted(events, "left").sum() + others.searchsorted(events, "right").sum()
    return float(lower / 2 / len(events) / len(others))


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
    intercepts = means[:, None] if likelihood.needs_intercept else np.zeros((1, 1))
    centred = centred.reshape(blocks.shape)
    # Most predictors are nearly calibrated, but from a wild one Newton's steps are slow.
    starts = {s: likelihood.at((s * centred + intercepts).ravel()) for s in (0.0, 1.0)}
    slope, state = max(starts.items(), key=lambda start: start[1].log_likelihood)
    for _ in range(_NEWTON_STEPS):
        residuals, line, shifts = state.residuals.reshape(blocks.shape), centred, 0 * intercepts
        if likelihood.needs_intercept:
            # Each intercept has rows of its own, so Newton's step needs no matrix.
            weights = state.weights.reshape(blocks.shape)
            totals = weights.sum(axis=1, keepdims=True) + 1e-300
            line = centred - (weights * centred).sum(axis=1, keepdims=True) / totals
            shifts = residuals.sum(axis=1, keepdims=True) / totals
        flat = line.reshape(1, -1)
        step = float(
            flat[0] @ state.residuals / (likelihood.curvature(flat, flat, state) + 1e-300)[0, 0]
        )
        change = step * line + shifts
        # On a log scale, a step of more than 2 in the predictor may overshoot.
        damping = max(1.0, float(change.std()) / 2) if likelihood.is_logarithmic else 1.0
        slope += step / damping
        intercepts = intercepts + (change[:, :1] - step * centred[:, :1]) / damping
        if change.ravel() @ state.residuals < _CONVERGED:
            return slope if abs(slope) < _STEEPEST else None
        state = likelihood.at((slope * centred + intercepts).ravel())
    return None
