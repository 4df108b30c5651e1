"""The ranking of programs, and their Pareto frontier, from their scores alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import chain
from typing import Annotated, NamedTuple, get_args

import numpy as np
from pydantic import Field

from houdini.runs.result import ProgramRole

# The best program is the best of many, so by luck alone it leads by more than one standard error.
_NOISE_IN_STANDARD_ERRORS = 2
# Between two formulas the description length, from the training rows, is better evidence.
_NOISE_BETWEEN_FORMULAS = 3
_DECISIVE_NATS = 5  # a Bayes factor of about 150


class Kind(IntEnum):
    """The kinds of program, from the most readable to the least."""

    FORMULA = 0
    REGRESSION = 1
    MIXED = 2
    """A formula with a network in it."""
    NETWORK = 3


class Eligibility(NamedTuple):
    """What a program's inputs allow: its tier, where 0 ranks first, and the roles it may fill."""

    tier: int = 0
    roles: frozenset[ProgramRole] = frozenset()


@dataclass(frozen=True)
class Estimate:
    """A statistic with its bootstrap distribution."""

    value: float
    draws: Sequence[float] = ()
    """The same statistic on resamples of the rows, which are the same for every program."""
    tolerance: float = 0.0
    """A difference that is too small to matter, however surely it is measured."""

    def is_within_noise_of(
        self, best: "Estimate", standard_errors: float = _NOISE_IN_STANDARD_ERRORS
    ) -> bool:
        """Whether it exceeds `best` by no more than the sampling noise or the tolerance."""
        error = np.subtract(self.draws, best.draws).std() if self.draws else 0
        return bool(self.value - best.value <= max(standard_errors * error, self.tolerance))


@dataclass(frozen=True)
class Score:
    """What a program is ranked by, measured on validation rows."""

    loss: Estimate
    fid: Estimate
    size: int
    tier: int = 0
    """How well its inputs agree with the causal verdict, where 0 is best."""
    n_parameters: int = 0
    """How many weights it trains."""
    # These follow from the candidate, so checkpoints leave them out.
    kind: Annotated[Kind, Field(exclude=True)] = Kind.NETWORK
    description_length: Annotated[float, Field(exclude=True)] = 0.0
    """For a formula that the search found, the nats that describe it and the training outcomes."""
    roles: Annotated[frozenset[ProgramRole], Field(exclude=True)] = frozenset()

    @property
    def complexity(self) -> int:
        return self.size + self.n_parameters

    @property
    def simplicity(self) -> tuple[float, ...]:
        """The order of programs that are otherwise tied."""
        return self.kind, self.description_length, self.n_parameters, self.size, self.loss.value


def rank(scores: Sequence[Score]) -> list[int]:
    """The scores' indices, best first: by tier, loss, FID and then readability and simplicity.

    Losses or FIDs that are within noise of the best count as tied. No program ranks above one of
    its tier that is both more accurate and smaller.
    """
    remaining, order = dict(enumerate(scores)), []
    while remaining:
        tier = min(score.tier for score in remaining.values())
        rivals = {index: score for index, score in remaining.items() if score.tier == tier}
        tied = _within_noise(_within_noise(rivals, lambda s: s.loss), lambda s: s.fid)
        sound = [i for i in tied if not any(_refutes(r, scores[i]) for r in rivals.values())]
        best = min(sound or tied, key=lambda index: scores[index].simplicity)
        while better := [index for index, score in rivals.items() if _beats(score, scores[best])]:
            best = min(better, key=lambda index: scores[index].simplicity)
        order.append(best)
        del remaining[best]
    return order


def best_for_roles(scores: Sequence[Score]) -> dict[ProgramRole, int]:
    """For each role, the index of the best score that may fill it, whatever its tier."""
    best = {}
    for role in get_args(ProgramRole):
        if eligible := [index for index, score in enumerate(scores) if role in score.roles]:
            best[role] = eligible[rank([replace(scores[index], tier=0) for index in eligible])[0]]
    return best


def survivors(scores: Sequence[Score], count: int) -> list[int]:
    """The indices to keep: the best, and the best for each role and of each kind.

    The rest go in turn by loss alone and by rank, so that the most accurate stays.
    """
    ranked = rank(scores)
    best_of = {scores[index].kind: index for index in reversed(ranked)}
    kinds = (Kind.FORMULA, Kind.NETWORK, Kind.REGRESSION, Kind.MIXED)
    by_loss = sorted(range(len(scores)), key=lambda index: scores[index].loss.value)
    first = [*ranked[:1], *best_for_roles(scores).values()]
    first += [best_of[kind] for kind in kinds if kind in best_of]
    return list(dict.fromkeys(chain(first, *zip(ranked, by_loss, strict=True))))[:count]


def is_tied(score: Score, best: Score, statistic: Callable[[Score], Estimate]) -> bool:
    """Whether a program's statistic is within noise of a better one's."""
    are_formulas = score.kind == best.kind == Kind.FORMULA
    noise = _NOISE_BETWEEN_FORMULAS if are_formulas else _NOISE_IN_STANDARD_ERRORS
    return statistic(score).is_within_noise_of(statistic(best), noise)


def _beats(score: Score, other: Score) -> bool:
    return score.loss.value < other.loss.value and score.complexity < other.complexity


def _refutes(better: Score, formula: Score) -> bool:
    """Whether the training rows decide against a formula, and the validation rows do not object.

    Few validation rows tie almost anything, even the constant, with the best program.
    """
    lengths = [s.description_length for s in (better, formula) if s.kind == Kind.FORMULA]
    is_decisive = len(lengths) == 2 and all(lengths) and lengths[0] < lengths[1] - _DECISIVE_NATS
    return is_decisive and is_tied(better, formula, lambda s: s.loss)


def _within_noise(
    scores: dict[int, Score], statistic: Callable[[Score], Estimate]
) -> dict[int, Score]:
    best = min(scores.values(), key=lambda score: statistic(score).value)
    return {index: score for index, score in scores.items() if is_tied(score, best, statistic)}


def on_frontier(scores: Sequence[Score]) -> list[bool]:
    """For each, whether no other is as good in loss, FID and complexity, and better in one."""
    points = [(s.loss.value, s.fid.value, s.complexity) for s in scores]
    return [
        not any(
            other != point and all(a <= b for a, b in zip(other, point, strict=True))
            for other in points
        )
        for point in points
    ]
