"""One number for each variable and for the outcome, as the joint model's linear part needs."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc, log_ndtr, ndtri, ndtri_exp

from houdini.causal.regressions import Regressions
from houdini.causal.rules import TERM_LEVEL
from houdini.causal.study import Study
from houdini.common.columns import Flags, Floats
from houdini.regression.basis import Subset

_SWEEPS = 30


def linear_columns(
    regressions: Regressions, pool: Sequence[int], held: Subset, seed: int
) -> Floats:
    """`[variables + 1, rows]`: the pool's variables and then the outcome, given the `held`."""
    study = regressions.study
    lines = [regressions.expansions[index].line for index in pool]
    outcome = _best_combination(study.outcome_scores(), np.vstack(lines), study)
    columns = np.array(
        [*(_best_combination(line, outcome[None], study) for line in lines), outcome]
    )
    if study.outcome.as_variable().missing.any():
        columns[-1] = _uncensored(columns[:-1], study, seed)
    columns = np.where(
        _needs_normal_scores(columns, study)[:, None], _normal_scores(columns), columns
    )
    if held:
        others = np.vstack([regressions.expansions[index].line for index in sorted(held)])
        columns -= np.linalg.lstsq(study.within(others).T, columns.T)[0].T @ others
    return columns


def with_normal_outcome(study: Study, pool: Sequence[int]) -> Study:
    """The study, with the normal scores of an outcome that is as skewed as costs are."""
    if not study.outcome.is_continuous or not pool:
        return study
    expansions, values = study.expansions(), study.outcome.values[None]
    columns = np.vstack([*(expansions[index].line for index in pool), values / values.std()])
    if not _needs_normal_scores(columns, study)[-1]:
        return study
    column = replace(study.outcome.column, values=_normal_scores(values)[0])
    return replace(study, outcome=replace(study.outcome, column=column))


def design_effects(columns: Floats, study: Study) -> Floats:
    """For each input's slope, how many rows count as one: the sandwich over the plain variance."""
    centred, groups = study.within(columns), study.groups
    noise, inputs = _residuals(centred)[-1], _residuals(centred[:-1])
    sandwich = [np.square(np.bincount(groups, noise * column)).sum() for column in inputs]
    plain = np.square(noise).mean() * np.square(inputs).sum(axis=1)
    effects: Floats = np.maximum(sandwich / (plain + 1e-300), 1)
    return effects


def _residuals(centred: Floats) -> Floats:
    """Each column's residual on all the others, up to a factor."""
    gram = centred @ centred.T + 1e-6 * np.eye(len(centred))
    return np.linalg.solve(gram, centred).astype(float)


def _best_combination(block: Floats, others: Floats, study: Study) -> Floats:
    """The contrast of a factor's levels that the others predict, unless it would only fit noise."""
    contrast = np.eye(len(block))[0]
    if len(block) > 1:
        basis = np.linalg.qr(study.within(others).T)[0]
        directions, strengths, _ = np.linalg.svd(study.within(block) @ basis, full_matrices=False)
        if chdtrc(len(block) * len(others), strengths @ strengths) < TERM_LEVEL:
            contrast = directions[:, 0]
    combination: Floats = contrast @ block
    return combination


def _normal_scores(columns: Floats) -> Floats:
    def ranks(column: Floats) -> Floats:
        _, positions, counts = np.unique(column, return_inverse=True, return_counts=True)
        return np.take(counts.cumsum() - counts / 2, positions)

    scores: Floats = ndtri(np.array([*map(ranks, columns)]) / columns.shape[1])
    return scores


def _needs_normal_scores(columns: Floats, study: Study) -> Flags:
    """For each column, whether they would at least halve its noise's distance from a normal one."""
    quantiles = ndtri((np.arange(len(study)) + 0.5) / len(study))

    def distances(version: Floats) -> Floats:
        residuals = np.sort(_residuals(study.within(version)), axis=1)
        sizes = np.linalg.norm(residuals, axis=1) * np.linalg.norm(quantiles) + 1e-300
        return np.asarray(1 - residuals @ quantiles / sizes)

    # A normal sample's own distance is about 1 / rows.
    return 2 * (distances(_normal_scores(columns)) + 1 / len(study)) < distances(columns)


def _uncensored(inputs: Floats, study: Study, seed: int) -> Floats:
    """Each row's log time. A censored one is drawn beyond its end, given the inputs.

    Otherwise an effect of the time would know more than the outcome, and pass for its cause.
    """
    values = study.outcome.values
    ends = np.log(values.clip(min=values[values > 0].min(initial=values.max() + 1) / 2))
    is_censored, rng = study.outcome.as_variable().missing, np.random.default_rng(seed)
    basis, times = np.linalg.qr(study.within(inputs).T)[0], np.array(ends, dtype=float)
    log_draws = -rng.exponential(size=is_censored.sum())
    for _ in range(_SWEEPS):
        noise = study.within(times[None])[0] - basis @ (times @ basis)
        means, spread = (times - noise)[is_censored], noise.std() + 1e-6
        beyond = log_ndtr((means - ends[is_censored]) / spread)
        times[is_censored] = means - spread * ndtri_exp(beyond + log_draws)
    return times
