"""How much each of many features would add to a fitted regression, by score tests."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from houdini.common.columns import Floats, Indices
from houdini.formulas.fitting.problem import Fit, Problem
from houdini.formulas.fitting.tape import Tape
from houdini.formulas.structure.growing import orthonormal

_COLLINEAR, _SAME_GAIN = 1e-4, 1e-4


class Scores:
    """The tests around one fit, on some of its rows."""

    def __init__(self, current: Fit, problem: Problem, rows: Indices | slice) -> None:
        tape = Tape(current.term, problem.table)
        state = problem.state(tape.output)
        assert state
        roots = np.sqrt(state.weights[rows].clip(min=1e-300))
        basis = orthonormal(np.vstack([tape.jacobian()[:, rows], np.ones(len(roots))]) * roots)
        residuals = state.residuals[rows] / roots
        unexplained = residuals - (basis @ residuals) @ basis
        # Gains do not depend on the scale of the weights, which could overflow single precision.
        roots = roots / roots.max()
        self.directions = (np.vstack([unexplained, basis]) * roots).astype(np.float32)
        self.weights = np.square(roots).astype(np.float32)

    def gains(self, features: NDArray[Any], multipliers: NDArray[Any] | None = None) -> Floats:
        """The nats that each feature would add, or `[features, multipliers]` each product."""
        if multipliers is None:
            centred = _scaled(features - features.mean(axis=1, keepdims=True))
            along, norms = self.directions @ centred.T, np.square(centred) @ self.weights
        else:
            features, multipliers = _scaled(features), _scaled(multipliers)
            along = np.stack([(features * each) @ multipliers.T for each in self.directions])
            norms = (np.square(features) * self.weights) @ np.square(multipliers).T
        novelty = np.maximum(norms - np.square(along[1:]).sum(axis=0), _COLLINEAR * norms + 1e-30)
        gains: Floats = np.nan_to_num(np.square(along[0]) / novelty / 2)
        return gains


def most_promising(gains: Floats, lengths: Floats, count: int) -> list[int]:
    """By gain less length. Equal gains show equal values, of which only the shortest is kept."""
    promise, chosen = gains - lengths, list[int]()
    if not len(promise):
        return chosen
    best = np.argpartition(-promise, min(8 * count, len(promise) - 1))[: 8 * count]
    for index in best[np.lexsort((best, -promise[best].round(1)))].tolist():
        is_new = (np.abs(gains[chosen] - gains[index]) > _SAME_GAIN * gains[index]).all()
        if is_new and len(chosen) < count:
            chosen.append(index)
    return chosen


def _scaled(features: NDArray[Any]) -> NDArray[Any]:
    scaled: NDArray[Any] = features / np.abs(features).max(axis=1, keepdims=True, initial=1e-30)
    return scaled
