"""The likelihoods of regressions, with the derivatives that score tests and Newton steps need.

A block of regressors is `[functions, rows]`. `losses.py` has the same families in torch, for
minibatches and autograd. These use NumPy, so that finding causes needs no torch.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, TypeAlias, final

import numpy as np
from scipy.special import expit, gammaln, kl_div, logit

from houdini.common.columns import Flags, Floats, Indices

Measure: TypeAlias = Literal["difference", "odds_ratio", "hazard_ratio", "rate_ratio"]

_RESOLUTION = 1e-3  # errors below this share of the outcome's spread do not matter
_BEND = 3  # in mean absolute errors
_THRESHOLD_STEPS = 8
_ROWS_IN_CACHE = 4096  # a weighted copy of more would have to go to memory and back
_SHAPES = np.array([0.15, 0.4, 1, 2.5, 6, 20, 100, 10_000])[:, None]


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
    measure: ClassVar[Measure] = "difference"
    """What a coefficient gives: itself, or as a ratio its exponential."""
    has_reliable_variance: ClassVar[bool] = True
    """Whether the mean fixes the variance. If not, intervals need the empirical one."""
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

    def intercepts(self, predictor: Floats) -> list[float]:
        """Any constants of its own that predicting needs, at their best for this predictor."""
        return []

    def curvature(self, block: Floats, other: Floats, state: LikelihoodState) -> Floats:
        """The part of the information matrix between two blocks. `other` is the narrower."""
        total = np.zeros((len(block), len(other)))
        for start in range(0, len(state.weights), _ROWS_IN_CACHE):
            rows = slice(start, start + _ROWS_IN_CACHE)
            if block is other:
                scaled = block[:, rows] * np.sqrt(state.weights[rows])
                total += scaled @ scaled.T
            else:
                total += block[:, rows] @ (other[:, rows] * state.weights[rows]).T
        return total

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
    has_reliable_variance = False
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
    """A squared error that turns linear for outliers, with its scale profiled out. `y` is `[rows]`.

    It follows the mean of a skewed outcome nearly as least squares does, and resists a gross error.
    Each row's noise is in proportion to its entry in `spreads`.
    """

    unit = "the outcome's units"
    is_logarithmic = False

    def __init__(self, y: Floats, spreads: Floats | None = None) -> None:
        self.y, self.information = y, len(y)
        # With a geometric mean of 1, likelihoods under different spreads can be compared.
        self.spreads = None if spreads is None else spreads / np.exp(np.log(spreads).mean())
        centred = y - y.mean() if self.spreads is None else y / self.spreads
        self.least_scale = _RESOLUTION * (float(np.sqrt(np.mean(centred**2))) or 1)

    def at(self, predictor: Floats) -> LikelihoodState:
        errors = self.y - predictor
        if self.spreads is None:
            return self._at(errors, predictor)
        state = self._at(errors / self.spreads, predictor)
        parts = state.residuals / self.spreads, state.weights / self.spreads**2
        return LikelihoodState(state.log_likelihood, *parts, predictor)

    def _at(self, errors: Floats, predictor: Floats) -> LikelihoodState:
        bend = _BEND * float(np.abs(errors).sum()) / len(errors) + self.least_scale
        stretches = np.sqrt(1 + np.square(errors / bend))
        # The root mean squared error, but for the outliers.
        scale = bend * np.sqrt(2 * (stretches.sum() / len(errors) - 1)) + self.least_scale
        weights = 1 / (scale * scale * stretches)
        log_likelihood = -len(errors) * np.log(scale)
        return LikelihoodState(float(log_likelihood), errors * weights, weights, predictor)


@final
class Logistic(Likelihood):
    """Logistic regression. `y` is `[rows]`, of zeros and ones."""

    unit = "log odds"
    measure = "odds_ratio"
    noise_deviation = np.pi / np.sqrt(3)

    def __init__(self, y: Floats) -> None:
        self.y, self.information = y, int(min(y.sum(), len(y) - y.sum()))

    def at(self, predictor: Floats) -> LikelihoodState:
        chance = expit(predictor).clip(1e-12, 1 - 1e-12)
        log_likelihood = float(np.log(np.abs(1 - self.y - chance)).sum())
        return LikelihoodState(log_likelihood, self.y - chance, chance * (1 - chance), predictor)


@final
class CumulativeLogit(Likelihood):
    """Proportional odds, with the thresholds profiled out.

    `likelihoods` is `[rows, classes]`: that of the observation under each class.
    """

    unit = "log odds"
    measure = "odds_ratio"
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


@final
class Poisson(Likelihood):
    """A quasi-likelihood for counts, whose dispersion is profiled out and is at least 1.

    The predictor is the log of the rate for each unit of `exposures`.
    """

    unit = "log rate"
    measure = "rate_ratio"
    noise_deviation = np.pi / np.sqrt(6)
    has_reliable_variance = False

    def __init__(self, counts: Floats, exposures: Floats) -> None:
        self.counts, self.exposures = counts, exposures
        self.information = int(np.count_nonzero(counts))

    def at(self, predictor: Floats) -> LikelihoodState:
        means, rows = self.exposures * np.exp(predictor.clip(-100, 100)), len(predictor)
        deviance = 2 * float(kl_div(self.counts, means).sum())
        dispersion = max(1.0, deviance / rows)
        log_likelihood = -(deviance / dispersion + rows * np.log(dispersion)) / 2
        residuals = (self.counts - means) / dispersion
        return LikelihoodState(log_likelihood, residuals, means / dispersion, predictor)


@final
class NegativeBinomial(Likelihood):
    """Overdispersed counts, with the shape profiled out over a grid. The arguments are Poisson's.

    Unlike the quasi-likelihood, it does not let a few large counts decide between formulas.
    """

    unit = "log rate"

    def __init__(self, counts: Floats, exposures: Floats) -> None:
        self.counts, self.offsets = counts, np.log(exposures)
        self.information = int(np.count_nonzero(counts))
        normalisers = gammaln(counts + _SHAPES) - gammaln(_SHAPES) + _SHAPES * np.log(_SHAPES)
        self.constants = (normalisers - gammaln(counts + 1)).sum(axis=1)

    def at(self, predictor: Floats) -> LikelihoodState:
        logs = (predictor + self.offsets).clip(-100, 100)
        means = np.exp(logs)
        by_shape = self.constants - ((self.counts + _SHAPES) * np.log(_SHAPES + means)).sum(axis=1)
        damping = 1 + means / _SHAPES[by_shape.argmax()]
        log_likelihood = float(by_shape.max() + self.counts @ logs)
        residuals = (self.counts - means) / damping
        return LikelihoodState(log_likelihood, residuals, means / damping, predictor)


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
    """In the outcome's units, a linear predictor is `centre + scale * value`."""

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
