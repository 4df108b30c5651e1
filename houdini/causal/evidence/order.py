"""Which inputs descend from the outcome, by a linear model of all variables.

Linear Gaussian graphs that imply the same independences fit equally well. So a skewed or curved
relation says nothing of direction here, and only colliders and the environments' shifts do.
"""

from functools import cache

import numpy as np
from scipy.special import gammaln, logit, logsumexp, softmax

from houdini.causal.rules import LINK_PRIOR
from houdini.common.columns import Flags, Floats, Indices

SHIFTS = np.r_[0, np.geomspace(0.03, 30, 13)]
"""The standard deviations that a variable's shifts may have, in those of its own noise."""
LOG_PRIOR_OF_SHIFTS = np.log(np.r_[0.25, np.full(13, 0.75 / 13)])


_BACKGROUNDS = np.square([0, 0, 0, 0.025, 0.05, 0.1])  # equally likely
_LINKED = 0.3**2


def bit_table(count: int) -> Flags:
    """`[sets, variables]`: the members of each bit mask."""
    return (np.arange(2**count)[:, None] >> np.arange(count) & 1).astype(bool)


def over_subsets(log_weights: Floats) -> Floats:
    """For each bit mask, along the last axis, the log of the sum over its subsets."""
    sums = log_weights.copy()
    for bit in range(sums.shape[-1].bit_length() - 1):
        pairs = sums.reshape(*sums.shape[:-1], -1, 2, 2**bit)
        pairs[..., 1, :] = np.logaddexp(pairs[..., 0, :], pairs[..., 1, :])
    return sums


def over_supersets(log_weights: Floats) -> Floats:
    return over_subsets(log_weights[::-1])[::-1]


def local_scores(columns: Floats, environments: Indices, inflations: Floats, rows: float) -> Floats:
    """`[variables, sets]`: the log evidence for each set as each variable's parents (BGe).

    `columns` is `[variables, rows]`, with the outcome last. `inflations` says, for each input, how
    many rows count as one, and `rows` is from `telling_rows`.
    The outcome is scored within environments, as `parents` has its shifts.
    """
    count, inflation = len(columns), float(np.median(inflations))
    data = (columns.T - columns.mean(axis=1)) / (columns.std(axis=1) + 1e-12)
    codes = np.unique(environments, return_inverse=True)[1]
    sizes = np.bincount(codes)
    means = np.array([np.bincount(codes, column) / sizes for column in data.T]).T
    within = data - means[codes]
    weights = sizes / inflation / (1 + np.outer(SHIFTS**2, sizes / inflation))
    between = means - (weights @ means / weights.sum(axis=1, keepdims=True))[:, None]
    grams = np.einsum("te,tei,tej->tij", weights, between, between)
    grams = np.vstack([grams, np.zeros((1, count, count))])
    grams += within.T @ within * rows / len(data) + np.eye(count)
    log_dets = _log_determinants(grams)
    shrinkage = np.log(weights * inflation / sizes).sum(axis=1) - np.log(
        weights.sum(axis=1) / len(data)
    )
    of_shifts = LOG_PRIOR_OF_SHIFTS + shrinkage / 2

    members = bit_table(count)
    # A link to a variable with few independent values needs more evidence.
    excess = np.maximum(np.r_[inflations, inflation] / inflation - 1, 0) * np.log(rows) / 2
    links = logit(LINK_PRIOR) - np.maximum.outer(excess, excess)
    scores = np.full((count, 2**count), -np.inf)
    for child in range(count):
        sets = np.flatnonzero(~members[:, child])
        dof = 3.0 + members[sets].sum(axis=1, keepdims=True)
        unexplained = log_dets[sets | 1 << child] - log_dets[sets]
        fit = gammaln((dof + rows) / 2) - gammaln(dof / 2) - (dof + rows) / 2 * unexplained
        if child < count - 1:
            total = logsumexp(of_shifts + fit[:, :-1] - log_dets[sets, :-1] / 2, axis=1)
        else:
            total = fit[:, -1] - log_dets[sets, 0] / 2
        scores[child, sets] = total + members[sets] @ links[child]
    return scores


