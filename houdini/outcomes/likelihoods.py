"""The likelihoods of regressions, with the derivatives that score tests and Newton steps need.

A block of regressors is `[functions, rows]`. `losses.py` has the same families in torch, for
minibatches and autograd. These use NumPy, so that finding causes needs no torch.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, final

import numpy as np
from scipy.special import expit, logit

from houdini.common.columns import Flags, Floats, Indices
from houdini.outcomes.censoring import breslow, relative_hazards

_ROUGH_EVENT_TIMES = 100
_RESOLUTION = 1e-3  # errors below this share of the outcome's spread do not matter
_THRESHOLD_STEPS = 8


@dataclass(frozen=True)
class LikelihoodState:
    """A log-likelihood at one linear predictor, with residuals and Newton weights, `[rows]`."""

    log_likelihood: float
    residuals: Floats
    weights: Floats
    predictor: Floats


class Likelihood(ABC):
    """A regression family, bound to the observed values of some rows."""

    unit: ClassVar[str]
    """What a shift of the linear predictor is measured in."""
    ridge: ClassVar[float] = 0.5
    """The precision of a vague prior on each coefficient, which keeps separated classes finite."""
    needs_intercept: ClassVar[bool] = True
    """False if adding a constant to the predictor changes nothing."""
    is_logarithmic: ClassVar[bool] = True
    """Whether the predictor is a log odds or a log hazard, and not in the outcome's units."""
    noise_deviation: ClassVar[float] = 1.0
    """The standard deviation of the latent noise, where the family fixes it."""
    information: int
    """The effective sample size: all rows, the rarer class, or the events."""

    @abstractmethod
    def __init__(self, *columns: Floats) -> None: ...

    @staticmethod
    def order(*columns: Floats) -> Indices:
        """The order in which it needs its rows."""
        return np.arange(len(columns[0]))

    @abstractmethod
    def at(self, predictor: Floats) -> LikelihoodState:
        """The log-likelihood and its derivatives at a linear predictor, `[rows]`."""

    def inverse_link(self, fitted: Floats, time: float) -> Callable[[Floats], Floats]:
        """From a linear predictor to the expected value, given the `fitted` one of its own rows."""
        return lambda predictor: predictor

    def intercepts(self, predictor: Floats) -> list[float]:
        """Any constants of its own that predicting needs, at their best for this predictor."""
        return []

    def curvature(self, block: Floats, other: Floats, state: LikelihoodState) -> Floats:
        """The part of the information matrix between two blocks. `other` is the narrower."""
        if block is not other:
            return block @ (other * state.weights).T
        scaled = block * np.sqrt(state.weights)
        return scaled @ scaled.T

    def rough_curvature(self, block: Floats, other: Floats, state: LikelihoodState) -> Floats:
        """An approximation of `curvature` that is good enough for a Newton step."""
        return self.curvature(block, other, state)

    def scores(self, block: Floats, state: LikelihoodState) -> Floats:
        """Each row's share of the gradient."""
        return block * state.residuals


@final
class Gaussian(Likelihood):
    """Least squares, with unit variance. `y` is `[rows]`."""

    unit = "standard deviations of the outcome"
    ridge = 1e-6
    is_logarithmic = False

    def __init__(self, y: Floats) -> None:
        self.y, self.information, self.weights = y, len(y), np.ones(len(y))

    def at(self, predictor: Floats) -> LikelihoodState:
        residuals = self.y - predictor
        return LikelihoodState(
            -float(residuals @ residuals) / 2, residuals, self.weights, predictor
        )

    def curvature(self, block: Floats, other: Floats, state: LikelihoodState) -> Floats:
        return block @ other.T


@final
class Hyperbolic(Likelihood):
    """A smooth absolute error, with its scale profiled out. `y` is `[rows]`.

    It is nearly as efficient as least squares on Gaussian noise, and outliers hardly move it.
    """

    unit = "the outcome's units"
    is_logarithmic = False

    def __init__(self, y: Floats) -> None:
        self.y, self.information = y, len(y)
        self.least_scale = _RESOLUTION * (float(y.std()) or 1)

    def at(self, predictor: Floats) -> LikelihoodState:
        errors = self.y - predictor
        scale = 0.8 * float(np.abs(errors).mean()) + self.least_scale
        distances = np.sqrt(errors * errors + scale * scale)
        weights = 1 / (scale * distances)
        log_likelihood = -len(errors) * np.log(scale) - distances.sum() / scale
        return LikelihoodState(float(log_likelihood), errors * weights, weights, predictor)


