"""The one order of programs: by tier, and then by a cost in nats that each has by itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import chain
from typing import Annotated, NamedTuple, get_args

from pydantic import Field

from houdini.runs.result import ProgramRole

_WITHIN_NOISE = 4  # nats: a likelihood ratio that two equally good programs seldom reach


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
class Score:
    """What a program is ranked by, measured on validation rows."""

    loss: float
    fid: float
    size: int
    n_parameters: int
    """How many weights it trains."""
    nats: float
    """The negative log-likelihood of the validation outcomes."""
    price: float
    """The nats that its weights, its size and its FID add."""
    # These follow from the candidate, so checkpoints leave them out.
    tier: Annotated[int, Field(exclude=True)] = 0
    """How well its inputs agree with the causal verdict, where 0 is best."""
    kind: Annotated[Kind, Field(exclude=True)] = Kind.NETWORK
    handicap: Annotated[float, Field(exclude=True)] = 0.0
    """How far a formula trails the best on the training rows, or what any other program pays."""
    roles: Annotated[frozenset[ProgramRole], Field(exclude=True)] = frozenset()

    @property
    def complexity(self) -> int:
        return self.size + self.n_parameters

    @property
    def cost(self) -> float:
        return self.nats + self.price + self.handicap

    def fits_as_well_as(self, other: "Score") -> bool:
        return self.nats <= other.nats + _WITHIN_NOISE


def rank(scores: Sequence[Score]) -> list[int]:
    """The scores' indices, best first."""
    return sorted(range(len(scores)), key=lambda index: (scores[index].tier, scores[index].cost))


def best_for_roles(scores: Sequence[Score]) -> dict[ProgramRole, int]:
    """For each role, the index of the best score that may fill it, whatever its tier."""
    best = {}
    for role in get_args(ProgramRole):
        if eligible := [index for index, score in enumerate(scores) if role in score.roles]:
            best[role] = min(eligible, key=lambda index: scores[index].cost)
    return best


def survivors(scores: Sequence[Score], count: int) -> list[int]:
    """The indices to keep. The best comes first, and then the best for each role and kind.

    The most accurate of all and of the best's tier follow, and the rest in turn by rank and loss.
    """
    ranked = rank(scores)
    best_of = {scores[index].kind: index for index in reversed(ranked)}
    kinds = (Kind.FORMULA, Kind.NETWORK, Kind.REGRESSION, Kind.MIXED)
    by_loss = sorted(ranked, key=lambda index: scores[index].loss)
    most_accurate = sorted(by_loss, key=lambda index: scores[index].tier)[:1]
    first = [*ranked[:1], *best_for_roles(scores).values()]
    first += [*(best_of[kind] for kind in kinds if kind in best_of), *by_loss[:1], *most_accurate]
    return list(dict.fromkeys(chain(first, *zip(ranked, by_loss, strict=True))))[:count]


def on_frontier(scores: Sequence[Score]) -> list[bool]:
    """For each, whether no other is as good in loss, FID and complexity, and better in one."""
    points = [(score.loss, score.fid, score.complexity) for score in scores]
    return [
        not any(
            other != point and all(a <= b for a, b in zip(other, point, strict=True))
            for other in points
        )
        for point in points
    ]