def telling_rows(within: Floats, rows: float) -> float:
    """How many of these rows count as evidence of independences among `[variables, rows]`.

    In real tables hidden causes tie everything a little, so a correlation that is near zero by
    chance shows nothing. The spread of that background is estimated from the partial correlations.
    """
    within = within / (within.std(axis=1, keepdims=True) + 1e-12)
    precision = np.linalg.inv(within @ within.T + np.eye(len(within)))
    correlations = precision / np.sqrt(np.outer(precision.diagonal(), precision.diagonal()))
    squares = np.square(correlations[np.triu_indices(len(precision), 1)])
    variances = 1 / rows + _BACKGROUNDS[:, None] + np.array([0, _LINKED])[:, None, None]
    densities = (np.exp(-squares / variances / 2) / np.sqrt(variances)).sum(axis=0)
    return 1 / (1 / rows + float(softmax(np.log(densities).sum(axis=1)) @ _BACKGROUNDS))


def _log_determinants(grams: Floats) -> Floats:
    """`[sets, matrices]`: that of each principal submatrix, by eliminating each variable."""
    log_dets, rest = np.zeros((1, len(grams))), grams[None]
    while rest.shape[-1]:
        pivots, column, others = rest[..., 0, 0], rest[..., 1:, 0], rest[..., 1:, 1:]
        swept = others - column[..., None] * (column / pivots[..., None])[..., None, :]
        log_dets = np.vstack([log_dets, log_dets + np.log(pivots)])
        rest = np.concatenate([others, swept])
    return log_dets


def non_descendant_weights(scores: Floats) -> Floats:
    """`[sets]`: the log weight of the graphs in which just these inputs are no effects.

    They come first, in any order, and then the outcome. Each later input needs a parent that is the
    outcome or descends from it (after Koivisto and Sood, 2004).
    """
    count = len(scores) - 1
    sums, sizes, outcome = over_subsets(scores), bit_table(count).sum(axis=1), 2**count
    first = np.zeros(outcome)
    for size in range(1, count + 1):
        sets = np.flatnonzero(sizes == size)
        rests = sets[:, None] & ~(1 << np.arange(count))
        steps = np.where(
            rests < sets[:, None], first[rests] + sums[np.arange(count), rests], -np.inf
        )
        first[sets] = logsumexp(steps, axis=1) - np.log(size)

    before, placed, levels = _states(count)
    later = np.zeros(3**count)
    for size, states in enumerate(levels[1:], start=1):
        total = np.full(len(states), -np.inf)
        for child in range(count):
            has_child = placed[states] >> child & 1 == 1
            own = states[has_child]
            anywhere = sums[child, (before[own] | placed[own] | outcome) & ~(1 << child)]
            share = -np.expm1(np.minimum(sums[child, before[own]] - anywhere, -1e-300))
            step = later[own + 3**child] + anywhere + np.log(share)
            total[has_child] = np.logaddexp(total[has_child], step)
        later[states] = total - np.log(size)
    complete = np.flatnonzero(before | placed == outcome - 1)
    weights: Floats = first + sums[count, :outcome]
    weights[before[complete]] += later[complete]
    return weights


@cache
def _states(count: int) -> tuple[Indices, Indices, list[Indices]]:
    """Each input is a digit: 0 if before the outcome, 1 if placed after it, and 2 if not yet."""
    digits, bits = np.arange(3**count)[:, None] // 3 ** np.arange(count) % 3, 1 << np.arange(count)
    sizes = (digits == 1).sum(axis=1)
    levels = [np.flatnonzero(sizes == size) for size in range(count + 1)]
    return (digits == 0) @ bits, (digits == 1) @ bits, levels