@final
class Logistic(Likelihood):
    """Logistic regression. `y` is `[rows]`, of zeros and ones."""

    unit = "log odds"
    noise_deviation = np.pi / np.sqrt(3)

    def __init__(self, y: Floats) -> None:
        self.y, self.information = y, int(min(y.sum(), len(y) - y.sum()))

    def at(self, predictor: Floats) -> LikelihoodState:
        chance = expit(predictor).clip(1e-12, 1 - 1e-12)
        log_likelihood = float(np.log(np.abs(1 - self.y - chance)).sum())
        return LikelihoodState(log_likelihood, self.y - chance, chance * (1 - chance), predictor)

    def inverse_link(self, fitted: Floats, time: float) -> Callable[[Floats], Floats]:
        return lambda predictor: expit(predictor)


@final
class CumulativeLogit(Likelihood):
    """Proportional odds, with the thresholds profiled out.

    `likelihoods` is `[rows, classes]`: that of the observation under each class.
    """

    unit = "log odds"
    needs_intercept = False

    def __init__(self, likelihoods: Floats) -> None:
        self.steps, self.last = -np.diff(likelihoods.T, axis=0), likelihoods[:, -1]
        counts = (likelihoods / likelihoods.sum(axis=1, keepdims=True)).sum(axis=0) + 0.5
        self.marginal = logit(counts.cumsum()[:-1] / counts.sum())
        self.information = int(counts.sum() - counts.max())

    def at(self, predictor: Floats) -> LikelihoodState:
        below, chances, slopes = self._terms(np.array(self.intercepts(predictor)), predictor)
        shares = np.diff(below, axis=0, prepend=0, append=1)
        weights = (1 - (shares * shares * shares).sum(axis=0)) / 3 + 1e-12
        return LikelihoodState(
            float(np.log(chances).sum()), -slopes.sum(axis=0), weights, predictor
        )

    def intercepts(self, predictor: Floats) -> list[float]:
        # A spread in the predictor flattens the marginal odds by about this factor.
        thresholds = predictor.mean() + self.marginal * np.sqrt(1 + 0.35 * predictor.var())
        for _ in range(_THRESHOLD_STEPS):
            slopes = self._terms(thresholds, predictor)[2]
            gradient = slopes.sum(axis=1)
            step = np.linalg.solve(slopes @ slopes.T + 0.1 * np.eye(len(slopes)), gradient)
            thresholds = np.sort(thresholds + step.clip(-1, 1))
            if not gradient @ step > 0.01:
                break
        return list(thresholds.tolist())

    def _terms(self, thresholds: Floats, predictor: Floats) -> tuple[Floats, Floats, Floats]:
        """The cumulative chances, the rows' likelihoods, and their log-slopes by threshold."""
        below = expit(thresholds[:, None] - predictor)
        chances = (self.last + (self.steps * below).sum(axis=0)).clip(min=1e-12)
        return below, chances, self.steps * below * (1 - below) / chances


class _RiskSets:
    """The risk sets of the event times, latest first. Each is the rows before its `ends` entry."""

    def __init__(self, ends: Indices, failures: Indices, rows: int) -> None:
        self.ends, self.failures = ends, failures
        # For each row, the latest event time at which it is still at risk.
        self.moment = np.searchsorted(ends, np.arange(rows), side="right")

    def totals(self, values: Floats) -> Floats:
        starts = np.r_[0, self.ends[:-1]]
        parts: Floats = np.add.reduceat(values[..., : self.ends[-1]], starts, axis=-1)
        return parts.cumsum(axis=-1)

    def while_at_risk(self, increments: Floats) -> Floats:
        """For each row, the sum over the event times at which it is at risk."""
        sums = np.zeros((*increments.shape[:-1], len(self.ends) + 1))
        sums[..., :-1] = increments[..., ::-1].cumsum(axis=-1)[..., ::-1]
        return sums.take(self.moment, axis=-1)

    def curvature(self, block: Floats, other: Floats, hazards: Floats) -> Floats:
        at_risk, weighted = self.totals(hazards), other * hazards
        other_sums = self.totals(weighted)
        block_sums = other_sums if block is other else self.totals(block * hazards)
        weighted *= self.while_at_risk(self.failures / at_risk)
        curvature: Floats = (
            block @ weighted.T - block_sums @ (other_sums * self.failures / at_risk**2).T
        )
        return curvature


