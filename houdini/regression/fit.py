"""A flexible regression on a set of variables, and the scores of the terms that it omits."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from scipy.linalg import lu_factor, lu_solve

from houdini.common.columns import Floats, Indices
from houdini.regression.basis import Basis, BasisTerm, Subset
from houdini.regression.likelihoods import Gaussian, Likelihood
from houdini.regression.score_tests import LEAST_RESIDUAL_SHARE, BlockScores, ScoreTest
from houdini.regression.solver import maximise

TermCoefficients: TypeAlias = Mapping[BasisTerm | None, Floats]
"""The coefficients of each term. None stands for the intercept."""

_EXTRA_ROWS_NEEDED = 3
# Where a Real outcome has no noise, the fit still errs by this share of its deviation.
RESOLUTION = 0.005


class Regression:
    """A fit of one response on the basis functions of a set of variables."""

    def __init__(
        self,
        likelihood: Likelihood,
        basis: Basis,
        subset: Subset,
        groups: Indices,
        start: TermCoefficients,
        intercepts: Floats | None = None,
    ) -> None:
        """`start` comes from a similar set, and saves Newton's method some steps.

        `intercepts` are indicators of strata, to be fitted in place of a single intercept.
        """
        self.likelihood, self.groups = likelihood, groups
        self.units = int(np.count_nonzero(np.bincount(groups)))
        self.information = min(self.units, 2 * likelihood.information)
        self.terms = terms = basis.terms(subset, self.information)
        blocks: dict[BasisTerm | None, Floats] = {
            None: np.ones((1, len(groups))) if intercepts is None else intercepts,
            **{term: basis.block(term) for term in terms},
        }
        self.design = np.concatenate(list(blocks.values()))
        self.coefficients: TermCoefficients = {}
        self.has_enough_data = (
            likelihood.information > 0 and self.units > len(self.design) + _EXTRA_ROWS_NEEDED
        )
        if not self.has_enough_data:
            return
        first = np.concatenate([start.get(t, np.zeros(len(block))) for t, block in blocks.items()])
        gram = basis.gram(terms) if isinstance(likelihood, Gaussian) else None
        if gram is not None and intercepts is not None:
            across = intercepts @ self.design.T
            gram = np.vstack([across, np.hstack([across[:, len(intercepts) :].T, gram[1:, 1:]])])
        fitted, self.state, self.curvature = maximise(likelihood, self.design, first, gram=gram)
        ends = np.cumsum([len(block) for block in blocks.values()])
        self.coefficients = dict(zip(blocks, np.split(fitted, ends[:-1]), strict=True))

    def scan(self, block: Floats) -> Floats:
        """A rough z-score for adding each function alone: quick, but only good for screening."""
        if not self.has_enough_data:
            return np.zeros(len(block))
        overlap = self.likelihood.rough_curvature(self.design, block, self.state)
        sizes = np.square(block) @ self.state.weights
        unexplained = sizes - (overlap * self._solved(overlap)).sum(axis=0)
        unexplained = np.where(unexplained > LEAST_RESIDUAL_SHARE * sizes, unexplained, np.inf)
        z_scores: Floats = (
            block @ self.state.residuals / np.sqrt(unexplained * (self.dispersion + 1e-6))
        )
        return z_scores

    def _solved(self, overlap: Floats) -> Floats:
        solution: Floats = lu_solve(self._factors, overlap, check_finite=False)
        return solution

    @cached_property
    def _factors(self) -> tuple[Floats, Any]:
        factors: tuple[Floats, Any] = lu_factor(self.curvature, check_finite=False)
        return factors

    @property
    def dispersion(self) -> float:
        if not isinstance(self.likelihood, Gaussian):
            # A fit to few events overstates their information.
            return 1 + len(self.design) / self.likelihood.information
        return -2 * self.state.log_likelihood / (len(self.groups) - len(self.design))

    def test(self, block: Floats) -> ScoreTest:
        """Whether the block's functions would improve the fit."""
        if not self.has_enough_data or not len(block):
            return ScoreTest.without_evidence(len(block))
        return self.scores(block).test()

    def scores(self, block: Floats) -> BlockScores:
        """The generalised covariances of the outcome's and the block's residuals, given the set."""
        likelihood, state = self.likelihood, self.state
        overlap = likelihood.rough_curvature(self.design, block, state)
        unexplained = -self._solved(overlap).T @ self.design
        unexplained += block
        scores = likelihood.scores(unexplained, state)
        if self.units < len(self.groups):
            scores = np.array([np.bincount(self.groups, row) for row in scores])
        return BlockScores(
            total=scores.sum(axis=1),
            information=likelihood.curvature(unexplained, unexplained, state),
            empirical=self.units / (self.units - len(self.design)) * (scores @ scores.T),
            sizes=np.sqrt(np.square(block) @ state.weights).clip(min=1e-12),
            dispersion=self.dispersion,
            resolution=RESOLUTION if isinstance(likelihood, Gaussian) else 0.0,
        )

    def noise_deviation(self, added: BlockScores) -> float:
        """The noise's standard deviation, on the predictor's scale, once `added` is fitted too."""
        if not isinstance(self.likelihood, Gaussian):
            return self.likelihood.noise_deviation
        squares = max(-2 * self.state.log_likelihood - added.gain(), 0)
        dof = len(self.groups) - len(self.design) - len(added.total) + 1
        return float(np.sqrt(squares / max(dof, 1) + 1e-12))
