"""Sandwich variances of a fit's `own` coefficients, with degrees of freedom for small samples."""

import numpy as np
from scipy.special import stdtrit

from houdini.common.columns import Floats, Indices
from houdini.regression.likelihoods import Likelihood, LikelihoodState

_LITTLE_LEVERAGE = 0.002


def by_row(
    design: Floats, state: LikelihoodState, covariance: Floats, own: slice, dof: int
) -> tuple[Floats, Floats]:
    """HC3's variances, with fewer degrees of freedom the fewer rows they rest on.

    A few rows that happen to agree would give a tiny variance, so the model's own is the least.
    """
    influences = covariance @ design
    leverages = state.weights * (design * influences).sum(axis=0)
    squares = np.square(influences[own] * state.residuals / (1 - leverages).clip(min=0.1))
    variances = squares.sum(axis=1)
    dofs = np.minimum(2 * variances**2 / (len(leverages) * squares.var(axis=1) + 1e-300), dof)
    plain = covariance.diagonal()[own] * (state.residuals**2 / state.weights).sum() / dof
    is_wider = variances * stdtrit(dofs, 0.975) ** 2 > plain * stdtrit(dof, 0.975) ** 2
    return np.where(is_wider, variances, plain), np.where(is_wider, dofs, dof)


def by_cluster(
    likelihood: Likelihood,
    design: Floats,
    state: LikelihoodState,
    groups: Indices,
    information: Floats,
    own: slice,
) -> tuple[Floats, Floats]:
    """Bell and McCaffrey's (2002) CR2 variances, with Satterthwaite's degrees of freedom."""
    whitener = np.linalg.inv(np.linalg.cholesky(information))
    scores = np.array(
        [np.bincount(groups, s) for s in whitener @ likelihood.scores(design, state)]
    ).T
    if not likelihood.needs_intercept:
        design = design - np.average(design, axis=1, weights=state.weights)[:, None]
    rows = whitener @ design * np.sqrt(state.weights)
    # A cluster with little leverage needs no correction, and few clusters can have much.
    large = np.flatnonzero(np.bincount(groups, np.square(rows).sum(axis=0)) > _LITTLE_LEVERAGE)
    corrections = np.empty((len(large), len(design), len(design)))
    for correction, group in zip(corrections, large, strict=True):
        part = rows[:, groups == group]
        leverages, axes = np.linalg.eigh(part @ part.T)
        free = 1 - leverages
        correction[:] = axes / np.sqrt(np.where(free > _LITTLE_LEVERAGE, free, np.inf)) @ axes.T
    variances, dofs = [], []
    for contrast in whitener.T[own]:
        corrected = np.tile(contrast, (len(scores), 1))
        corrected[large] = corrections @ contrast
        variances.append(np.square(np.vecdot(corrected, scores)).sum())
        weights = np.vecdot(corrected[groups], rows.T)
        sizes = np.bincount(groups, weights**2)
        overlaps = np.array([np.bincount(groups, weights * row) for row in rows])
        shared = np.square(overlaps).sum(axis=0)
        spread = sizes @ sizes - 2 * sizes @ shared + np.square(overlaps @ overlaps.T).sum()
        dofs.append((sizes - shared).sum() ** 2 / (spread + 1e-300))
    return np.array(variances), np.maximum(dofs, 1)
