"""Score tests of the terms that a regression omits, which can tolerate small coefficients."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np
from scipy.special import chdtrc, chdtri, ndtri

from houdini.common.columns import Floats, Indices

LEAST_RESIDUAL_SHARE = 1e-5
_MOST_NEWTON_STEPS = 100
_RIDGE = 1e-9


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
    deviation: float = 1.0
    """The unit of the tolerance, on the predictor's scale."""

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

    def passes_without_worst(self, level: float) -> bool:
        """Whether one function alone, of more than three, accounts for the rejection."""
        rest = max(self.statistic() - np.square(self.z_scores).max(), 0)
        return bool(self.dof > 2 and chdtrc(self.dof - 1, rest) > level)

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

    @property
    def spread(self) -> float:
        """An estimate of the coefficients' standard deviation, on the predictor's scale."""
        return max(test.least_tolerance(0.5) * test.deviation for test in self.tests)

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
            deviation=deviation,
        )

    def p_values_after(self, count: int, spread: float, choices: Iterable[Indices]) -> Floats:
        """The first `count` functions' p-value, as if each choice of the others had been fitted.

        Their coefficients may vary by `spread`. Fitting also lowers the scores' variance, and
        ignoring that errs towards passing.
        """
        first, total = self.part(slice(count)), self.total
        ridged = self.information + np.diag(_RIDGE * self.sizes**2)
        steps = ((c, np.linalg.solve(ridged[np.ix_(c, c)], total[c])) for c in choices)
        totals = np.array([first.total - step @ ridged[c, :count] for c, step in steps])
        if not (testable := first._testable()).size:
            return np.ones(len(totals))
        variances = first._variances() + spread**2 * first.information @ first.information
        scores = (totals @ testable).T
        statistics = (scores * np.linalg.solve(testable.T @ variances @ testable, scores)).sum(1)
        p_values: Floats = chdtrc(len(scores), statistics.min(axis=0))
        return p_values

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
