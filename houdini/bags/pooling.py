"""What the outcome says of a bag beyond its kinds' shares: a ratio, or a pooling network."""

from itertools import combinations
from typing import NamedTuple

import numpy as np

from houdini.bags.coding import affine, of_shares
from houdini.bags.records import BagVariable
from houdini.causal.study import Study
from houdini.common.columns import Floats, Indices

UNITS = 1024
_PENALTIES = np.geomspace(0.03, 30, 7)  # as multiples of the features' total variance
_FOLDS = 20
_CLEAR_GAIN = 4.0  # nats


class Ridge(NamedTuple):
    """A ridge regression, with its bias last, and its predictions for rows that it did not see."""

    weights: Floats
    held_out: Floats
    error: float


def random_layer(components: int, seed: int) -> Floats:
    """A hidden layer that is never trained, for components of total variance 1."""
    return np.random.default_rng(seed).normal(size=(components + 1, UNITS))


def outcome_of(study: Study) -> Floats:
    """The outcome as one number, less its site's mean, so that nothing learns the site."""
    scores = study.within(study.outcome_scores())
    leading: Floats = np.linalg.eigh(scores @ scores.T)[1][:, -1]
    outcome: Floats = leading * np.sign(leading[np.abs(leading).argmax()]) @ scores
    return outcome


def ridge(features: Floats, study: Study, seed: int) -> Ridge:
    """The penalty with the least error over folds of whole groups. It is fitted within sites."""
    scale = features.std(axis=0)
    scale[scale < 1e-9] = np.inf
    x, y = study.within((features / scale).T).T, outcome_of(study)
    groups: Indices = np.unique(study.groups, return_inverse=True)[1]
    folds = np.random.default_rng(seed).permutation(groups.max() + 1)[groups] % _FOLDS
    left, values, right = np.linalg.svd(x, full_matrices=False)
    centred, fits = (features - features.mean(axis=0)) / scale @ right.T, []
    for penalty in _PENALTIES * max(np.square(values).sum() / len(x), 1e-9):
        shrunk = left * (values**2 / (values**2 + penalty))
        residuals, held_out = y - shrunk @ (left.T @ y), np.zeros(len(y))
        gains, errors = values / (values**2 + penalty), np.zeros(len(y))
        for rows in (np.flatnonzero(folds == fold) for fold in np.unique(folds)):
            # Leaving rows out is the same as giving them the outcomes that the others predict.
            hat = shrunk[rows] @ left[rows].T + 1 / len(y)
            errors[rows] = np.linalg.solve(np.eye(len(rows)) - hat, residuals[rows])
            held_out[rows] = centred[rows] @ (gains * (left.T @ y - left[rows].T @ errors[rows]))
        slopes = right.T @ (gains * (left.T @ y)) / scale
        weights = np.r_[slopes, -features.mean(axis=0) @ slopes][:, None]
        fits.append(Ridge(weights, held_out, float(np.mean(errors**2) / (y.var() or 1))))
    return min(fits, key=lambda fit: fit.error)


def pooled_ridge(pooled: Floats, study: Study, seed: int) -> Ridge:
    """On the units' maxima or on their means, whichever predicts better."""
    fits = []
    for part in (slice(UNITS), slice(UNITS, 2 * UNITS)):
        fit, weights = (
            ridge(pooled[:, part].astype(float), study, seed),
            np.zeros((2 * UNITS + 1, 1)),
        )
        weights[part], weights[-1] = fit.weights[:-1], fit.weights[-1]
        fits.append(fit._replace(weights=weights))
    return min(fits, key=lambda fit: fit.error)


def scores_of(fit: Ridge, pooled: Floats, fitted: Indices) -> Floats:
    """A score for every row, from a fit that did not see it."""
    scores = affine(pooled, fit.weights)[:, 0]
    scores[fitted] = fit.held_out
    return scores


def is_clearly_better(one: Ridge, other: Ridge) -> bool:
    return bool(len(one.held_out) / 2 * np.log(min(other.error, 1) / one.error) > _CLEAR_GAIN)


def telling_pair(shares: Floats, study: Study) -> tuple[int, ...]:
    """The two kinds whose ratio adds most to the shares, if chance would not give that much."""
    pairs = list(combinations(np.flatnonzero(shares.any(axis=0)).tolist(), 2))
    if len(pairs) < 2:
        return ()
    ratios = [of_shares(BagVariable(name="", measure="ratio", kinds=p), shares) for p in pairs]
    known = study.within(shares.T).T
    columns = np.column_stack([outcome_of(study), study.within(np.array(ratios)).T])
    y, *rest = (columns - known @ np.linalg.lstsq(known, columns)[0]).T
    explained = np.square(rest @ y) / (np.square(rest).sum(axis=1) * (y @ y) + 1e-12)
    nats = -len(y) / 2 * np.log1p(-explained.clip(max=1 - 1e-9))
    return pairs[int(nats.argmax())] if nats.max() > _CLEAR_GAIN + np.log(len(pairs)) else ()
