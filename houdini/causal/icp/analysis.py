"""The evidence on one study's causes: from invariance, and from randomisation."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from houdini.causal.icp import data_checks
from houdini.causal.icp.methods import SubsetSearch
from houdini.causal.icp.options import IcpOptions
from houdini.causal.invariance.protocol import InvarianceTest
from houdini.causal.invariance.results import CLEARLY, SubsetResults
from houdini.causal.invariance.score import ScoreInvarianceTest
from houdini.causal.randomisation import Trial
from houdini.causal.records import Gradients, Ground, Status
from houdini.causal.selection.screening import Screen
from houdini.causal.selection.selector import CauseSelection, Selector
from houdini.causal.study import Study
from houdini.common.choices import METHODS, imported
from houdini.common.cores import one_thread
from houdini.common.progress import SILENT, Progress
from houdini.common.seeds import seed_for
from houdini.errors import listing
from houdini.regression.basis import HELD_VALUE_LIMITS, Subset

_CLEAR_PASS = 2  # as a multiple of α
_SHOWS_POWER = 0.001
_IS_SHORTCUT = "It is a shortcut: its relation to the outcome differs between environments."


class Analysis:
    """An analysis of one study. The sets are tested on construction.

    `notes` says what the caller left out of the study. `trial` is the same study with the
    environments in which it was randomised, if the caller has merged some.
    """

    def __init__(
        self,
        study: Study,
        options: IcpOptions,
        notes: Iterable[str] = (),
        trial: Study | None = None,
        progress: Progress = SILENT,
    ) -> None:
        self.options, self.method, self.notes = options, METHODS[options.method], list(notes)
        self.names = [variable.name for variable in study.variables]
        trial = trial or study
        if options.follow:
            self.notes.append(f"Not tested, as they follow the outcome: {listing(options.follow)}.")
        candidates = study.columns(study.all_variables - study.subset(options.follow))
        study = replace(study, variables=candidates)
        if self.method.is_classical:
            study = data_checks.complete_independent_rows(study, options.method, self.notes)
        else:
            study = data_checks.balanced_sample(study, seed_for(options.seed, "rows"), self.notes)
        self.study = data_checks.without_constants(study, self.notes)
        self.has_environments = bool(np.ptp(self.study.environments) > 0)
        if not self.has_environments and any(study.environment_names):
            name = study.environment_names[study.environments[0]]
            self.notes.append(f"There is only one environment to test in: {name}.")
        self.share = 1 / max(1, self.has_environments + bool(options.randomised))
        """The share of α that invariance gets, and that randomisation gets."""
        self.screen = Screen(self.study)
        with one_thread():  # the matrices are too small to share among threads
            self.trial = Trial(
                trial, options.randomised, options.precede, self.share * options.alpha
            )
            self.search = self._search(replace(options, alpha=self.share * options.alpha), progress)
        self.selection_test = self._selection_test()
        if (limits := self.selection_test.regressions.limits).with_held_values:
            self.screen = Screen(self.study, limits)
        self.results, self.test = self.search.results, self.search.test
        self.notes += [*self.trial.notes, *self.search.notes]
        self._selections: dict[tuple[str, ...], CauseSelection] = {}
        self.release_memory()

    def _search(self, options: IcpOptions, progress: Progress) -> SubsetSearch:
        study = self.study
        test: InvarianceTest = imported(self.method.test)(study)
        test.progress = progress
        if not self.has_environments:
            only_empty = SubsetResults.of({frozenset(): 1.0}, len(study.variables), options.alpha)
            return SubsetSearch(only_empty, test, ScoreInvarianceTest(study))
        search: SubsetSearch = imported(self.method.search)(test, self.screen, options)
        return search

    def _selection_test(self) -> ScoreInvarianceTest:
        """Where experiments fix values, a misfit at those would make true causes look unstable."""
        test, has_shift = self.search.score_test, bool(self.search.least_shift)
        may_misfit = has_shift and test.regressions.with_held_values
        if may_misfit and test.regressions.limits != HELD_VALUE_LIMITS:
            return test.with_limits(HELD_VALUE_LIMITS)
        return test

    def release_memory(self) -> None:
        self.search.score_test.release_memory()
        self.selection_test.release_memory()
        self.screen.regressions.release_memory()

    @cached_property
    def withheld(self) -> dict[int, str]:
        """The variables that invariance must not certify, each with the reason."""
        results, fragile = self.results, {}
        best = results.p_values[results.informative].max(initial=0)
        if best < _CLEAR_PASS * results.alpha and not self.method.is_classical:
            reason = f"No set passes clearly: the best has a p-value of only {best:.2g}."
            fragile = dict.fromkeys(results.certified, reason)
        shortcuts = results.certified & self.study.subset(self.options.shortcuts)
        return {**fragile, **self.search.withheld, **dict.fromkeys(shortcuts, _IS_SHORTCUT)}

    @property
    def invariant_causes(self) -> Subset:
        """The variables that invariance certifies."""
        return self.results.certified.difference(self.withheld)

    @property
    def certified_by(self) -> dict[str, Ground]:
        grounds: dict[str, Ground] = {}
        grounds |= dict.fromkeys(self.study.names(self.invariant_causes), "invariance")
        grounds |= dict.fromkeys(self.trial.certified, "randomisation")
        return {name: grounds[name] for name in self.names if name in grounds}

    @property
    def certified(self) -> list[str]:
        return list(self.certified_by)

    @property
    def status(self) -> Status:
        if self.certified:
            return "identified"
        return "undetermined" if len(self.results.passing) else "no_invariant_set"

    @cached_property
    def selector(self) -> Selector:
        study, search = self.study, self.search
        return Selector(
            self.selection_test,
            self.results,
            self.screen,
            search.least_shift,
            search.outlier,
            certified=study.subset(self.certified),
            earlier=study.subset(self.options.earlier),
            followers=search.followers,
            shortcuts=study.subset(self.options.shortcuts),
        )

    @property
    def needs_gradients(self) -> bool:
        """Whether the outcome is alike in all environments, so that no set points to a cause."""
        return self.selector.basis == "gradient"

    def selection(self, gradients: Gradients | None) -> CauseSelection:
        """The lists that have no error rate. `gradients` is used only if `needs_gradients`."""
        sensitive = tuple(gradients.above_epsilon if gradients and self.needs_gradients else ())
        if sensitive not in self._selections:
            with one_thread():
                found = self.selector.select(self.study.subset(sensitive))
                self._refit_if_rejected({found.plausible, found.stable})
            self._selections[sensitive] = found
        return self._selections[sensitive]

    def _refit_if_rejected(self, sets: Iterable[Subset]) -> None:
        """The search refits only small sets, and a coarse fit may reject a larger true one."""
        if self.test is self.search.score_test and len(self.results.informative):
            for subset in sets:
                if self.rejects(self.study.names(subset)):
                    self.search.score_test.refit(subset)

    def plausible(self, gradients: Gradients | None) -> list[str]:
        found = {*self.study.names(self.selection(gradients).plausible), *self.certified}
        return [name for name in self.names if name in found]

    def rejects(self, names: Collection[str], clearly: bool = False) -> bool:
        """Whether the environments reject the set of those of the variables that were tested."""
        level = self.results.alpha / (CLEARLY if clearly else 1)
        return self.has_environments and self.test.p_value(self.study.subset(names)) <= level

    def passes(self, names: Collection[str]) -> bool | None:
        """Whether the set of these variables passes. None if that is borderline or untestable."""
        subset = self.study.subset(names)
        if any(name not in self.names or name in self.options.follow for name in names):
            return None
        if self.rejects(names, clearly=True):
            return False
        is_testable = self._has_power and self.test.is_testable(subset)
        is_informative = is_testable and subset.isdisjoint(self.search.blinding)
        return True if is_informative and not self.rejects(names) else None

    @cached_property
    def _has_power(self) -> bool:
        """Whether the environments clearly reject any set at all."""
        return bool(self.results.p_values.min() < _SHOWS_POWER)
