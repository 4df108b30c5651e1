"""The default test: given a set of variables, is the outcome's mean alike in all environments?"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from weakref import proxy

import numpy as np
from scipy.special import chdtrc, log_ndtr

from houdini.causal.icp.nearest import Departures
from houdini.causal.regression.basis import (
    FINE,
    USUAL,
    Basis,
    BasisLimits,
    BasisTerm,
    expansions_of,
)
from houdini.causal.regression.fit import Coefficients, Regression, ScoreTest
from houdini.causal.study import Study, Subset
from houdini.common.columns import Column, Floats, Indices
from houdini.outcomes.likelihoods import Likelihood, views_of

TOLERANCE = 0.005
_LACK_OF_FIT = 0.01


@dataclass(frozen=True)
class Evidence:
    """The strongest of several tests, with Bonferroni's correction."""

    strongest: ScoreTest
    tests: int

    @staticmethod
    def among(tests: Iterable[ScoreTest]) -> "Evidence":
        tests = list(tests)
        count = sum(test.freedom > 0 for test in tests)
        return Evidence(max(tests, key=lambda test: test.z_value), max(1, count))

    @property
    def p_value(self) -> float:
        return min(1.0, self.tests * self.strongest.p_value)

    @property
    def z_value(self) -> float:
        return self.strongest.z_value


@dataclass(frozen=True)
class _Sample:
    """One view of the outcome, on the rows that have certain variables."""

    likelihood: Likelihood
    basis: Basis
    groups: Indices
    environments: Floats


