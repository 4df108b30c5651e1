"""The evidence for each set as the outcome's causes, in the outcome's own likelihood."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri
from scipy.stats import rankdata

from houdini.causal.evidence.joint import JointEvidence
from houdini.causal.evidence.order import LOG_PRIOR_OF_SHIFTS, SHIFTS, local_scores
from houdini.causal.invariance.protocol import subsets
from houdini.causal.regressions import Regressions
from houdini.causal.rules import TERM_LEVEL
from houdini.causal.study import Study
from houdini.common.columns import Floats, Indices
from houdini.common.progress import Progress, tracked
from houdini.regression.basis import Subset
from houdini.regression.fit import RESOLUTION, Regression
from houdini.regression.likelihoods import Gaussian

SLOPE = 0.1


def joint_evidence(
    regressions: Regressions, pool: Sequence[int], held: Subset, original: Study, progress: Progress
) -> JointEvidence:
    """Fit each subset of the pool, with the `held` variables, within environments.

    The regressions are on imputed rows that count as independent. The `original` study says how
    many of them were observed, and which belong together.
    """
    study = regressions.study
    columns = _linear_columns(regressions, pool, held)
    shares = np.array([original.variables[index].known.mean() for index in pool])
    # An imputed value repeats what the observed ones say, and adds the noise of its own draw.
    inflations = _design_effects(study.within(columns), original.groups) * (2 - shares) / shares
    inflation = float(np.median(inflations))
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
            between[position] += _between_environments(fit, inflation, patterns) / len(fits)
    return JointEvidence(
        pool, local_scores(columns, study.environments, inflations), within, between
    )


def _variance(fit: Regression) -> float:
    return fit.dispersion + RESOLUTION**2 if isinstance(fit.likelihood, Gaussian) else 1.0


def _within_environments(fit: Regression, inflation: float, scales: dict[int, float]) -> float:
    """The log-likelihood, less a price for each coefficient. A term that does not pay is dropped."""
    rows, variance = len(fit.groups), _variance(fit)
    evidence = fit.state.log_likelihood
    if isinstance(fit.likelihood, Gaussian):
        evidence = -rows / 2 * np.log(-2 * evidence / rows + RESOLUTION**2)
    evidence /= inflation
    price = np.log1p(SLOPE * fit.likelihood.information / inflation) / 2
    is_curved = any(kind != "line" for kind, _ in fit.terms)
    covariance = variance * np.linalg.inv(fit.curvature) if is_curved else fit.curvature
    end = len(fit.coefficients[None])
    for term in fit.terms:
        beta = fit.coefficients[term]
        own, end = slice(end, end + len(beta)), end + len(beta)
        cost = price * len(beta) * max(scales.get(index, 1.0) for index in term[1])
        if term[0] != "line":
            cost = min(cost, beta @ np.linalg.solve(covariance[own, own], beta) / 2 / inflation)
        evidence -= cost
    return float(evidence)


def _between_environments(fit: Regression, inflation: float, patterns: Floats) -> Floats:
    """The log density of the fit's intercepts as random shifts, and then with each parent confounded.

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
    z_scores = scores @ axes / np.sqrt(strengths * _variance(fit) * inflation)
    sizes = strengths / weight / inflation
    variances = 1 + np.outer(SHIFTS**2, sizes)
    plain = LOG_PRIOR_OF_SHIFTS - (z_scores**2 / variances + np.log(variances)).sum(axis=1) / 2
    loadings = np.vstack([np.zeros(count), patterns]) @ axes * np.sqrt(sizes)
    spreads = 1 + loadings**2 @ (1 / variances).T
    explained = (loadings @ (z_scores / variances).T) ** 2 / spreads
    densities: Floats = np.logaddexp.reduce(plain + (explained - np.log(spreads)) / 2, axis=1)
    return densities


def _linear_columns(regressions: Regressions, pool: Sequence[int], held: Subset) -> Floats:
    """`[variables + 1, rows]`: one number for each input and the outcome, given the `held`."""
    study = regressions.study
    lines = [regressions.expansions[index].line for index in pool]
    everything = study.within(np.vstack(lines))
    outcome = _best_combination(study.outcome_scores(), everything, study)
    centred = study.within(outcome[None])
    columns = np.array([*(_best_combination(line, centred, study) for line in lines), outcome])
    columns = _straightened(columns, study)
    if held:
        others = np.vstack([regressions.expansions[index].line for index in sorted(held)])
        columns -= np.linalg.lstsq(study.within(others).T, columns.T)[0].T @ others
    return columns


def _best_combination(block: Floats, others: Floats, study: Study) -> Floats:
    """The contrast of a factor's levels that the others predict, unless that would only fit noise."""
    from scipy.special import chdtrc

    if len(block) == 1:
        return block[0]
    basis = np.linalg.qr(others.T)[0]
    directions, strengths, _ = np.linalg.svd(study.within(block) @ basis, full_matrices=False)
    is_real = chdtrc(len(block) * len(others), strengths @ strengths) < TERM_LEVEL
    return directions[:, 0] @ block if is_real else block[0]


def _straightened(columns: Floats, study: Study) -> Floats:
    """Each column, or its normal scores if the others then leave it a more normal noise."""
    quantiles = ndtri((np.arange(len(study)) + 0.5) / len(study))
    scores = ndtri((rankdata(columns, axis=1) - 0.5) / len(study))

    def normality(version: Floats) -> Floats:
        residuals = np.sort(_residuals(study.within(version)), axis=1)
        correlations: Floats = residuals @ quantiles / (np.linalg.norm(residuals, axis=1) + 1e-12)
        return correlations

    return np.where((normality(scores) > normality(columns))[:, None], scores, columns)


def _residuals(centred: Floats) -> Floats:
    """Each column's residual on all the others, up to a factor."""
    return np.linalg.solve(centred @ centred.T + 1e-6 * np.eye(len(centred)), centred)


def _design_effects(centred: Floats, groups: Indices) -> Floats:
    """For each input's slope, how many rows count as one: the sandwich over the plain variance."""
    noise, inputs = _residuals(centred)[-1], _residuals(centred[:-1])
    sandwich = [np.square(np.bincount(groups, noise * column)).sum() for column in inputs]
    plain = np.square(noise).mean() * np.square(inputs).sum(axis=1)
    effects: Floats = np.maximum(sandwich / (plain + 1e-300), 1)
    return effects
