"""The regressions of a study's outcome on any set of its variables."""

from dataclasses import dataclass
from functools import lru_cache
from weakref import proxy

import numpy as np

from houdini.causal.study import Study
from houdini.common.columns import Floats, Indices
from houdini.regression.basis import DEFAULT_LIMITS, Basis, BasisLimits, Subset
from houdini.regression.fit import Regression, TermCoefficients
from houdini.regression.likelihoods import Likelihood

_LARGEST_Z_SCORE = 2.5  # a fit is least reliable in its tails, so they get no more leverage


@dataclass(frozen=True)
class RegressionRows:
    """One regression of the outcome, on the rows that have certain variables."""

    likelihood: Likelihood
    basis: Basis
    groups: Indices
    environments: Floats
    """`[environments, rows]`: an indicator of each environment."""

    def slopes(self, values: Floats) -> Floats:
        """`[1 + environments, rows]`: a line in the values, overall and in each environment."""
        z_scores = (values - values.mean()) / (values.std() or 1)
        line = z_scores.clip(-_LARGEST_Z_SCORE, _LARGEST_Z_SCORE)
        return np.vstack([line, self.environments * line])


class Regressions:
    """Fits the outcome on sets of variables, with bases no larger than `limits`.

    A pooled fit uses the rows that have all of its variables, since an imputed value would carry
    each environment's rate of missing values into the residuals. A `stratified` fit gives each
    environment its own intercept, which absorbs that. So it reads a missing value as the
    variable's mean.
    """

    def __init__(
        self, study: Study, limits: BasisLimits = DEFAULT_LIMITS, stratified: bool = False
    ) -> None:
        self.study, self.limits, self.stratified = study, limits, stratified
        self.expansions = study.expansions()
        self._responses = study.outcome.regressions()
        self._incomplete = frozenset(i for i, e in enumerate(self.expansions) if not e.known.all())
        self._coefficients: dict[Subset, list[TermCoefficients]] = {}
        self.release_memory()

    def fits(
        self, subset: Subset, also_known: Subset = frozenset()
    ) -> list[tuple[RegressionRows, Regression]]:
        """Each regression on the set, without the rows that lack one of `also_known`."""
        incomplete = (also_known if self.stratified else subset | also_known) & self._incomplete
        return list(zip(self._samples(incomplete), self._fits(subset, incomplete), strict=True))

    def fresh_fits(self, subset: Subset) -> list[tuple[RegressionRows, Regression]]:
        """The same, for a basis whose chosen terms have changed."""
        self._fits.cache_clear()
        return self.fits(subset)

    def release_memory(self) -> None:
        """Free the caches whose size grows with the rows."""
        # Through a proxy, so that no cycle keeps a discarded object's large arrays alive.
        weak = proxy(self)
        self._samples = lru_cache(maxsize=4)(
            lambda incomplete: Regressions._draw_samples(weak, incomplete)
        )
        self._fits = lru_cache(maxsize=2)(
            lambda subset, incomplete: Regressions._fit(weak, subset, incomplete)
        )

    def _fit(self, subset: Subset, incomplete: Subset) -> list[Regression]:
        # An earlier fit of the set, or of a similar one, saves Newton steps.
        smaller = (subset - {index} for index in sorted(subset, reverse=True))
        similar = map(self._coefficients.get, (subset, *smaller))
        starts: list[TermCoefficients] = next(filter(None, similar), [{}] * len(self._responses))
        fits = [
            Regression(s.likelihood, s.basis, subset, s.groups, start, self._intercepts(s))
            for s, start in zip(self._samples(incomplete), starts, strict=True)
        ]
        self._coefficients[subset] = [fit.coefficients for fit in fits]
        return fits

    def _intercepts(self, sample: RegressionRows) -> Floats | None:
        return sample.environments[np.unique(self.study.environments)] if self.stratified else None

    def _draw_samples(self, incomplete: Subset) -> list[RegressionRows]:
        study, complete, samples = self.study, self.study.complete(incomplete), []
        codes = np.arange(len(study.environment_names))[:, None]
        for response in self._responses:
            rows = response.rows(np.flatnonzero(complete))
            indicators = (study.environments[rows] == codes).astype(float)
            basis = Basis(self.expansions, rows, self.limits)
            samples.append(
                RegressionRows(response.likelihood(rows), basis, study.groups[rows], indicators)
            )
        return samples