class ScoreInvarianceTest:
    """Each set is tested on the rows that have all of its variables: a filled gap would carry the
    environment's rate of gaps into the residuals."""

    def __init__(
        self, study: Study, tolerance: float = TOLERANCE, limits: BasisLimits = USUAL
    ) -> None:
        self.study, self.tolerance, self.limits = study, tolerance, limits
        self.expansions = expansions_of(study, limits)
        self._views = views_of(study)
        self._incomplete = frozenset(p for p, e in enumerate(self.expansions) if not e.known.all())
        self._coefficients: dict[Subset, list[Coefficients]] = {}
        # Through a proxy, so that no cycle keeps a dropped tester's large arrays alive.
        own = proxy(self)
        self._samples = lru_cache(maxsize=4)(
            lambda incomplete: ScoreInvarianceTest._draw_samples(own, incomplete)
        )
        self._fits = lru_cache(maxsize=2)(
            lambda subset, incomplete: ScoreInvarianceTest._fit(own, subset, incomplete)
        )
        self._evidence: dict[Subset, Evidence] = {}
        self._refitted: set[Subset] = set()

    @property
    def unit(self) -> str:
        return self._samples(frozenset())[0].likelihood.unit

    def p_value(self, subset: Subset) -> float:
        return self.invariance(subset).p_value

    def invariance(self, subset: Subset) -> Evidence:
        if subset not in self._evidence:
            self._evidence[subset] = self._invariance(subset)
        return self._evidence[subset]

    def is_testable(self, subset: Subset) -> bool:
        return self.invariance(subset).strongest.freedom > 0

    def refit(self, subset: Subset) -> None:
        """From now on, judge the set by a finer fit, if that fits better and rejects less.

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
        """Let go of all that grows with the rows and can be made again. The evidence stays."""
        self._samples.cache_clear()
        self._fits.cache_clear()
        vars(self).pop("_finer", None)

    @cached_property
    def _finer(self) -> "ScoreInvarianceTest":
        return ScoreInvarianceTest(
            self.study, self.tolerance, FINE._replace(with_held_values=self.limits.with_held_values)
        )

    def departures(self, subset: Subset) -> Departures:
        test = self.invariance(subset).strongest
        return Departures(test.shifts, test.z_scores)

    def relevance(self, place: int, given: Subset) -> Evidence:
        """Whether a variable improves a set's fit: as a line, as a curve, or in products."""
        incomplete = (given | {place}) & self._incomplete
        line: list[BasisTerm] = [("line", (place,))]
        products: list[BasisTerm] = [
            ("product", tuple(sorted((place, other)))) for other in sorted(given)
        ]
        options = [line, [*line, ("curve", (place,))], products]
        return Evidence.among(
            fit.test(np.concatenate([sample.basis.block(term) for term in terms]), self.tolerance)
            for sample, fit in zip(
                self._samples(incomplete), self._fits(given, incomplete), strict=True
            )
            for terms in filter(None, options)
        )

    def prospects(self, given: Subset) -> dict[int, float]:
        """For each other variable, the log of a rough p-value for its improving the set's fit."""
        others = [p for p in sorted(self.study.everything - given) if len(self.expansions[p].line)]
        if not others:
            return {}
        shapes = [self.expansions[p] for p in others]
        alone = [e.line if e.is_factor else np.vstack([e.line, e.bounded]) for e in shapes]
        partners = [row for p in sorted(given) for row in self.expansions[p].monotone[:1]]
        firsts = np.array([e.monotone[0] for e in shapes])
        starts = np.cumsum([0, *map(len, alone[:-1])])
        incomplete, stacked, best = (
            given & self._incomplete,
            np.vstack(alone),
            np.zeros(len(others)),
        )
        for sample, fit in zip(
            self._samples(incomplete), self._fits(given, incomplete), strict=True
        ):
            rows = sample.basis.rows
            found = [np.maximum.reduceat(np.abs(fit.scan(stacked.take(rows, axis=1))), starts)]
            found += [np.abs(fit.scan((firsts * p).take(rows, axis=1))) for p in partners]
            best = np.max([best, *found], axis=0)
        tests = len(self._views) * (np.array([len(block) for block in alone]) + len(partners))
        return dict(zip(others, (log_ndtr(-best) + np.log(2 * tests)).tolist(), strict=True))

    def movement(self, place: int, given: tuple[Column, ...] = ()) -> float:
        """The p-value for a variable's being distributed alike in every environment."""
        variable, expansion = self.study.variables[place], self.expansions[place]
        aspects = [replace(variable, kind="Category")]
        if not expansion.is_factor:  # location and spread
            aspects = [replace(variable, kind="Real", values=v) for v in expansion.bounded[:2]]
        rows = np.flatnonzero(variable.known)
        studies = [replace(self.study, variables=given, outcome=a, events=None) for a in aspects]
        p_values = [
            ScoreInvarianceTest(study.take(rows)).p_value(study.everything) for study in studies
        ]
        return min(1.0, len(p_values) * min(p_values))

    def _invariance(self, subset: Subset) -> Evidence:
        incomplete = subset & self._incomplete
        pairs = zip(self._samples(incomplete), self._fits(subset, incomplete), strict=True)
        return Evidence.among(
            fit.test(sample.environments, self.tolerance) for sample, fit in pairs
        )

    def _fit(self, subset: Subset, incomplete: Subset) -> list[Regression]:
        # An earlier fit of a similar set saves Newton steps.
        similar = (
            self._coefficients.get(subset - {place}) for place in sorted(subset, reverse=True)
        )
        starts: list[Coefficients] = next(filter(None, similar), [{}] * len(self._views))
        fits = [
            Regression(sample.likelihood, sample.basis, subset, sample.groups, start)
            for sample, start in zip(self._samples(incomplete), starts, strict=True)
        ]
        self._coefficients[subset] = [fit.coefficients for fit in fits]
        return fits

    def _draw_samples(self, incomplete: Subset) -> list[_Sample]:
        study, complete, samples = self.study, self.study.complete(incomplete), []
        codes = np.arange(len(study.environment_names))[:, None]
        for view in self._views:
            rows = view.rows[complete[view.rows]]
            indicators = (study.environments[rows] == codes).astype(float)
            basis = Basis(self.expansions, rows, self.limits)
            samples.append(_Sample(view.likelihood(rows), basis, study.groups[rows], indicators))
        return samples


def _fits_better(fine: Regression, usual: Regression) -> bool:
    added = len(fine.design) - len(usual.design)
    if added <= 0 or not (fine.is_possible and usual.is_possible):
        return False
    gain = 2 * (fine.state.log_likelihood - usual.state.log_likelihood) / (fine.dispersion + 1e-12)
    return bool(chdtrc(added, max(gain, 0)) < _LACK_OF_FIT)
