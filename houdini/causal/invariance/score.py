"""The default test: given a set of variables, is the outcome's mean alike in all environments?"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from weakref import proxy

import numpy as np
from scipy.special import chdtrc

from houdini.causal.invariance.protocol import TOLERANCE, Departures, InvarianceTest
from houdini.causal.regression.basis import (
    DEFAULT_LIMITS,
    FINE_LIMITS,
    Basis,
    BasisLimits,
    expansions_of,
)
from houdini.causal.regression.fit import Coefficients, Regression, ScoreTest
from houdini.causal.study import Study, Subset
from houdini.common.columns import Floats, Indices
from houdini.outcomes.likelihoods import Likelihood

_LACK_OF_FIT = 0.01


@dataclass(frozen=True)
class Evidence:
    """The strongest of several tests, with Bonferroni's correction."""

    strongest: ScoreTest
    tests: int

    @staticmethod
    def among(tests: Iterable[ScoreTest]) -> "Evidence":
        tests = list(tests)
        count = sum(test.dof > 0 for test in tests)
        return Evidence(max(tests, key=lambda test: test.z_value), max(1, count))

    @property
    def p_value(self) -> float:
        return min(1.0, self.tests * self.strongest.p_value)

    @property
    def z_value(self) -> float:
        return self.strongest.z_value


@dataclass(frozen=True)
class Sample:
    """One regression of the outcome, on the rows that have certain variables."""

    likelihood: Likelihood
    basis: Basis
    groups: Indices
    environments: Floats
    """`[environments, rows]`: an indicator of each environment."""


class ScoreInvarianceTest(InvarianceTest):
    """A score test of adding the environment to a flexible regression on the set.

    Each set is tested on the rows that have all of its variables. An imputed value would carry the
    environment's rate of missing values into the residuals. `limits` caps the size of the fits.
    """

    def __init__(
        self, study: Study, tolerance: float = TOLERANCE, limits: BasisLimits = DEFAULT_LIMITS
    ) -> None:
        super().__init__(study, tolerance)
        self.limits = limits
        self.expansions = expansions_of(study, limits)
        self._responses = study.outcome.regressions()
        self._incomplete = frozenset(i for i, e in enumerate(self.expansions) if not e.known.all())
        self._coefficients: dict[Subset, list[Coefficients]] = {}
        # Through a proxy, so that no cycle keeps a discarded test's large arrays alive.
        weak = proxy(self)
        self._samples = lru_cache(maxsize=4)(
            lambda incomplete: ScoreInvarianceTest._draw_samples(weak, incomplete)
        )
        self._fits = lru_cache(maxsize=2)(
            lambda subset, incomplete: ScoreInvarianceTest._fit(weak, subset, incomplete)
        )
        self._evidence: dict[Subset, Evidence] = {}
        self._refitted: set[Subset] = set()

    @property
    def assumptions(self) -> list[str]:
        model = (
            "Splines and products of the causes can follow their effect on the outcome, and there "
            "are enough rows for a large-sample test."
        )
        if self.study.outcome.is_continuous:
            model += f" Misses of about {self.tolerance:.1%} of its deviation count as none."
        return [model]

    def p_value(self, subset: Subset) -> float:
        return self.invariance(subset).p_value

    def invariance(self, subset: Subset) -> Evidence:
        """The evidence against the set's invariance, which is cached."""
        if subset not in self._evidence:
            self._evidence[subset] = self._invariance(subset)
        return self._evidence[subset]

    def is_testable(self, subset: Subset) -> bool:
        return self.invariance(subset).strongest.dof > 0

    def refit(self, subset: Subset) -> None:
        """From now on, test the set with a finer basis, if that fits better and rejects less.

        A fit that cannot follow the mechanism rejects the true causes, and lets an effect in.
        """
        if subset not in self._refitted:
            self._refitted.add(subset)
            incomplete = subset & self._incomplete
            pairs = zip(
                self._fits(subset, incomplete), self._finer._fits(subset, incomplete), strict=True
            )
            if any(_fits_better(fine, usual) for usual, fine in pairs):
                both = self.invariance(subset), self._finer.invariance(subset)
                self._evidence[subset] = min(both, key=lambda evidence: evidence.z_value)
            self._finer._fits.cache_clear()

    def release_memory(self) -> None:
        """Free the caches whose size grows with the rows. The evidence is kept."""
        self._samples.cache_clear()
        self._fits.cache_clear()
        vars(self).pop("_finer", None)

    @cached_property
    def _finer(self) -> "ScoreInvarianceTest":
        return ScoreInvarianceTest(
            self.study,
            self.tolerance,
            FINE_LIMITS._replace(with_held_values=self.limits.with_held_values),
        )

    def departures(self, subset: Subset) -> Departures:
        test = self.invariance(subset).strongest
        return Departures(test.shifts, test.z_scores)

    def fits(
        self, subset: Subset, also_known: Subset = frozenset()
    ) -> list[tuple[Sample, Regression]]:
        """Each regression on the set, fitted to the rows that have it and `also_known`."""
        incomplete = (subset | also_known) & self._incomplete
        return list(zip(self._samples(incomplete), self._fits(subset, incomplete), strict=True))

    def _invariance(self, subset: Subset) -> Evidence:
        return Evidence.among(
            fit.test(sample.environments, self.tolerance) for sample, fit in self.fits(subset)
        )

    def _fit(self, subset: Subset, incomplete: Subset) -> list[Regression]:
        # An earlier fit of a similar set saves Newton steps.
        similar = (
            self._coefficients.get(subset - {index}) for index in sorted(subset, reverse=True)
        )
        starts: list[Coefficients] = next(filter(None, similar), [{}] * len(self._responses))
        fits = [
            Regression(sample.likelihood, sample.basis, subset, sample.groups, start)
            for sample, start in zip(self._samples(incomplete), starts, strict=True)
        ]
        self._coefficients[subset] = [fit.coefficients for fit in fits]
        return fits

    def _draw_samples(self, incomplete: Subset) -> list[Sample]:
        study, complete, samples = self.study, self.study.complete(incomplete), []
        codes = np.arange(len(study.environment_names))[:, None]
        for response in self._responses:
            rows = response.rows(np.flatnonzero(complete))
            indicators = (study.environments[rows] == codes).astype(float)
            basis = Basis(self.expansions, rows, self.limits)
            samples.append(Sample(response.likelihood(rows), basis, study.groups[rows], indicators))
        return samples


def _fits_better(fine: Regression, usual: Regression) -> bool:
    added = len(fine.design) - len(usual.design)
    if added <= 0 or not (fine.has_enough_data and usual.has_enough_data):
        return False
    gain = 2 * (fine.state.log_likelihood - usual.state.log_likelihood) / (fine.dispersion + 1e-12)
    return bool(chdtrc(added, max(gain, 0)) < _LACK_OF_FIT)
