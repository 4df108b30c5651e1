"""Score tests of the terms that a regression omits, which can tolerate small coefficients."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np
from scipy.special import chdtrc, chdtri, ndtri

from houdini.common.columns import Floats

LEAST_RESIDUAL_SHARE = 1e-5
_MOST_NEWTON_STEPS = 100


@dataclass(frozen=True)
class ScoreTest:
    """A chi-squared test of whether some functions would improve a fit.

    With a `tolerance`, their coefficients may be random, with a standard deviation of that many
    deviations of the noise. This is the generalised Q statistic of random-effects meta-analysis.
    """

    squares: Floats
    """`[variances, dof]`: independent squared z-scores, under each estimate of the variance."""
    sensitivities: Floats
    """`[variances, dof]`: what a tolerance of 1 adds to each z-score's variance."""
    shifts: Floats
    """For each tested function alone, the coefficient that it would get."""
    z_scores: Floats

    @staticmethod
    def without_evidence(functions: int) -> "ScoreTest":
        none = np.zeros((1, 0))
        return ScoreTest(none, none, np.zeros(functions), np.zeros(functions))

    @property
    def dof(self) -> int:
        return int(self.squares.shape[1])

    def statistic(self, tolerance: float = 0.0) -> float:
        return float((self.squares / (1 + tolerance**2 * self.sensitivities)).sum(axis=1).min())

    def p_value(self, tolerance: float = 0.0) -> float:
        return float(chdtrc(self.dof, self.statistic(tolerance))) if self.dof else 1.0

    def z_value(self, tolerance: float = 0.0) -> float:
        """The p-value as a normal deviate, which still orders tests when the p-value underflows."""
        if (p_value := self.p_value(tolerance)) > 1e-300:
            return -float(ndtri(p_value))
        return max(37.0, float(np.sqrt(self.statistic(tolerance) - self.dof)))

    def least_tolerance(self, level: float) -> float:
        """The tolerance at which the p-value reaches `level`: a lower confidence bound."""
        if self.p_value() >= level:
            return 0.0
        critical, variances = chdtri(self.dof, level), np.zeros(len(self.squares))
        # The statistic's reciprocal is concave in the variance, so the steps never overshoot.
        for _ in range(_MOST_NEWTON_STEPS):
            scales = 1 + variances[:, None] * self.sensitivities
            statistics = (self.squares / scales).sum(axis=1)
            if (statistics < critical * (1 + 1e-9)).all():
                break
            slopes = (self.squares * self.sensitivities / scales**2).sum(axis=1)
            variances += statistics * (statistics / critical - 1) / slopes
        return float(np.sqrt(variances.min()))


@dataclass(frozen=True)
class Evidence:
    """Several tests at one tolerance, with Bonferroni's correction. They share α by `weights`."""

    tests: tuple[ScoreTest, ...]
    weights: tuple[float, ...]
    tolerance: float = 0.0

    @staticmethod
    def among(tests: Iterable[ScoreTest], weights: Iterable[float] = (1,)) -> "Evidence":
        """`weights` repeats as often as needed. A test without evidence takes no share."""
        pairs = list(zip(tests, cycle(weights)))
        pairs = [(test, weight) for test, weight in pairs if test.dof] or pairs[:1]
        total = sum(weight for _, weight in pairs)
        return Evidence(tuple(test for test, _ in pairs), tuple(w / total for _, w in pairs))

    def at(self, tolerance: float) -> "Evidence":
        return Evidence(self.tests, self.weights, tolerance)

    @property
    def strongest(self) -> ScoreTest:
        return max(self.tests, key=lambda test: test.z_value(self.tolerance))

    @property
    def p_value(self) -> float:
        pairs = zip(self.tests, self.weights, strict=True)
        return min(1.0, *(test.p_value(self.tolerance) / weight for test, weight in pairs))

    @property
    def z_value(self) -> float:
        return max(test.z_value(self.tolerance) for test in self.tests)

    def least_tolerance(self, alpha: float) -> float:
        """The tolerance from which the evidence no longer rejects at level `alpha`."""
        pairs = zip(self.tests, self.weights, strict=True)
        return max(test.least_tolerance(alpha * weight) for test, weight in pairs)


@dataclass(frozen=True)
class BlockScores:
    """The log-likelihood's gradient for some omitted functions, and estimates of its variance."""

    total: Floats
    information: Floats
    empirical: Floats
    """The variance from the rows' or the groups' own scores."""
    sizes: Floats
    """Each function's weighted norm, before the regression explained a part of it."""
    dispersion: float
    resolution: float
    """The size of a coefficient that may be mere fitting error."""

    def part(self, functions: slice) -> "BlockScores":
        return replace(
            self,
            total=self.total[functions],
            information=self.information[functions, functions],
            empirical=self.empirical[functions, functions],
            sizes=self.sizes[functions],
        )

    def after(self, count: int) -> "BlockScores":
        """The scores of the later functions, as if the first `count` had been fitted."""
        first = self.part(slice(count))._testable()
        weights = self.information[count:, :count] @ first @ first.T
        weights = np.hstack([-weights, np.eye(len(weights))])
        return replace(
            self,
            total=weights @ self.total,
            information=weights @ self.information @ weights.T,
            empirical=weights @ self.empirical @ weights.T,
            sizes=self.sizes[count:],
        )

    def gain(self) -> float:
        """How far fitting the functions would raise twice the log-likelihood."""
        return float(np.square(self.total @ self._testable()).sum())

    def test(self, deviation: float = 1.0) -> ScoreTest:
        """The test of the functions, whose tolerance is in units of `deviation`."""
        testable, information = self._testable(), self.information
        if not testable.size:
            return ScoreTest.without_evidence(len(self.total))
        random, variances = information @ information, self._variances()
        # In these directions, random coefficients of unit variance give independent unit scores.
        strengths, axes = np.linalg.eigh(testable.T @ random @ testable)
        directions = testable @ axes / np.sqrt(strengths.clip(min=1e-12 * strengths[-1]))
        noises, axes = np.linalg.eigh(directions.T @ variances @ directions)
        noises = noises.clip(min=1e-14 * noises.max())
        spreads = np.sqrt(variances.diagonal(axis1=1, axis2=2).max(axis=0).clip(min=1e-300))
        usable = information.diagonal() > LEAST_RESIDUAL_SHARE * self.sizes**2
        return ScoreTest(
            squares=np.square(self.total @ directions @ axes) / noises,
            sensitivities=deviation**2 / noises,
            shifts=self.total / np.where(usable, information.diagonal(), np.inf),
            z_scores=usable * self.total / spreads,
        )

    def _variances(self) -> Floats:
        """`[2, functions, functions]`: the model's estimate and the empirical one.

        The first fails under uneven noise and groups, and the second in small environments with
        rare events or skewed noise. A set is rejected only if both reject it.
        """
        information = self.information
        slack = 1e-12 * information + self.resolution**2 * (information @ information)
        variances: Floats = np.array([self.dispersion * information, self.empirical]) + slack
        return variances

    def _testable(self) -> Floats:
        """The combinations that the regression does not itself explain, of unit information."""
        shares, directions = np.linalg.eigh(self.information / np.outer(self.sizes, self.sizes))
        kept = shares > LEAST_RESIDUAL_SHARE
        testable: Floats = directions[:, kept] / self.sizes[:, None] / np.sqrt(shares[kept])
        return testable
