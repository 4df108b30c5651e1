"""Scanning for thresholds and sets of levels, which have no gradient to follow."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from houdini.common.columns import Floats
from houdini.formulas.algebra import among, free
from houdini.formulas.fitting.problem import Problem
from houdini.formulas.fitting.tape import Path, Tape, finite, free_constants
from houdini.language import types
from houdini.language.arithmetic import COMPARISONS, is_call
from houdini.language.lists.terms import is_summary
from houdini.language.terms import Levels, Number, Term, replace_at
from houdini.regression.likelihoods import LikelihoodState

_FEWEST_ROWS = 10  # on each side of a threshold
_LEAST_GAIN = 0.03  # nats
_IMPOSSIBLE = -1e12
# A threshold within a summary is tried at these distances, in ranks, and then again from the best.
_OFFSETS = np.r_[-(4 ** np.arange(8))[::-1], 0, 4 ** np.arange(8), -2, 2]
_MOST_MOVES = 8


class Profile(NamedTuple):
    """The gain in log-likelihood from putting a threshold in each gap between the values."""

    path: Path
    lows: Floats
    highs: Floats
    gains: Floats
    cuts: Floats
    """The threshold that was tried in each gap."""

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
        (profile.path, free(profile.cuts[best]))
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
        for path, _ in free_constants(step.term, True) if is_summary(step.term) else ():
            yield from _inner_profile(tape, index, path, state)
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
            lows, highs = ordered[cuts], ordered[cuts + 1]
            yield Profile(tape.steps[bound].path, lows, highs, gains, (lows + highs) / 2)


def _inner_profile(tape: Tape, index: int, path: Path, state: LikelihoodState) -> Iterator[Profile]:
    """That of a threshold on a list's items, with the other constants making up for each move."""
    summary, table = tape.term(index), tape.table
    if len(values := table.compared(summary, path)) < 3:
        return
    cuts, term = (values[1:] + values[:-1]) / 2, tape.term()
    whole_path, unmoved = (*tape.steps[index].path, *path), _gain_after_refit(tape, tape, state)

    def gain(place: int) -> float:
        moved = Tape(replace_at(term, whole_path, free(cuts[place])), table)
        return _gain_after_refit(moved, tape, state) - unmoved

    present = dict(free_constants(summary, True))[path].value
    best, gains = (
        int(np.clip(values.searchsorted(present) - 1, 0, len(cuts) - 1)),
        dict[int, float](),
    )
    for _ in range(_MOST_MOVES):
        places = np.unique((best + _OFFSETS).clip(0, len(cuts) - 1)).tolist()
        gains |= {place: gain(place) for place in places if place not in gains}
        if (best := max(gains, key=gains.__getitem__)) in places[1:-1] and {best - 1, best + 1} <= {
            *gains
        }:
            break
    tried = np.array(sorted(gains))
    # Each cut that was tried stands for the gaps that are nearest to it.
    edges = values[np.r_[tried[0], (tried[1:] + tried[:-1] + 1) // 2, tried[-1] + 1]]
    found = finite(np.array([gains[place] for place in tried]))
    yield Profile(whole_path, edges[:-1], edges[1:], found, cuts[tried])


def _gain_after_refit(moved: Tape, tape: Tape, state: LikelihoodState) -> float:
    """About how much more log-likelihood `moved` has than `tape`, after one Newton step."""
    change, design = (
        moved.output - tape.output,
        np.vstack([moved.jacobian(), np.ones(tape.table.rows)]),
    )
    if not np.isfinite(np.sum(change) + design.sum()):
        return _IMPOSSIBLE
    score = design @ (state.residuals - state.weights * change)
    refit = score @ np.linalg.pinv((design * state.weights) @ design.T, hermitian=True) @ score
    return float(np.sum(change * (state.residuals - state.weights * change / 2)) + refit / 2)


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
