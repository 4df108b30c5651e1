"""Estimates from censored times: hazards, survival curves and concordance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from houdini.common.columns import Floats, Indices
from houdini.common.files import Record
from houdini.common.thinning import thinned

_MOST_EVENT_TIMES, _MOST_INTERVALS = 1000, 100
_ROWS_AT_ONCE = 10_000
_NEWTON_STEPS = 25


class StepFunction(NamedTuple):
    """A function of time that is `values[0]` before the first of `moments`, and jumps at each."""

    moments: Floats
    values: Floats

    def at(self, times: ArrayLike) -> Floats:
        return self.values[np.searchsorted(self.moments, np.asarray(times), side="right")]


def relative_hazards(risks: Floats, centre: float) -> Floats:
    """The exponentials of log hazards less `centre`, clipped so that none overflows."""
    hazards: Floats = np.exp((risks - centre).clip(-50, 50))
    return hazards


class FollowUp(NamedTuple):
    """Censored times. A row is at risk after its entry, up to and including its time."""

    times: Floats
    events: Floats
    entries: Floats

    @staticmethod
    def from_the_start(times: Floats, events: Floats) -> "FollowUp":
        return FollowUp(times, events, np.full(len(times), -np.inf))

    def take(self, rows: Indices) -> "FollowUp":
        return FollowUp(*(column[rows] for column in self))

    def risk_sets(self, hazards: Floats) -> tuple[Floats, Floats, Floats]:
        """The event times, the number of events at each, and the total hazard at risk then."""
        moments, failures = np.unique(self.times[self.events == 1], return_counts=True)
        changes = [
            np.bincount(np.searchsorted(moments, ends, "right"), hazards, len(moments) + 1)
            for ends in (self.times, self.entries)
        ]
        at_risk = (changes[0] - changes[1])[:0:-1].cumsum()[::-1]
        return moments, failures.astype(float), at_risk.clip(min=hazards.min())


def martingale_residuals(follow_up: FollowUp, hazards: Floats, train: Indices) -> Floats:
    """Events less those expected under Breslow's baseline hazard of the `train` rows."""
    moments, failures, at_risk = follow_up.take(train).risk_sets(hazards[train])
    baseline = StepFunction(moments, np.r_[0, np.cumsum(failures / at_risk)])
    return follow_up.events - hazards * (
        baseline.at(follow_up.times) - baseline.at(follow_up.entries)
    )


def kaplan_meier(follow_up: FollowUp) -> StepFunction:
    moments, failures, at_risk = follow_up.risk_sets(np.ones(len(follow_up.times)))
    return StepFunction(moments, np.r_[1, np.cumprod(1 - failures / at_risk)])


class Hazard(Record):
    """A cumulative baseline hazard at a risk of `centre`, from the training rows."""

    centre: float
    moments: list[float]
    cumulative: list[float]
    """The value before the first of the event times `moments`, and then from each one on."""
    follow_up: float

    @staticmethod
    def fit(risks: Floats, follow_up: FollowUp) -> "Hazard":
        """Kalbfleisch and Prentice's estimate, which is Kaplan and Meier's if all risks are equal.

        Unlike Breslow's, it is right where many times are tied.
        """
        centre, has_failed = float(risks.mean()), follow_up.events == 1
        hazards = relative_hazards(risks, centre)
        moments, failures, at_risk = follow_up.risk_sets(hazards)
        failed, moment = hazards[has_failed], np.searchsorted(moments, follow_up.times[has_failed])
        jumps = failures / at_risk
        for _ in range(_NEWTON_STEPS):  # Newton's steps, which start from Breslow's jumps
            exponents = (failed * jumps[moment]).clip(1e-100, _NEWTON_STEPS)
            terms = -failed / np.expm1(-exponents)
            slopes = np.bincount(moment, terms**2 * np.exp(-exponents), len(moments))
            jumps = (
                jumps + (np.bincount(moment, terms, len(moments)) - at_risk).clip(min=0) / slopes
            )
        steps = StepFunction(moments, np.r_[0, np.cumsum(jumps)])
        kept = _up_to_last(moments, _MOST_EVENT_TIMES)
        return Hazard(
            centre=centre,
            moments=kept.tolist(),
            cumulative=[0.0, *steps.at(kept).tolist()],
            follow_up=follow_up.times.max(),
        )

    @property
    def steps(self) -> StepFunction:
        return StepFunction(np.array(self.moments), np.array(self.cumulative))


