"""Sorting a study's variables into plausible causes, stable predictors and the rest."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from houdini.causal.invariance.results import CLEARLY, SubsetResults
from houdini.causal.invariance.score import NEGLIGIBLE_SHIFT, ScoreInvarianceTest
from houdini.causal.records import PlausibleBasis
from houdini.causal.selection import plausible
from houdini.causal.selection.screening import Screen
from houdini.causal.selection.stability import stable_set, varying_slopes
from houdini.regression.basis import Subset

_MARGIN = 1.5  # less than a certificate's, since a best estimate needs no guarantee
_MOST_COMPARED = 256


@dataclass(frozen=True)
class CauseSelection:
    """What the evidence suggests of the variables, with no error rate."""

    plausible: Subset
    stable: Subset
    """The best predictors against which there is no evidence."""
    unstable: Subset = frozenset()
    effects: Subset = frozenset()
    """Likely effects of the outcome, which may be stable or not."""


@dataclass(frozen=True)
class Selector:
    """Makes a `CauseSelection` from the results of a search over sets."""

    test: ScoreInvarianceTest
    results: SubsetResults
    screen: Screen
    least_shift: float | None
    """None if another test than `test` gave the results."""
    outlier: int | None
    """An environment without which a rejected set would pass."""
    certified: Subset
    earlier: Subset
    """The variables that cannot be effects of the outcome."""
    followers: Subset
    shortcuts: Subset
    """The variables whose slopes are already known to vary."""

    @cached_property
    def basis(self) -> PlausibleBasis:
        if not self.test.is_testable(frozenset()):
            return "gradient"
        if not len(self.results.informative):
            return "within_environments"
        p_value = self.test.with_tolerance(0).p_value(frozenset())
        if p_value > self.results.alpha / CLEARLY and not self.results.certified:
            # A network learns next to nothing from fewer rows than inputs.
            is_wide = len(self.test.study.variables) > len(self.test.study)
            return "within_environments" if is_wide else "gradient"
        is_exact = self._shift <= NEGLIGIBLE_SHIFT and self._start
        return "smallest_passing_set" if is_exact else "within_environments"

    def select(self, sensitive: Subset) -> CauseSelection:
        """`sensitive` are the variables with large gradient norms, if the basis needs them."""
        test, screen, alpha = self.test, self.screen, self.results.alpha
        if np.ptp(test.study.environments) == 0:
            causes = sensitive | self.certified
            return CauseSelection(causes, causes.union(screen.predictors(causes)))
        causes, varying = self._causes(sensitive)

        def predictors(excluded: Subset) -> Subset:
            return causes.union(screen.predictors(causes, varying | excluded))

        others = test.study.all_variables - causes - varying
        varying |= varying_slopes(screen, others, predictors, alpha)
        has_invariant_set = bool(len(self.results.informative))
        judge = test if has_invariant_set else self._lenient_test
        moved = self._moved - causes
        stable, breaking = stable_set(judge, screen, causes, varying | moved, alpha)
        effects = plausible.likely_effects(screen, stable, causes | self.earlier)
        if has_invariant_set:  # only a descendant of the outcome can break the set of its causes
            effects |= breaking - self.earlier
        return CauseSelection(causes, stable, varying | breaking | moved, effects | self.followers)

    def _causes(self, sensitive: Subset) -> tuple[Subset, Subset]:
        """The plausible causes, and the candidates for them whose slopes vary."""
        excluded, varying = self.followers | self.shortcuts, self.shortcuts
        while True:
            causes = self._candidates(sensitive, excluded) | self.certified
            found = varying_slopes(self.screen, causes, causes.difference, self.results.alpha)
            varying |= found
            if not (doubted := found - self.certified - self.earlier - excluded):
                return causes, varying
            excluded |= doubted

    def _candidates(self, sensitive: Subset, excluded: Subset) -> Subset:
        alpha = self.results.alpha
        if self.basis == "within_environments":
            return plausible.within_environments(
                self._lenient_test, self.screen, self.certified, self.earlier, excluded, alpha
            )
        test = self.test
        if self.basis == "smallest_passing_set":
            return plausible.grown_from(self._start, test, self.results, self.earlier, excluded)
        # The ε-ICP paper's rule, minus any effect of the outcome that an environment reveals.
        kept = sensitive - self._moved - excluded
        while kept and test.p_value(kept) < alpha / CLEARLY:
            kept -= {min(sorted(kept), key=lambda i: test.invariance(kept - {i}).z_value)}
        if kept == sensitive:
            return kept
        # What was removed may have masked a cause.
        return plausible.grown_from(kept, test, self.results, self.earlier, excluded)

    @cached_property
    def _moved(self) -> Subset:
        """If the environments leave the outcome alone, the strong predictors that they move."""
        if self.basis != "gradient":
            return frozenset()
        return plausible.moved_predictors(self.screen) - self.earlier

    @cached_property
    def _shift(self) -> float:
        """The least shift that the data demand."""
        if self.least_shift is not None:
            return self.least_shift if np.isfinite(self.least_shift) else 0.0
        if len(self.results.passing):
            return 0.0
        nearest = np.argsort(-self.results.p_values, kind="stable")[:_MOST_COMPARED]
        return self.test.least_shift(map(self.results.subset, nearest), self.results.alpha)

    @cached_property
    def _lenient_test(self) -> ScoreInvarianceTest:
        """A test that some set passes: without the outlier, or else at a larger tolerance."""
        if self.outlier is None:
            return self.test.with_tolerance(_MARGIN * self._shift + NEGLIGIBLE_SHIFT)
        others = self.test.study.without_environment(self.outlier)
        return self.test.on(others).with_tolerance(NEGLIGIBLE_SHIFT)

    @cached_property
    def _start(self) -> Subset:
        return plausible.smallest_passing_set(self.test.regressions, self.results)
