"""The default test: given a set, are the outcome's means and slopes alike in all environments?"""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from typing import Self

import numpy as np
from scipy.special import chdtrc

from houdini.causal.invariance.protocol import Departures, InvarianceTest
from houdini.causal.regressions import RegressionRows, Regressions
from houdini.causal.study import Study
from houdini.common.columns import Floats
from houdini.regression.basis import DEFAULT_LIMITS, FINE_LIMITS, BasisLimits, Subset
from houdini.regression.fit import RESOLUTION, Regression
from houdini.regression.score_tests import Evidence, ScoreTest

NEGLIGIBLE_SHIFT = 0.05
"""A difference between environments, in standard deviations, that is too small to matter."""

_REJECTED_ON_MEANS = 1e-6
_ANY_SHIFT = 1e3
_LACK_OF_FIT = 0.01
_MOST_FUNCTIONS_ADDED = 400
_SHARES_OF_MEANS_AND_SLOPES = (0.9, 0.1)


class ScoreInvarianceTest(InvarianceTest):
    """Score tests of giving each environment its own intercept and slope on the prediction.

    Both may vary between environments by `tolerance`, in standard deviations of the set's noise.
    `limits` caps the size of the fits.
    """

    def __init__(
        self, study: Study, tolerance: float = 0.0, limits: BasisLimits = DEFAULT_LIMITS
    ) -> None:
        super().__init__(study)
        self.tolerance, self.regressions = tolerance, Regressions(study, limits)
        self._of_means: dict[Subset, Evidence] = {}
        self._evidence: dict[Subset, Evidence] = {}
        self._refitted: dict[Subset, Evidence | None] = {}
        self._finer: Regressions | None = None

    def with_tolerance(self, tolerance: float) -> Self:
        """The same test at another tolerance. The two share their evidence."""
        other = copy(self)
        other.tolerance = tolerance
        return other

    def with_limits(self, limits: BasisLimits) -> Self:
        """The same test with another basis. The two share no evidence."""
        other = type(self)(self.study, self.tolerance, limits)
        other.progress = self.progress
        return other

    def on(self, study: Study) -> Self:
        return type(self)(study, self.tolerance, self.regressions.limits)

    @property
    def assumptions(self) -> list[str]:
        model = (
            "Splines and products of the causes can follow their effect on the outcome, and there "
            "are enough rows for a large-sample test."
        )
        if self.study.outcome.is_continuous:
            model += f" Misses of about {RESOLUTION:.1%} of its deviation count as none."
        return [model]

    def p_value(self, subset: Subset) -> float:
        return self.invariance(subset).p_value

    def invariance(self, subset: Subset) -> Evidence:
        """The evidence against the set's invariance, which is cached."""
        found = (each.at(self.tolerance) for each in self._each_basis(subset, self.tolerance))
        return min(found, key=lambda evidence: evidence.z_value)

    def _means(self, subset: Subset) -> Evidence:
        if subset not in self._of_means:
            fits = self.regressions.fits(subset)
            self._of_means[subset] = Evidence.among(_test_of_means(*fit) for fit in fits)
        return self._of_means[subset]

    def _each_basis(
        self, subset: Subset, tolerance: float, level: float = _REJECTED_ON_MEANS
    ) -> Iterator[Evidence]:
        """The evidence from the usual basis, and from a finer one if the set was refitted."""
        # Most sets fail on their means, and the slopes would take as long again.
        if self._means(subset).at(tolerance).p_value < level:
            yield self._means(subset)
        else:
            if subset not in self._evidence:
                self._evidence[subset] = _evidence(self.regressions.fits(subset))
            yield self._evidence[subset]
        if finer := self._refitted.get(subset):
            yield finer

    def where_known(self, subset: Subset, also_known: Subset) -> Evidence:
        """The evidence against the set, from only the rows that have other variables too."""
        return _evidence(self.regressions.fits(subset, also_known)).at(self.tolerance)

    def rough_p_values(self, subset: Subset, extras: Sequence[Subset]) -> Floats:
        """The p-values of the means for the set with each of the extras, from its own fit alone.

        They are one Newton step away, which is exact for least squares and close wherever the
        extras add little. These must lack no value. A p-value that cannot be had is 1.
        """
        fits, optional = self.regressions.fits(subset), frozenset[int]().union(*extras)
        p_values = np.ones(len(extras))
        for sample, fit in fits:
            widths, count = sample.basis.added_terms(subset, optional), len(sample.environments)
            room = min(_MOST_FUNCTIONS_ADDED, fit.units // 2 - len(fit.design))
            if not fit.has_enough_data or sum(widths.values()) > room:
                continue
            scores = fit.scores(np.vstack([sample.environments, *map(sample.basis.block, widths)]))
            spread = self.tolerance * fit.noise_deviation(scores.part(slice(count)))
            needs = np.repeat([_bits(optional & {*term[1]}) for term in widths], [*widths.values()])
            choices = (count + np.flatnonzero(needs & ~_bits(extra) == 0) for extra in extras)
            share = _SHARES_OF_MEANS_AND_SLOPES[0] / len(fits)
            p_values = np.minimum(p_values, scores.p_values_after(count, spread, choices) / share)
        return p_values

    def least_shift(self, sets: Iterable[Subset], alpha: float) -> float:
        """The smallest tolerance at which one of the sets passes.

        For one set, this is a lower confidence bound on how far the environments shift the outcome.
        """
        least = np.inf
        for subset in sorted(sets, key=lambda subset: self.invariance(subset).z_value):
            for evidence in self._each_basis(subset, min(least, _ANY_SHIFT), alpha / 2):
                if least == np.inf or evidence.at(least).p_value > alpha:
                    least = evidence.least_tolerance(alpha)
            if not least:
                break
        return float(least)

    def is_testable(self, subset: Subset) -> bool:
        return self._means(subset).strongest.dof > 0

    def refit(self, subset: Subset) -> None:
        """From now on, test the set with a finer basis, if that fits better and rejects less.

        A fit that cannot follow the mechanism rejects the true causes, and lets an effect in.
        """
        if subset in self._refitted:
            return
        if self._finer is None:
            held = self.regressions.limits.with_held_values
            self._finer = Regressions(self.study, FINE_LIMITS._replace(with_held_values=held))
        fine_fits = self._finer.fits(subset)
        pairs = zip(fine_fits, self.regressions.fits(subset), strict=True)
        is_better = any(_fits_better(fine, usual) for (_, fine), (_, usual) in pairs)
        self._refitted[subset] = _evidence(fine_fits) if is_better else None

    def release_memory(self) -> None:
        """Free the caches whose size grows with the rows. The evidence is kept."""
        self.regressions.release_memory()
        self._finer = None

    def departures(self, subset: Subset) -> Departures:
        test = self.invariance(subset).strongest
        return Departures(test.shifts, test.z_scores)


def _bits(subset: Subset) -> int:
    return sum(1 << index for index in subset)


def _evidence(fits: Iterable[tuple[RegressionRows, Regression]]) -> Evidence:
    tests = (test for sample, fit in fits for test in _tests(sample, fit))
    return Evidence.among(tests, _SHARES_OF_MEANS_AND_SLOPES)


def _test_of_means(sample: RegressionRows, fit: Regression) -> ScoreTest:
    if not fit.has_enough_data:
        return ScoreTest.without_evidence(len(sample.environments))
    means = fit.scores(sample.environments)
    return means.test(fit.noise_deviation(means))


def _tests(sample: RegressionRows, fit: Regression) -> tuple[ScoreTest, ScoreTest]:
    """The tests of the environments' intercepts, and of their slopes on the fit's prediction."""
    count = len(sample.environments)
    if not fit.has_enough_data:
        return ScoreTest.without_evidence(count), ScoreTest.without_evidence(count)
    scores = fit.scores(np.vstack([sample.environments, sample.slopes(fit.state.predictor)]))
    means = scores.part(slice(count))
    deviation = fit.noise_deviation(means)
    return means.test(deviation), scores.after(count + 1).test(deviation)


def _fits_better(fine: Regression, usual: Regression) -> bool:
    added = len(fine.design) - len(usual.design)
    if added <= 0 or not (fine.has_enough_data and usual.has_enough_data):
        return False
    gain = 2 * (fine.state.log_likelihood - usual.state.log_likelihood) / (fine.dispersion + 1e-12)
    return bool(chdtrc(added, max(gain, 0)) < _LACK_OF_FIT)
