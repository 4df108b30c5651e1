"""Estimates from censored times: hazards, survival curves and concordance."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from houdini.common.columns import Floats, Indices
from houdini.common.files import Record

_MOST_EVENT_TIMES = 1000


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


def breslow(times: Floats, events: Floats, hazards: Floats) -> StepFunction:
    """The cumulative hazard of a row whose relative hazard is 1."""
    event_times, rates = _rates(times, events, hazards)
    return StepFunction(event_times, np.r_[0, np.cumsum(rates)])


def kaplan_meier(times: Floats, events: Floats) -> StepFunction:
    event_times, rates = _rates(times, events, np.ones(len(times)))
    return StepFunction(event_times, np.r_[1, np.cumprod(1 - rates)])


def _rates(times: Floats, events: Floats, hazards: Floats) -> tuple[Floats, Floats]:
    distinct_times, time_index = np.unique(times, return_inverse=True)
    at_risk = np.bincount(time_index, hazards)[::-1].cumsum()[::-1]
    failures = np.bincount(time_index, events)
    return distinct_times[failures > 0], failures[failures > 0] / at_risk[failures > 0]


class Hazard(Record):
    """A program's cumulative baseline hazard at a risk of `centre`, from the training rows."""

    centre: float
    moments: list[float]
    cumulative: list[float]
    """The value before the first of the event times `moments`, and then from each one on."""
    follow_up: float

    @staticmethod
    def fit(risks: Floats, times: Floats, events: Floats) -> "Hazard":
        centre = float(risks.mean())
        steps = breslow(times, events, relative_hazards(risks, centre))
        kept = steps.moments[:: -math.ceil(len(steps.moments) / _MOST_EVENT_TIMES)][::-1]
        cumulative = [0.0, *steps.at(kept).tolist()]
        return Hazard(
            centre=centre, moments=kept.tolist(), cumulative=cumulative, follow_up=times.max()
        )

    def survival(self, risks: Floats, times: Floats) -> Floats:
        """`[rows, times]`: the chance of no event by each time."""
        baseline = StepFunction(np.array(self.moments), np.array(self.cumulative)).at(times)
        alive: Floats = np.exp(-np.outer(relative_hazards(risks, self.centre), baseline))
        return alive


class SurvivalCurve(Record):
    """The share of a group without an event, at each of `times`."""

    label: str
    times: list[float]
    observed: list[float]
    predicted: list[float] | None


def concordance(risk: Floats, time: Floats, event: Floats) -> float | None:
    """Harrell's C: among pairs whose order of failure is known, the share that risk gets right."""
    # Latest first, and the censored before the failures of the same time, which they outlived.
    order = np.lexsort((event, -time))
    ranks = np.unique(risk, return_inverse=True)[1][order]
    time, event = time[order], event[order]
    starts = np.flatnonzero(np.r_[True, (np.diff(time) != 0) | (np.diff(event) != 0)])
    outlived_by = np.repeat(starts, np.diff(np.r_[starts, len(time)]))[event == 1]
    if not outlived_by.sum():
        return None
    failure_ranks = ranks[event == 1]
    lower, not_higher = (_count_below(ranks, outlived_by, failure_ranks + tie) for tie in (0, 1))
    return float((lower + not_higher) / 2 / outlived_by.sum())


def _count_below(ranks: Indices, prefixes: Indices, bounds: Indices) -> int:
    """The sum over i of how many of `ranks[:prefixes[i]]` are below `bounds[i]`, in n log² n."""
    total, stride = 0, len(ranks) + 1
    # A prefix is a union of aligned blocks, one for each bit of its length.
    for bit in range(len(ranks).bit_length()):
        keys = np.sort((np.arange(len(ranks)) >> bit) * stride + ranks)
        has_bit = (prefixes >> bit) & 1 == 1
        block = (prefixes[has_bit] >> bit) - 1
        total += int(
            (np.searchsorted(keys, block * stride + bounds[has_bit]) - (block << bit)).sum()
        )
    return total
