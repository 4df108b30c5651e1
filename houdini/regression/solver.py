"""Maximising a likelihood with a ridge penalty."""

import numpy as np

from houdini.common.columns import Floats
from houdini.regression.likelihoods import Gaussian, Likelihood, LikelihoodState

_MOST_STEPS = 30
_CONVERGED = 0.5  # in twice the log-likelihood; a score test is insensitive to so little


def maximise(
    likelihood: Likelihood,
    design: Floats,
    start: Floats | None = None,
    converged: float = _CONVERGED,
    gram: Floats | None = None,
    ridge: float | None = None,
) -> tuple[Floats, LikelihoodState, Floats]:
    """The coefficients that maximise a ridge-penalised likelihood, with the state and curvature.

    `design` is `[functions, rows]`. Least squares is solved directly, from the design's `gram`
    matrix if that is at hand. Other families take Newton steps from `start`, or from zero. The
    `ridge` is by default the family's.
    """
    ridge = likelihood.ridge if ridge is None else ridge
    if not isinstance(likelihood, Gaussian):
        first = np.zeros(len(design)) if start is None else start
        return _newton(likelihood, design, first, converged, ridge)
    curvature = _with_ridge(design @ design.T if gram is None else gram, ridge)
    beta = np.linalg.solve(curvature, design @ likelihood.y).astype(float, copy=False)
    return beta, likelihood.at(beta @ design), curvature


def _newton(
    likelihood: Likelihood, design: Floats, beta: Floats, converged: float, ridge: float
) -> tuple[Floats, LikelihoodState, Floats]:
    state = likelihood.at(beta @ design)
    for _ in range(_MOST_STEPS):
        curvature = _with_ridge(likelihood.rough_curvature(design, design, state), ridge)
        gradient = design @ state.residuals - ridge * beta
        step = np.linalg.solve(curvature, gradient)
        if gradient @ step < converged:
            break
        objective = state.log_likelihood - ridge * beta @ beta / 2
        for _ in range(_MOST_STEPS):
            state = likelihood.at((proposal := beta + step) @ design)
            if state.log_likelihood - ridge * proposal @ proposal / 2 > objective:
                break
            step /= 2
        beta = proposal
    return beta, state, curvature


def _with_ridge(curvature: Floats, ridge: float) -> Floats:
    curvature.flat[:: len(curvature) + 1] += ridge + 1e-12 * curvature.trace()
    return curvature
