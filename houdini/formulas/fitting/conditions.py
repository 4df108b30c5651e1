"""Scanning for thresholds and sets of levels, which have no gradient to follow."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from houdini.common.columns import Floats
from houdini.formulas.algebra import among, free
from houdini.formulas.fitting.problem import Problem
from houdini.formulas.fitting.tape import Path, Tape
from houdini.language import types
from houdini.language.arithmetic import COMPARISONS, is_call
from houdini.language.terms import Levels, Number, Term, replace_at
from houdini.regression.likelihoods import LikelihoodState

_FEWEST_ROWS = 10  # on each side of a threshold
_LEAST_GAIN = 0.03  # nats
_IMPOSSIBLE = -1e12


class Profile(NamedTuple):
    """The gain in log-likelihood from putting a threshold in each gap between the values."""

    path: Path
    lows: Floats
    highs: Floats
    gains: Floats

    def quantile(self, share: float) -> float:
        """A quantile of the threshold's posterior distribution, under a flat prior."""
        masses = np.exp(self.gains - self.gains.max()) * (self.highs - self.lows)
        ends = masses.cumsum()
        gap = int(ends.searchsorted(share * ends[-1]))
        beyond = (ends[gap] - share * ends[-1]) / masses[gap]
        return float(self.highs[gap] - beyond * (self.highs[gap] - self.lows[gap]))


def with_best_conditions(tape: Tape, state: LikelihoodState, problem: Problem) -> Term | None:
    """The formula with its best thresholds and sets of levels, unless it has them already."""
    changes: list[tuple[Path, Term]] = [
        (profile.path, free((profile.lows[best] + profile.highs[best]) / 2))
        for profile in profiles(tape, state)
        if profile.gains[best := profile.gains.argmax()] > _LEAST_GAIN
    ]
    changes += _better_levels(tape, state, problem)
    term = tape.term() if changes else None
    for path, bound in changes:
        assert term
        term = replace_at(term, path, bound)
    return term


def profiles(tape: Tape, state: LikelihoodState) -> Iterator[Profile]:
    """One for each free threshold that has room to move."""
    for index, step in enumerate(tape.steps):
        if step.name not in COMPARISONS:
            continue
        subject, bound = step.arguments
        if not (isinstance(number := tape.steps[bound].term, Number) and number.is_free):
            continue
        if_true = _gains_if_true(tape, index, state)
        order = np.argsort(values := np.broadcast_to(tape.values[subject], if_true.shape))
        ordered, below = values[order], if_true[order].cumsum()
        cuts = np.flatnonzero(np.diff(ordered) > 0)
        cuts = cuts[(cuts + 1 >= _FEWEST_ROWS) & (cuts + 1 <= len(values) - _FEWEST_ROWS)]
        totals = below[-1] - below[cuts] if ">" in step.name else below[cuts]
        if len(cuts):
            gains = totals - if_true[tape.values[index]].sum()
            yield Profile(tape.steps[bound].path, ordered[cuts], ordered[cuts + 1], gains)


def _better_levels(
    tape: Tape, state: LikelihoodState, problem: Problem
) -> Iterator[tuple[Path, Term]]:
    for index, step in enumerate(tape.steps):
        if step.type is not types.CONDITION or not is_call(step.term, "in"):
            continue
        variable, present = step.term.args
        if len(levels := problem.levels.get(variable, ())) < 3 or not tape.is_in_hole(step):
            continue
        if_true = _gains_if_true(tape, index, state)
        gains = {
            level: if_true @ problem.table.atom(among(variable, level), types.CONDITION)
            for level in levels
        }
        best = Levels(tuple(level for level in levels if gains[level] > 0))
        gain = math.fsum(gains[level] for level in best.names) - if_true[tape.values[index]].sum()
        cost = _LEAST_GAIN + problem.length(best) - problem.length(present)
        if 0 < len(best.names) < len(levels) and gain > max(cost, _LEAST_GAIN):
            yield (*step.path, 1), best


def _gains_if_true(tape: Tape, index: int, state: LikelihoodState) -> Floats:
    """For each row, about how much more log-likelihood it has if the condition holds."""
    holds = tape.values[index]
    change = tape.output_with(index, ~holds) - tape.output
    gains = np.fmax(change * (state.residuals - state.weights * change / 2), _IMPOSSIBLE)
    if_true: Floats = np.where(holds, -gains, gains)
    return if_true