@final
class Cox(Likelihood):
    """The partial likelihood, with Breslow's ties. Rows run from the latest to the earliest."""

    unit = "log hazard"
    noise_deviation = np.pi / np.sqrt(6)
    needs_intercept = False

    def __init__(self, times: Floats, events: Floats) -> None:
        self.times, self.events, self.information = times, events, int(events.sum())
        negated_times, failures = np.unique(-times[events == 1], return_counts=True)
        ends = np.searchsorted(-times, negated_times, side="right")
        self.exact = _RiskSets(ends, failures, len(times))
        # Treating nearby event times as tied barely changes the curvature, and saves most work.
        last = np.flatnonzero(
            np.diff(np.arange(len(ends) + 1) * _ROUGH_EVENT_TIMES // max(len(ends), 1))
        )
        self.rough = _RiskSets(ends[last], np.diff(failures.cumsum()[last], prepend=0), len(times))

    @staticmethod
    def order(*columns: Floats) -> Indices:
        return np.argsort(-columns[0], kind="stable")

    def inverse_link(self, fitted: Floats, time: float) -> Callable[[Floats], Floats]:
        """The expected value is the chance of no event by `time`."""
        centre = fitted.mean()
        baseline = breslow(self.times, self.events, relative_hazards(fitted, centre)).at(time)
        return lambda predictor: np.exp(-baseline * relative_hazards(predictor, centre))

    def at(self, predictor: Floats) -> LikelihoodState:
        risk = (predictor - predictor.max()).clip(min=-100)
        hazards, sets = np.exp(risk), self.exact
        at_risk = sets.totals(hazards)
        expected = hazards * sets.while_at_risk(sets.failures / at_risk)
        log_likelihood = float(self.events @ risk - sets.failures @ np.log(at_risk))
        return LikelihoodState(log_likelihood, self.events - expected, expected, risk)

    def curvature(self, block: Floats, other: Floats, state: LikelihoodState) -> Floats:
        return self.exact.curvature(block, other, np.exp(state.predictor))

    def rough_curvature(self, block: Floats, other: Floats, state: LikelihoodState) -> Floats:
        return self.rough.curvature(block, other, np.exp(state.predictor))

    def scores(self, block: Floats, state: LikelihoodState) -> Floats:
        hazards, sets = np.exp(state.predictor), self.exact
        at_risk = sets.totals(hazards)
        means = sets.totals(block * hazards) / at_risk
        at_failure = means.take(sets.moment, axis=1, mode="clip") * self.events
        drift = sets.while_at_risk(means * sets.failures / at_risk) * hazards
        scores: Floats = block * state.residuals - at_failure + drift
        return scores


@dataclass(frozen=True)
class Response:
    """The left-hand side of one regression. An outcome with several classes needs several."""

    family: type[Likelihood]
    columns: tuple[Floats, ...]
    """The family's arguments, each `[rows]` for the whole study."""
    included: Flags | None = None
    """The rows that take part, if not all do."""
    centre: float = 0.0
    scale: float = 1.0
    """An expected value is `centre + scale * value` in the outcome's units."""

    @staticmethod
    def standardised(values: Floats) -> "Response":
        """Least squares on the values' standard scores."""
        centre, scale = values.mean(), values.std() or 1
        return Response(Gaussian, ((values - centre) / scale,), None, centre, scale)

    def rows(self, among: Indices) -> Indices:
        """Those of the given rows that take part, in the order that the family needs."""
        rows = among if self.included is None else among[self.included[among]]
        return rows[self.family.order(*(column[rows] for column in self.columns))]

    def likelihood(self, rows: Indices) -> Likelihood:
        """The family, bound to rows that the method `rows` returned."""
        return self.family(*(column[rows] for column in self.columns))
