"""The one ordering of programs, and the frontier. It sees plain records."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import pstdev


@dataclass(frozen=True)
class Estimate:
    value: float
    draws: Sequence[float] = ()
    """The same figure on resamples of the rows, which are the same for every program."""

    def is_within_noise_of(self, best: "Estimate") -> bool:
        """Whether it trails by at most one standard error of the paired difference."""
        differences = [own - other for own, other in zip(self.draws, best.draws, strict=True)]
        return self.value - best.value <= (pstdev(differences) if differences else 0)


@dataclass(frozen=True)
class Standing:
    loss: Estimate
    fid: Estimate
    size: int


def rank(standings: Sequence[Standing]) -> list[int]:
    """The places of the standings, best first: by loss, within noise by FID, then by size."""
    left, order = dict(enumerate(standings)), []
    while left:
        tied = left
        loss = min((s.loss for s in tied.values()), key=lambda estimate: estimate.value)
        tied = {place: s for place, s in tied.items() if s.loss.is_within_noise_of(loss)}
        fid = min((s.fid for s in tied.values()), key=lambda estimate: estimate.value)
        tied = {place: s for place, s in tied.items() if s.fid.is_within_noise_of(fid)}
        order.append(
            min(tied, key=lambda place: (standings[place].size, standings[place].loss.value))
        )
        del left[order[-1]]
    return order


def on_frontier(standings: Sequence[Standing]) -> list[bool]:
    """For each, whether no other is as good in loss, FID and size, and better in one."""
    points = [(s.loss.value, s.fid.value, s.size) for s in standings]
    return [
        not any(
            other != point and all(a <= b for a, b in zip(other, point, strict=True))
            for other in points
        )
        for point in points
    ]