def chances(
    hazards: Sequence[Hazard], risks: Floats, start: ArrayLike, end: ArrayLike
) -> tuple[Floats, Floats]:
    """For each row that is at risk at `start`, the chances by `end` of no event, and of the first.

    `risks` is `[rows, causes]`, with a log hazard for each of the competing `hazards`. With equal
    risks, these are Aalen and Johansen's estimates.
    """
    start, end = np.atleast_1d(start), np.atleast_1d(end)
    if len(risks) > _ROWS_AT_ONCE:
        pieces = (np.array_split(np.broadcast_to(e, len(risks)), 2) for e in (start, end))
        halves = zip(np.array_split(risks, 2), *pieces, strict=True)
        alive, incidence = np.hstack([chances(hazards, *half) for half in halves])
        return alive, incidence
    # Each event lowers the number at risk of the other, so both are summed over short intervals.
    moments = np.unique(np.concatenate([h.moments for h in hazards]) if hazards[1:] else [])
    inner = _up_to_last(moments[(moments > start.min()) & (moments < end.max())], _MOST_INTERVALS)
    edges = np.clip(np.r_[-np.inf, inner, np.inf][:, None], start, end)
    failing = [
        -np.expm1(-relative_hazards(risk, h.centre) * np.diff(h.steps.at(edges), axis=0))
        for risk, h in zip(risks.T, hazards, strict=True)
    ]
    total = np.sum(failing, axis=0)
    surviving = np.vstack([np.ones(len(risks)), (1 - total).clip(min=0).cumprod(axis=0)])
    return surviving[-1], (surviving[:-1] * failing[0] / total.clip(min=1)).sum(axis=0)


def _up_to_last(moments: Floats, most: int) -> Floats:
    """At most that many, evenly by rank and with the last."""
    return thinned(moments[::-1], most)[::-1]


class SurvivalCurve(Record):
    """The share of a group without an event, at each of `times`."""

    label: str
    times: list[float]
    observed: list[float]
    predicted: list[float] | None


def concordance(risk: Floats, follow_up: FollowUp) -> float | None:
    """Harrell's C: of the rows at risk that outlive an event, the share with a lower risk."""
    time, event, entry = follow_up
    # Latest first, and the censored before the failures of the same time, which they outlived.
    order = np.lexsort((event, -time))
    ranks = np.unique(risk, return_inverse=True)[1][order]
    time, event = time[order], event[order]
    starts = np.flatnonzero(np.r_[True, (np.diff(time) != 0) | (np.diff(event) != 0)])
    outlived_by = np.repeat(starts, np.diff(np.r_[starts, len(time)]))[event == 1]
    by_entry = np.argsort(-entry[order], kind="stable")
    not_entered = np.searchsorted(-entry[order][by_entry], -time[event == 1], side="right")
    if not (pairs := outlived_by.sum() - not_entered.sum()):
        return None
    bounds = ranks[event == 1] + np.array([[0], [1]])  # so that a tie counts half
    lower = _count_below(ranks, outlived_by, bounds)
    if not_entered.any():
        lower -= _count_below(ranks[by_entry], not_entered, bounds)
    return float(lower / 2 / pairs)


def _count_below(ranks: Indices, prefixes: Indices, bounds: Indices) -> int:
    """The sum over i of how many of `ranks[:prefixes[i]]` are below `bounds[..., i]`.

    A wavelet matrix (Claude and Navarro, 2012) settles one bit of the ranks at a time, in n log n.
    """
    ends, bounds = np.broadcast_to(prefixes, bounds.shape).ravel(), bounds.ravel()
    total, starts = 0, np.zeros_like(ends)
    for bit in reversed(range(int(ranks.max() + 1).bit_length())):
        is_zero, has_bit = (ranks >> bit) & 1 == 0, (bounds >> bit) & 1
        zeros = np.concatenate([[0], is_zero.cumsum()])
        total += int((zeros[ends] - zeros[starts]) @ has_bit)
        # Where each position goes, among the zeros and then among the ones.
        moved = np.concatenate([zeros, zeros[-1] + np.arange(len(zeros)) - zeros])
        starts, ends = moved[starts + has_bit * len(zeros)], moved[ends + has_bit * len(zeros)]
        ranks = np.concatenate([ranks.compress(is_zero), ranks.compress(~is_zero)])
    return total
