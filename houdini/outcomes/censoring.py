"""Estimates from censored times."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from houdini.common.columns import Floats, Indices


class Steps(NamedTuple):
    """A function of time that is `values[0]` before the first moment, and jumps at each."""

    moments: Floats
    values: Floats

    def at(self, times: ArrayLike) -> Floats:
        return self.values[np.searchsorted(self.moments, np.asarray(times), side="right")]


def breslow(times: Floats, events: Floats, hazards: Floats) -> Steps:
    """The cumulative hazard of a row whose relative hazard is 1."""
    moments, rates = _rates(times, events, hazards)
    return Steps(moments, np.r_[0, np.cumsum(rates)])


def kaplan_meier(times: Floats, events: Floats) -> Steps:
    moments, rates = _rates(times, events, np.ones(len(times)))
    return Steps(moments, np.r_[1, np.cumprod(1 - rates)])


def _rates(times: Floats, events: Floats, hazards: Floats) -> tuple[Floats, Floats]:
    moments, place = np.unique(times, return_inverse=True)
    at_risk = np.bincount(place, hazards)[::-1].cumsum()[::-1]
    failures = np.bincount(place, events)
    return moments[failures > 0], failures[failures > 0] / at_risk[failures > 0]


def censored_classes(
    times: Floats, events: Floats, cuts: Sequence[float], train: Indices
) -> tuple[Floats, Floats]:
    """For each row and class, the chance of what was seen; and the training rows' class shares.

    A row that was censored fits every later class. It fits the class in which it was censored as
    far as that class's events come later, which the training rows' Kaplan–Meier curve tells.
    """
    survival = kaplan_meier(times[train], events[train])
    at_ends = np.r_[1, survival.at(cuts), 0]
    shares, own = -np.diff(at_ends), np.searchsorted(cuts, times)
    still_to_come = (survival.at(times) - at_ends[own + 1]) / shares[own].clip(min=1e-12)
    fitting = 1.0 * ((np.arange(len(shares)) > own[:, None]) & (events == 0)[:, None])
    is_sure = (events == 1) | (own == len(cuts))
    fitting[np.arange(len(times)), own] = np.where(is_sure, 1, still_to_come)
    return fitting, shares
