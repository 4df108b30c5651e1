"""Nonlinear ICP (Heinze-Deml, Peters and Meinshausen, 2018): the invariant residual distribution.

A set passes if the residuals of an additive spline model have the same location (Wilcoxon's test,
each environment against the rest) and spread (Levene's test) in all environments.
"""

import numpy as np
from scipy.special import ndtr

from houdini.causal.invariance.protocol import Departures, InvarianceTest, residual_departures
from houdini.causal.study import Study
from houdini.common.columns import Floats, Indices
from houdini.regression.basis import Basis, Subset

_DIGITS = 7  # past these, the residuals of an exact fit are rounding error


class ResidualTest(InvarianceTest):
    """The invariant residual distribution test of nonlinear ICP.

    The study must have no missing values, and at least three rows in each environment.
    """

    def __init__(self, study: Study) -> None:
        super().__init__(study)
        self.basis = Basis(study.expansions(), np.arange(len(study)))
        self.y = (study.outcome.values - study.outcome.values.mean()) / study.outcome.values.std()
        self.codes = np.unique(study.environments, return_inverse=True)[1]

    @property
    def assumptions(self) -> list[str]:
        return ["The outcome is a sum of smooth curves of its causes, with one kind of noise."]

    def p_value(self, subset: Subset) -> float:
        return residual_p_value(self._residuals(subset), self.codes)

    def departures(self, subset: Subset) -> Departures:
        environments = len(self.study.environment_names)
        return residual_departures(self._residuals(subset), self.study.environments, environments)

    def _residuals(self, subset: Subset) -> Floats:
        terms = self.basis.terms(subset, len(self.y), additive=True)
        design = np.vstack([np.ones(len(self.y)), *map(self.basis.block, terms)])
        # Not `maximise`: in an exact fit, the bias from its ridge would decide the rank test.
        fitted = np.linalg.lstsq(design @ design.T, design @ self.y, rcond=1e-12)[0] @ design
        residuals: Floats = (self.y - fitted).round(_DIGITS)
        return residuals


def residual_p_value(residuals: Floats, codes: Indices) -> float:
    """The p-value for equal location and spread in all environments, which `codes` gives."""
    from scipy import stats  # slow to import, and the other methods do without it

    if np.ptp(residuals) == 0:
        return 1.0
    counts, ranks = np.bincount(codes), stats.rankdata(residuals)
    # One ranking serves every environment's test, and its variance allows for ties.
    spread = np.sqrt(ranks.var(ddof=1) * counts * (1 - counts / len(codes)))
    z_scores = (np.bincount(codes, ranks) - counts * ranks.mean()) / spread
    location = 2 * ndtr(-np.abs(z_scores).max()) * (len(counts) if len(counts) > 2 else 1)
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = stats.levene(*(residuals[codes == code] for code in range(len(counts)))).pvalue
    return float(min(1, 2 * np.fmin(location, scale)))
