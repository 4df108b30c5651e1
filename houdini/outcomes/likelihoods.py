"""Least squares, logistic and Cox regression behind one face. Blocks are `[functions, rows]`."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, final

import numpy as np
from scipy.special import expit

from houdini.causal.study import Study
from houdini.common.columns import Floats, Indices

_MOST_ORDINAL_CUTS = 3
_ROUGH_MOMENTS = 100


@dataclass(frozen=True)
class State:
    """A likelihood at one linear predictor."""

    log_likelihood: float
    residuals: Floats
    weights: Floats
    predictor: Floats


class Likelihood(ABC):
    unit: ClassVar[str]
    """What a shift of the linear predictor is measured in."""
    ridge: ClassVar[float] = 0.5
    """The precision of a vague prior on each coefficient, which keeps separated classes finite."""
    information: int
    """How many rows tell us something: all of them, the rarer class, or the events."""

    @abstractmethod
    def at(self, predictor: Floats) -> State: ...

    def curvature(self, block: Floats, other: Floats, state: State) -> Floats:
        """The part of the information matrix between two blocks. `other` is the narrower."""
        if block is not other:
            return block @ (other * state.weights).T
        scaled = block * np.sqrt(state.weights)
        return scaled @ scaled.T

    def rough_curvature(self, block: Floats, other: Floats, state: State) -> Floats:
        """One that is close enough to steer a fit."""
        return self.curvature(block, other, state)

    def scores(self, block: Floats, state: State) -> Floats:
        """Each row's share of the gradient."""
        return block * state.residuals


@final
class Gaussian(Likelihood):
    unit = "standard deviations of the outcome"
    ridge = 1e-6

    def __init__(self, y: Floats) -> None:
        self.y, self.information, self.weights = y, len(y), np.ones(len(y))

    def at(self, predictor: Floats) -> State:
        residuals = self.y - predictor
        return State(-float(residuals @ residuals) / 2, residuals, self.weights, predictor)

    def curvature(self, block: Floats, other: Floats, state: State) -> Floats:
        return block @ other.T


@final
class Logistic(Likelihood):
    unit = "log odds"

    def __init__(self, y: Floats) -> None:
        self.y, self.information = y, int(min(y.sum(), len(y) - y.sum()))

    def at(self, predictor: Floats) -> State:
        chance = expit(predictor).clip(1e-12, 1 - 1e-12)
        log_likelihood = float(np.log(np.abs(1 - self.y - chance)).sum())
        return State(log_likelihood, self.y - chance, chance * (1 - chance), predictor)


class _RiskSets:
    """Moments of failure, latest first. Those at risk at each are the rows before its `end`."""

    def __init__(self, ends: Indices, failures: Indices, rows: int) -> None:
        self.ends, self.failures = ends, failures
        # For each row, the latest moment at which it is still at risk.
        self.moment = np.searchsorted(ends, np.arange(rows), side="right")

    def totals(self, values: Floats) -> Floats:
        starts = np.r_[0, self.ends[:-1]]
        parts: Floats = np.add.reduceat(values[..., : self.ends[-1]], starts, axis=-1)
        return parts.cumsum(axis=-1)

    def while_at_risk(self, increments: Floats) -> Floats:
        """For each row, the sum over the moments at which it is at risk."""
        sums = np.zeros((*increments.shape[:-1], len(self.ends) + 1))
        sums[..., :-1] = increments[..., ::-1].cumsum(axis=-1)[..., ::-1]
        return sums.take(self.moment, axis=-1)

    def curvature(self, block: Floats, other: Floats, hazards: Floats) -> Floats:
        at_risk, weighted = self.totals(hazards), other * hazards
        sums = self.totals(weighted)
        own = sums if block is other else self.totals(block * hazards)
        weighted *= self.while_at_risk(self.failures / at_risk)
        curvature: Floats = block @ weighted.T - own @ (sums * self.failures / at_risk**2).T
        return curvature


@final
class Cox(Likelihood):
    """The partial likelihood, with Breslow's ties. Rows run from the latest to the earliest."""

    unit = "log hazard"

    def __init__(self, times: Floats, events: Floats) -> None:
        self.events, self.information = events, int(events.sum())
        moments, failures = np.unique(-times[events == 1], return_counts=True)
        ends = np.searchsorted(-times, moments, side="right")
        self.exact = _RiskSets(ends, failures, len(times))
        # Treating neighbouring moments as tied barely changes the curvature, and saves most work.
        last = np.flatnonzero(
            np.diff(np.arange(len(ends) + 1) * _ROUGH_MOMENTS // max(len(ends), 1))
        )
        self.rough = _RiskSets(ends[last], np.diff(failures.cumsum()[last], prepend=0), len(times))

    def at(self, predictor: Floats) -> State:
        risk = (predictor - predictor.max()).clip(min=-100)
        hazards, sets = np.exp(risk), self.exact
        at_risk = sets.totals(hazards)
        expected = hazards * sets.while_at_risk(sets.failures / at_risk)
        log_likelihood = float(self.events @ risk - sets.failures @ np.log(at_risk))
        return State(log_likelihood, self.events - expected, expected, risk)

    def curvature(self, block: Floats, other: Floats, state: State) -> Floats:
        return self.exact.curvature(block, other, np.exp(state.predictor))

    def rough_curvature(self, block: Floats, other: Floats, state: State) -> Floats:
        return self.rough.curvature(block, other, np.exp(state.predictor))

    def scores(self, block: Floats, state: State) -> Floats:
        hazards, sets = np.exp(state.predictor), self.exact
        at_risk = sets.totals(hazards)
        means = sets.totals(block * hazards) / at_risk
        at_failure = means.take(sets.moment, axis=1, mode="clip") * self.events
        drift = sets.while_at_risk(means * sets.failures / at_risk) * hazards
        scores: Floats = block * state.residuals - at_failure + drift
        return scores


@dataclass(frozen=True)
class View:
    """One regression that speaks for the outcome. An outcome with several classes needs several."""

    rows: Indices
    y: Floats
    """For every row of the study."""
    kind: str
    events: Floats | None = None

    def likelihood(self, rows: Indices) -> Likelihood:
        if self.events is not None:
            return Cox(self.y[rows], self.events[rows])
        return Gaussian(self.y[rows]) if self.kind == "Real" else Logistic(self.y[rows])


def views_of(study: Study) -> list[View]:
    y, kind, rows = study.outcome.values, study.outcome.kind, np.arange(len(study))
    if kind == "Survival":
        return [View(np.argsort(-y, kind="stable"), y, kind, study.events)]
    if kind == "Real":
        return [View(rows, (y - y.mean()) / (y.std() or 1), kind)]
    classes, counts = np.unique(y, return_counts=True)
    if kind == "Ordinal" and len(classes) > 1:
        # Under proportional odds, every cut of the scale is a logistic regression.
        below = np.cumsum(counts)[:-1] / len(y)
        shares = np.linspace(0, 1, _MOST_ORDINAL_CUTS + 2)[1:-1, None]
        few = len(below) <= _MOST_ORDINAL_CUTS
        cuts = classes[:-1] if few else classes[np.unique(np.abs(below - shares).argmin(axis=1))]
        return [View(rows, (y > cut).astype(float), kind) for cut in cuts]
    # Under a multinomial logit, so is each class against the most frequent one.
    usual = classes[counts.argmax()] if len(classes) > 2 else classes[0]
    others = classes[classes != usual] if len(classes) > 1 else classes
    return [View(rows[(y == c) | (y == usual)], (y == c).astype(float), kind) for c in others]
