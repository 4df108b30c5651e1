"""Cox's partial likelihood, with Efron's handling of ties and with delayed entry."""

from typing import final

import numpy as np

from houdini.common.columns import Floats, Indices
from houdini.regression.likelihoods import Likelihood, LikelihoodState

_ROUGH_EVENT_TIMES = 100
_TINY = 1e-300


class _RiskSets:
    """The rows at risk at each of some `moments`. Both run from the latest to the earliest.

    `failures` counts the events at each moment.
    """

    def __init__(self, times: Floats, entries: Floats, moments: Floats, failures: Indices) -> None:
        self.failures, self.ends = failures, np.searchsorted(-times, -moments, side="right")
        # For each row, the first of the moments at which it is at risk, and the first after those.
        self.first = np.searchsorted(self.ends, np.arange(len(times)), side="right")
        self.stop = np.searchsorted(-moments, -entries, side="left")
        late = np.flatnonzero(self.stop < len(moments))
        self.late = late[np.argsort(self.stop[late], kind="stable")]
        self.not_entered = np.searchsorted(self.stop[self.late], np.arange(len(moments)), "right")

    def totals(self, values: Floats) -> Floats:
        """For each risk set, the sum over its rows."""
        starts = np.r_[0, self.ends[:-1]]
        totals: Floats = np.add.reduceat(values[..., : self.ends[-1]], starts, axis=-1).cumsum(-1)
        if len(self.late):
            sums = np.insert(values.take(self.late, axis=-1).cumsum(axis=-1), 0, 0, axis=-1)
            totals -= sums.take(self.not_entered, axis=-1)
        return totals

    def while_at_risk(self, increments: Floats) -> Floats:
        """For each row, the sum over the risk sets that it is in."""
        sums = np.zeros((*increments.shape[:-1], len(self.ends) + 1))
        sums[..., :-1] = increments[..., ::-1].cumsum(axis=-1)[..., ::-1]
        since_start = sums.take(self.first, axis=-1)
        return since_start - sums.take(self.stop, axis=-1) if len(self.late) else since_start

    def at_failure(self, values: Floats) -> Floats:
        """For each row that fails, the value of its risk set."""
        return values.take(self.first, axis=-1, mode="clip")

    def curvature(self, block: Floats, other: Floats, hazards: Floats) -> Floats:
        at_risk, weighted = self.totals(hazards).clip(min=_TINY), other * hazards
        other_means = self.totals(weighted) / at_risk
        block_means = other_means if block is other else self.totals(block * hazards) / at_risk
        weighted *= self.while_at_risk(self.failures / at_risk)
        curvature: Floats = block @ weighted.T - block_means @ (other_means * self.failures).T
        return curvature


class _EfronRiskSets(_RiskSets):
    """A risk set for each event. That of the k-th of d tied events lacks k / d of each."""

    def __init__(
        self, times: Floats, entries: Floats, moments: Floats, ties: Indices, failed: Indices
    ) -> None:
        super().__init__(times, entries, moments, np.ones(len(failed), np.intp))
        self.ties, self.failed, self.starts = ties, failed, np.cumsum(ties) - ties
        self.moment = np.repeat(np.arange(len(ties)), ties)
        self.shares = (np.arange(len(failed)) - self.starts[self.moment]) / ties[self.moment]

    def totals(self, values: Floats) -> Floats:
        tied = self._by_moment(values.take(self.failed, axis=-1)).take(self.moment, axis=-1)
        return super().totals(values).take(self.moment, axis=-1) - self.shares * tied

    def while_at_risk(self, increments: Floats) -> Floats:
        sums = super().while_at_risk(self._by_moment(increments))
        sums[..., self.failed] -= self._by_moment(increments * self.shares).take(self.moment, -1)
        return sums

    def at_failure(self, values: Floats) -> Floats:
        return super().at_failure(self._by_moment(values) / self.ties)

    def _by_moment(self, values: Floats) -> Floats:
        sums: Floats = np.add.reduceat(values, self.starts, axis=-1)
        return sums


@final
class Cox(Likelihood):
    """The partial likelihood. Rows run from the latest to the earliest.

    A row is at risk after its entry, up to and including its time.
    """

    unit = "log hazard"
    measure = "hazard_ratio"
    noise_deviation = np.pi / np.sqrt(6)
    needs_intercept = False

    def __init__(self, times: Floats, events: Floats, entries: Floats) -> None:
        self.events, self.information = events, int(events.sum())
        failed = np.flatnonzero(events)
        negated, ties = np.unique(-times[failed], return_counts=True)
        self.exact = (
            _RiskSets(times, entries, -negated, ties)
            if len(ties) == len(failed)
            else _EfronRiskSets(times, entries, -negated, ties, failed)
        )
        # Treating nearby event times as tied barely changes the curvature, and saves most work.
        last = np.flatnonzero(
            np.diff(np.arange(len(ties) + 1) * _ROUGH_EVENT_TIMES // max(len(ties), 1))
        )
        self.rough = _RiskSets(
            times, entries, -negated[last], np.diff(ties.cumsum()[last], prepend=0)
        )

    @staticmethod
    def order(*columns: Floats) -> Indices:
        return np.argsort(-columns[0], kind="stable")

    def at(self, predictor: Floats) -> LikelihoodState:
        risk = (predictor - predictor.max()).clip(min=-100)
        hazards, sets = np.exp(risk), self.exact
        at_risk = sets.totals(hazards).clip(min=hazards.min())
        expected = hazards * sets.while_at_risk(sets.failures / at_risk).clip(min=0)
        log_likelihood = float(self.events @ risk - sets.failures @ np.log(at_risk))
        return LikelihoodState(log_likelihood, self.events - expected, expected, risk)

    def curvature(self, block: Floats, other: Floats, state: LikelihoodState) -> Floats:
        return self.exact.curvature(block, other, np.exp(state.predictor))

    def rough_curvature(self, block: Floats, other: Floats, state: LikelihoodState) -> Floats:
        return self.rough.curvature(block, other, np.exp(state.predictor))

    def scores(self, block: Floats, state: LikelihoodState) -> Floats:
        hazards, sets = np.exp(state.predictor), self.exact
        at_risk = sets.totals(hazards).clip(min=hazards.min())
        means = sets.totals(block * hazards) / at_risk
        drift = sets.while_at_risk(means * sets.failures / at_risk) * hazards
        scores: Floats = block * state.residuals - sets.at_failure(means) * self.events + drift
        return scores
