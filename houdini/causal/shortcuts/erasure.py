"""The few variables that sum up what a network reads, with its shortcuts erased."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import orth

from houdini.causal.shortcuts.conditioning import (
    centred,
    leakage,
    outcome_basis,
    outcome_scores,
    products,
    residuals,
)
from houdini.causal.shortcuts.directions import Direction, Ridge, principal_axes
from houdini.causal.shortcuts.readings import Readings
from houdini.common.columns import Floats

_LEAST_SHARE, _SPARE_SHARE = 0.01, 0.05  # of the variance of the last layer's outputs
_TYPICAL_INTERACTION = 0.3  # in standard deviations; it keeps a weak instrument from adding noise


def erased_directions(
    shortcuts: Sequence[Direction], learnt: Floats, train: Readings, validation: Readings
) -> list[Direction]:
    """The main directions, changed so that at a fixed outcome they do not move with a shortcut.

    The validation rows say how far they move. In its training rows a network has learnt to overrule
    a shortcut wherever that is wrong, and so it seems to rely on it less than it does.
    """
    filters = np.array([shortcut.weights for shortcut in shortcuts]).T
    held_out, study = validation.features, validation.study
    learnt = learnt - filters @ leakage(held_out @ learnt, held_out @ filters, study)
    # From several directions, a nonlinear program could put a shortcut together again.
    weights = np.array([d.weights for d in main_directions(learnt, train, has_spares=False)]).T
    if binary := [shortcut.weights for shortcut in shortcuts if shortcut.is_binary]:
        weights = _without_interactions(weights, np.array(binary).T, train, validation)
    return [oriented(Direction(each, 0.0), train) for each in weights.T]


def _without_interactions(
    weights: Floats, filters: Floats, train: Readings, validation: Readings
) -> Floats:
    """Make a network read the cause as steeply with a mark as without it.

    The marks' products with the outcome serve as instruments for their products with the reading.
    """
    held_out, basis = validation.features, outcome_basis(validation.study)
    marks = residuals(held_out @ filters, basis)
    outcome = centred(outcome_scores(validation.study.outcome))
    instruments = orth(residuals(np.c_[marks, products(marks, outcome)], basis), rcond=1e-6).T
    ridge = Ridge(train.features, outcome_basis(train.study))
    pairs = products(centred(train.features @ filters), centred(train.features @ weights))
    filters = np.c_[filters, np.array([ridge.fit(pair)[0].weights for pair in pairs.T]).T]
    filters /= residuals(held_out @ filters, basis).std(axis=0) + 1e-12
    moves, moved = instruments @ held_out @ filters, instruments @ held_out @ weights
    prior = np.eye(len(moves.T)) / _TYPICAL_INTERACTION**2
    corrected: Floats = weights - filters @ np.linalg.solve(
        moves.T @ moves + prior, moves.T @ moved
    )
    return corrected


def main_directions(learnt: Floats, train: Readings, has_spares: bool) -> list[Direction]:
    """The combinations of the last layer's outputs that best predict the outcome.

    There is one, or one fewer than its classes. With `has_spares`, any other direction of large
    variance follows, since it may matter together with another variable.
    """
    outputs, scores = train.features @ learnt, outcome_scores(train.study.outcome)
    scores = scores[:, -max(1, scores.shape[1] - 1) :]
    variances, axes = principal_axes(np.cov(outputs, rowvar=False))
    # The weakest directions hold what the network has memorised.
    count = max(scores.shape[1], int((variances > _LEAST_SHARE * variances.sum()).sum()))
    axes = axes[:, :count]
    slopes = np.linalg.lstsq(centred(outputs) @ axes, scores)[0]
    weights = axes @ slopes
    if has_spares:
        rest = residuals(outputs, np.c_[outputs @ weights, np.ones(len(outputs))])
        left, axes = principal_axes(np.cov(rest, rowvar=False))
        spares = axes[:, left > _SPARE_SHARE * variances.sum()]
        weights = np.hstack([weights, spares])
    return [oriented(Direction(each, 0.0), train) for each in (learnt @ weights).T]


def oriented(direction: Direction, train: Readings) -> Direction:
    """The direction turned to rise with the outcome, and unless it is binary, standardised."""
    scores = direction.scores(train.features)
    outcome = outcome_scores(train.study.outcome)[:, -1]
    sign = 1 if (scores - scores.mean()) @ outcome >= 0 else -1
    if direction.is_binary:
        return Direction(sign * direction.weights, 0.5 + sign * (direction.bias - 0.5), True)
    scale = sign / (scores.std() or 1)
    return Direction(scale * direction.weights, scale * (direction.bias - scores.mean()))
