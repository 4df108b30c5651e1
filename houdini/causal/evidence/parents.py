"""The evidence for each set as the outcome's causes, in the outcome's own likelihood."""

from collections.abc import Sequence

import numpy as np

from houdini.causal.evidence.columns import design_effects, linear_columns
from houdini.causal.evidence.joint import JointEvidence
from houdini.causal.evidence.order import LOG_PRIOR_OF_SHIFTS, SHIFTS, local_scores, telling_rows
from houdini.causal.invariance.protocol import subsets
from houdini.causal.regressions import Regressions
from houdini.causal.study import Study
from houdini.common.columns import Floats
from houdini.common.progress import Progress, tracked
from houdini.regression.basis import Subset
from houdini.regression.fit import RESOLUTION, Regression
from houdini.regression.likelihoods import Gaussian

_SLOPE_VARIANCE = 0.25  # a priori, for standardised variables


def joint_evidence(
    regressions: Regressions,
    pool: Sequence[int],
    held: Subset,
    original: Study,
    seed: int,
    progress: Progress,
) -> JointEvidence:
    """Fit each subset of the pool, with the `held` variables, within environments.

    The regressions are on imputed rows that count as independent. The `original` study says how
    many of them were observed, and which belong together.
    """
    study = regressions.study
    columns = linear_columns(regressions, pool, held, seed)
    shares = np.array([original.variables[index].known.mean() for index in pool])
    # An imputed value repeats what the observed ones say, and adds the noise of its own draw.
    inflations = design_effects(columns, original) * (2 - shares) / shares
    inflation = float(np.median(inflations))
    rows = telling_rows(study.within(columns), len(study) / inflation)
    scales = dict(zip(pool, np.maximum(inflations / inflation, 1).tolist(), strict=True))
    standard = columns[:-1] / (columns[:-1].std(axis=1, keepdims=True) + 1e-12)
    first_rows = np.unique(study.environments, return_index=True)[1]
    patterns = (standard - study.within(standard))[:, first_rows]

    within, between = np.zeros(2 ** len(pool)), np.zeros((2 ** len(pool), 1 + len(pool)))
    sets = tracked(subsets(pool), "Weighing causes and effects", progress)
    for position, subset in enumerate(sets):
        fits = [fit for _, fit in regressions.fits(subset | held) if fit.likelihood.information]
        if not all(fit.has_enough_data for fit in fits):
            within[position] = -np.inf if subset else 0
            continue
        for fit in fits:
            within[position] += _within_environments(fit, inflation, scales) / len(fits)
            # The inputs' noise has this floor too. Without it an exact law would seem reversed.
            variance = fit.dispersion + 1 / rows if isinstance(fit.likelihood, Gaussian) else 1.0
            # Confounding most likely moves a slope by about its own size.
            reach = _slopes(fit, pool)[:, None] * patterns / np.sqrt(2 * variance)
            between[position] += _between_environments(fit, variance, inflation, reach) / len(fits)
    scores = local_scores(columns, study.environments, inflations, rows)
    return JointEvidence(pool, scores, within, between, has_environments=len(first_rows) > 1)


def _slopes(fit: Regression, pool: Sequence[int]) -> Floats:
    """The size of each variable's own line and curve, on the scale of the working response."""
    squares = np.zeros(len(pool))
    for term in fit.terms:
        if term[0] in ("line", "curve") and term[1][0] in pool:
            squares[pool.index(term[1][0])] += np.square(fit.coefficients[term]).sum()
    slopes: Floats = np.sqrt(squares * fit.state.weights.mean())
    return slopes


def _within_environments(fit: Regression, inflation: float, scales: dict[int, float]) -> float:
    """The log-likelihood, less a price for each coefficient."""
    rows = len(fit.groups)
    evidence = fit.state.log_likelihood
    if isinstance(fit.likelihood, Gaussian):
        evidence = -rows / 2 * np.log(-2 * evidence / rows + RESOLUTION**2)
    evidence /= inflation
    price = np.log1p(_SLOPE_VARIANCE * fit.likelihood.information / inflation) / 2
    for term in fit.terms:
        evidence -= price * len(fit.coefficients[term]) * max(scales.get(i, 1.0) for i in term[1])
    return float(evidence)


def _between_environments(
    fit: Regression, variance: float, inflation: float, patterns: Floats
) -> Floats:
    """The log density of the intercepts as random shifts, and then with each parent confounded.

    A confounded parent has another slope between environments than within them, so the intercepts
    may follow its means. `patterns` is `[variables, environments]`.
    """
    intercepts, curvature = fit.coefficients[None], fit.curvature
    count, weight = len(intercepts), float(fit.state.weights.mean())
    across = curvature[count:, :count]
    information = curvature[:count, :count] - fit.likelihood.ridge * np.eye(count)
    information -= across.T @ np.linalg.solve(curvature[count:, count:], across)
    scores = information @ intercepts + fit.design[:count] @ fit.state.residuals
    if fit.likelihood.needs_intercept:  # what all environments share is no shift
        shared = information.sum(axis=1)
        scores -= shared * scores.sum() / shared.sum()
        information -= np.outer(shared, shared) / shared.sum()
    strengths, axes = np.linalg.eigh(information)
    kept = strengths > 1e-3 * weight
    strengths, axes = strengths[kept], axes[:, kept]
    z_scores = scores @ axes / np.sqrt(strengths * variance * inflation)
    sizes = strengths / weight / inflation
    variances = 1 + np.outer(SHIFTS**2, sizes)
    plain = LOG_PRIOR_OF_SHIFTS - (z_scores**2 / variances + np.log(variances)).sum(axis=1) / 2
    loadings = np.vstack([np.zeros(count), patterns]) @ axes * np.sqrt(sizes)
    spreads = 1 + loadings**2 @ (1 / variances).T
    explained = (loadings @ (z_scores / variances).T) ** 2 / spreads
    # A moment prior (Johnson and Rossell, 2010), so that a slight difference is no confounding.
    factors = explained / 2 - 1.5 * np.log(spreads) + np.log1p(explained)
    densities: Floats = np.logaddexp.reduce(plain + factors, axis=1)
    return densities
