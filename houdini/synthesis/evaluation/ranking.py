"""The ranking of programs, and their Pareto frontier, from their scores alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated

import numpy as np
from pydantic import Field

# The best program is the best of many, so by luck alone it leads by more than one standard error.
_NOISE_IN_STANDARD_ERRORS = 2


@dataclass(frozen=True)
class Estimate:
    """A statistic with its bootstrap distribution."""

    value: float
    draws: Sequence[float] = ()
    """The same statistic on resamples of the rows, which are the same for every program."""
    tolerance: float = 0.0
    """A difference that is too small to matter, however surely it is measured."""

    def is_within_noise_of(self, best: "Estimate") -> bool:
        """Whether it exceeds `best` by no more than the sampling noise or the tolerance."""
        error = np.subtract(self.draws, best.draws).std() if self.draws else 0
        return bool(
            self.value - best.value <= max(_NOISE_IN_STANDARD_ERRORS * error, self.tolerance)
        )


@dataclass(frozen=True)
class Score:
    """What a program is ranked by, measured on validation rows."""

    loss: Estimate
    fid: Estimate
    size: int
    tier: int = 0
    """How well its inputs agree with the causal verdict, where 0 is best."""
    # Checkpoints store it under its earlier name.
    n_parameters: Annotated[int, Field(validation_alias="learnt", serialization_alias="learnt")] = 0
    """How many weights it trains, where its size says little: on lists, graphs and pixels."""


def rank(scores: Sequence[Score]) -> list[int]:
    """The scores' indices, best first: by tier, loss, FID and then simplicity.

    Losses or FIDs that are within noise of the best count as tied.
    """
    remaining, order = dict(enumerate(scores)), []
    while remaining:
        tier = min(score.tier for score in remaining.values())
        tied = {index: score for index, score in remaining.items() if score.tier == tier}
        tied = _within_noise(_within_noise(tied, lambda s: s.loss), lambda s: s.fid)
        order.append(
            min(
                tied,
                key=lambda i: (
                    remaining[i].n_parameters,
                    remaining[i].size,
                    remaining[i].loss.value,
                ),
            )
        )
        del remaining[order[-1]]
    return order


def survivors(scores: Sequence[Score], count: int) -> list[int]:
    """The indices to keep, in turn by rank and by loss alone, so that the most accurate stays."""
    by_loss = sorted(range(len(scores)), key=lambda index: scores[index].loss.value)
    return list(dict.fromkeys(chain(*zip(rank(scores), by_loss, strict=True))))[:count]


def _within_noise(
    scores: dict[int, Score], statistic: Callable[[Score], Estimate]
) -> dict[int, Score]:
    best = min(map(statistic, scores.values()), key=lambda estimate: estimate.value)
    return {index: s for index, s in scores.items() if statistic(s).is_within_noise_of(best)}


def on_frontier(scores: Sequence[Score]) -> list[bool]:
    """For each, whether no other is as good in loss, FID and size, and better in one."""
    points = [(s.loss.value, s.fid.value, s.size) for s in scores]
    return [
        not any(
            other != point and all(a <= b for a, b in zip(other, point, strict=True))
            for other in points
        )
        for point in points
    ]
