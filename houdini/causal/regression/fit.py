"""A flexible regression on a set of variables, and score tests of the terms that it omits."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.special import chdtrc, ndtri

from houdini.causal.regression.basis import Basis, BasisTerm
from houdini.causal.study import Subset
from houdini.common.columns import Floats, Indices
from houdini.outcomes.likelihoods import Gaussian, Likelihood, LikelihoodState

Coefficients: TypeAlias = Mapping[BasisTerm | None, Floats]
"""The coefficients of each term. None stands for the intercept."""

_MOST_STEPS = 30
_CONVERGED = 0.5  # in twice the log-likelihood; a score test is insensitive to so little
_EXTRA_ROWS_NEEDED = 3
_LEAST_RESIDUAL_SHARE = 1e-5


@dataclass(frozen=True)
class ScoreTest:
    """A chi-squared test of whether some functions would improve a fit."""

    statistic: float
    dof: int
    shifts: Floats
    """For each tested function alone, the coefficient that it would get."""
    z_scores: Floats

    @staticmethod
    def without_evidence(functions: int) -> "ScoreTest":
        return ScoreTest(0.0, 0, np.zeros(functions), np.zeros(functions))

    @property
    def p_value(self) -> float:
        return float(chdtrc(self.dof, self.statistic)) if self.dof else 1.0

    @property
    def z_value(self) -> float:
        """The p-value as a normal deviate, which still orders tests when the p-value underflows."""
        if (p_value := self.p_value) > 1e-300:
            return -float(ndtri(p_value))
        return max(37.0, float(np.sqrt(self.statistic - self.dof)))


def maximise(
    likelihood: Likelihood,
    design: Floats,
    start: Floats | None = None,
    converged: float = _CONVERGED,
    gram: Floats | None = None,
) -> tuple[Floats, LikelihoodState, Floats]:
    """The coefficients that maximise a ridge-penalised likelihood, with the state and curvature.

    `design` is `[functions, rows]`. Least squares is solved directly, from the design's `gram`
    matrix if that is at hand. Other families take Newton steps from `start`, or from zero.
    """
    if not isinstance(likelihood, Gaussian):
        return _newton(
            likelihood, design, np.zeros(len(design)) if start is None else start, converged
        )
    curvature = _with_ridge(design @ design.T if gram is None else gram, likelihood)
    beta = np.linalg.solve(curvature, design @ likelihood.y).astype(float, copy=False)
    return beta, likelihood.at(beta @ design), curvature


def _newton(
    likelihood: Likelihood, design: Floats, beta: Floats, converged: float
) -> tuple[Floats, LikelihoodState, Floats]:
    ridge, state = likelihood.ridge, likelihood.at(beta @ design)
    for _ in range(_MOST_STEPS):
        curvature = _with_ridge(likelihood.rough_curvature(design, design, state), likelihood)
        gradient = design @ state.residuals - ridge * beta
        step = np.linalg.solve(curvature, gradient)
        if gradient @ step < converged:
            break
        objective = state.log_likelihood - ridge * beta @ beta / 2
        for _ in range(_MOST_STEPS):
            state = likelihood.at((proposal := beta + step) @ design)
            if state.log_likelihood - ridge * proposal @ proposal / 2 > objective:
                break
            step /= 2
        beta = proposal
    return beta, state, curvature


def _with_ridge(curvature: Floats, likelihood: Likelihood) -> Floats:
    curvature.flat[:: len(curvature) + 1] += likelihood.ridge + 1e-12 * curvature.trace()
    return curvature


class Regression:
    """A fit of one response on the basis functions of a set of variables."""

    def __init__(
        self,
        likelihood: Likelihood,
        basis: Basis,
        subset: Subset,
        groups: Indices,
        start: Coefficients,
    ) -> None:
        """`start` comes from a similar set, and saves Newton's method some steps."""
        self.likelihood, self.groups = likelihood, groups
        self.units = int(np.count_nonzero(np.bincount(groups)))
        terms = basis.terms(subset, min(self.units, 2 * likelihood.information))
        blocks: dict[BasisTerm | None, Floats] = {
            None: np.ones((1, len(groups))),
            **{term: basis.block(term) for term in terms},
        }
        self.design = np.concatenate(list(blocks.values()))
        self.coefficients: Coefficients = {}
        self.has_enough_data = (
            likelihood.information > 0 and self.units > len(self.design) + _EXTRA_ROWS_NEEDED
        )
        if self.has_enough_data and isinstance(likelihood, Gaussian):
            _, self.state, self.curvature = maximise(
                likelihood, self.design, gram=basis.gram(terms)
            )
        elif self.has_enough_data:
            first = [start.get(term, np.zeros(len(block))) for term, block in blocks.items()]
            fitted, self.state, self.curvature = maximise(
                likelihood, self.design, np.concatenate(first)
            )
            ends = np.cumsum([len(block) for block in blocks.values()])
            self.coefficients = dict(zip(blocks, np.split(fitted, ends[:-1]), strict=True))

    def scan(self, block: Floats) -> Floats:
        """A rough z-score for adding each function alone: quick, but only good for screening."""
        if not self.has_enough_data:
            return np.zeros(len(block))
        overlap = self.likelihood.rough_curvature(self.design, block, self.state)
        sizes = np.square(block) @ self.state.weights
        unexplained = sizes - (overlap * np.linalg.solve(self.curvature, overlap)).sum(axis=0)
        unexplained = np.where(unexplained > _LEAST_RESIDUAL_SHARE * sizes, unexplained, np.inf)
        z_scores: Floats = (
            block @ self.state.residuals / np.sqrt(unexplained * (self.dispersion + 1e-6))
        )
        return z_scores

    @property
    def dispersion(self) -> float:
        if not isinstance(self.likelihood, Gaussian):
            # A fit to few events overstates their information.
            return 1 + len(self.design) / self.likelihood.information
        return -2 * self.state.log_likelihood / (len(self.groups) - len(self.design))

    def test(self, block: Floats, tolerance: float = 0.0) -> ScoreTest:
        """Whether the block's functions would improve the fit.

        The statistic is the generalised covariance between the outcome's residuals and the block's,
        both given the set. Coefficients of about `tolerance` count as zero.
        """
        if not self.has_enough_data or not len(block):
            return ScoreTest.without_evidence(len(block))
        likelihood, state = self.likelihood, self.state
        overlap = likelihood.rough_curvature(self.design, block, state)
        unexplained = block - np.linalg.solve(self.curvature, overlap).T @ self.design
        # Only the directions that the set does not itself explain can be tested.
        sizes = np.sqrt(np.square(block) @ state.weights).clip(min=1e-12)
        information = likelihood.curvature(unexplained, unexplained, state)
        shares, directions = np.linalg.eigh(information / np.outer(sizes, sizes))
        testable = directions[:, shares > _LEAST_RESIDUAL_SHARE] / sizes[:, None]
        if not testable.size:
            return ScoreTest.without_evidence(len(block))

        scores = likelihood.scores(unexplained, state)
        total = scores.sum(axis=1)
        if self.units < len(self.groups):
            scores = np.array([np.bincount(self.groups, row) for row in scores])
        inflation = self.units / (self.units - len(self.design))
        slack = 1e-12 * information
        if isinstance(likelihood, Gaussian):
            slack = slack + tolerance**2 * information @ information
        # The model's variance fails under uneven noise and groups, and the empirical one in small
        # environments with rare events or skewed noise. A set is rejected only if both reject it.
        variances = [self.dispersion * information + slack, inflation * scores @ scores.T + slack]
        projected = testable.T @ total
        statistic = min(
            projected @ np.linalg.solve(testable.T @ v @ testable, projected) for v in variances
        )
        spreads = np.sqrt(np.maximum(*map(np.diag, variances)).clip(min=1e-300))
        diagonal = np.diag(information)
        usable = diagonal > _LEAST_RESIDUAL_SHARE * sizes**2
        shifts, z_scores = total / np.where(usable, diagonal, np.inf), usable * total / spreads
        return ScoreTest(float(statistic), testable.shape[1], shifts, z_scores)
