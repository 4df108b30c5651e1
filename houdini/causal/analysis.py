"""The evidence on one study's causes, from invariance and from randomisation, and its verdict."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from houdini.causal.design.arms import design_of
from houdini.causal.design.randomisation import Trial
from houdini.causal.evidence import data_checks
from houdini.causal.evidence.measure import measure
from houdini.causal.invariance.protocol import CLEARLY
from houdini.causal.options import IcpOptions
from houdini.causal.records import Adjustment, Ground, Status
from houdini.causal.rules import decide
from houdini.causal.study import Study
from houdini.common.choices import METHODS
from houdini.common.columns import Floats, Indices
from houdini.common.cores import one_thread
from houdini.common.progress import SILENT, Progress
from houdini.common.seeds import seed_for
from houdini.errors import listing
from houdini.regression.basis import Subset

_NO_ROWS = np.zeros(0, np.intp)


class Analysis:
    """An analysis of one study, which is measured and decided on construction.

    `notes` says what the caller left out of the study. The environments that are `unused` count as
    one in the tests of invariance.
    """

    def __init__(
        self,
        study: Study,
        options: IcpOptions,
        notes: Iterable[str] = (),
        unused: Indices = _NO_ROWS,
        progress: Progress = SILENT,
    ) -> None:
        self.options, self.method, self.notes = options, METHODS[options.method], list(notes)
        self.names = [variable.name for variable in study.variables]
        if options.follow:
            self.notes.append(f"Not tested, as they follow the outcome: {listing(options.follow)}.")
        study = study.keeping(study.all_variables - study.subset(options.follow))
        with one_thread():  # the matrices are too small to share among threads
            self.design = design = design_of(study, options.randomised, options.precede)
            self.study = self._tested(study, unused)
            self.has_environments = bool(np.ptp(self.study.environments) > 0)
            self.share = 1 / max(1, self.has_environments + bool(options.randomised))
            """The share of α that invariance gets, and that randomisation gets."""
            self.alpha, baseline = self.share * options.alpha, (*options.precede, *design.strata)
            self.trial = Trial(
                design.study, options.randomised, baseline, self.alpha, design.doubtful
            )
            known = replace(options, alpha=self.alpha, precede=baseline)
            self.measured = measure(self.study, known, progress)
        self.notes += self.trial.notes
        self.evidence, self.test = self.measured.evidence, self.measured.test
        self.decision = decide(self.evidence, options.tolerance, self.method.is_classical)
        self.measured.score_test.tolerance = min(self.decision.tolerance, 1e6)
        self.release_memory()

    def _tested(self, declared: Study, unused: Indices) -> Study:
        """The rows and variables that the method can use."""
        options, design, name = self.options, self.design, "the withheld environments"
        if self.method.is_classical:
            study = declared.pooling(unused, name)
            study = data_checks.complete_independent_rows(study, options.method, self.notes)
        else:
            study = design.study.pooling(unused, name)
            study = study.keeping(study.all_variables - study.subset(design.clusters))
            seed = seed_for(options.seed, "rows")
            study = data_checks.balanced_sample(study, options.most_rows, seed, self.notes)
        study = data_checks.without_constants(study, self.method.is_classical, self.notes)
        if np.ptp(study.environments) == 0 and any(study.environment_names):
            name = study.environment_names[study.environments[0]]
            self.notes.append(f"There is only one environment to test in: {name}.")
        self.notes += design.notes
        return study

    def release_memory(self) -> None:
        self.measured.score_test.regressions.release_memory()

    def subset(self, row: int) -> Subset:
        """One of the sets that were tested."""
        return frozenset(np.flatnonzero(self.evidence.members[row]).tolist())

    @cached_property
    def p_values(self) -> Floats:
        """`[sets]`: each set's p-value, at the verdict's tolerance."""
        if self.measured.p_values is not None:
            return self.measured.p_values
        if not self.has_environments:
            return np.ones(1)
        rows = range(len(self.evidence.members))
        return np.array([self.test.p_value(self.subset(row)) for row in rows])

    @cached_property
    def informative(self) -> Indices:
        """The sets that pass a real test, ordered by size and then by descending p-value."""
        rows = np.flatnonzero(self.decision.passing & self.evidence.testable)
        return rows[np.lexsort((-self.p_values[rows], self.evidence.members[rows].sum(axis=1)))]

    @cached_property
    def certified_by(self) -> dict[str, Ground]:
        grounds: dict[str, Ground] = {}
        grounds |= dict.fromkeys(self.study.names(self.decision.certified), "invariance")
        grounds |= dict.fromkeys(self.trial.certified, "randomisation")
        return {name: grounds[name] for name in self.names if name in grounds}

    @property
    def certified(self) -> list[str]:
        return list(self.certified_by)

    @property
    def plausible(self) -> list[str]:
        names = {*self.study.names(self.decision.plausible), *self.certified}
        return [name for name in self.names if name in names]

    @property
    def adjustment(self) -> Adjustment:
        """All that predicts and is no likely effect is adjusted for, unless the user says."""
        options, design, decision = self.options, self.design, self.decision
        known = [*options.randomised, *options.precede]
        if options.adjust is None:
            predictors = (self.measured.associated | decision.plausible) - decision.effects
            earlier, unordered = [*known, *self.study.names(predictors)], decision.unordered
        else:
            known, earlier, unordered = [*options.adjust], [*options.adjust], frozenset()
        # Shares add up to 1, so one can rise only if others are left free to fall.
        for whole in options.wholes:
            held = [name for name in whole if name in self.plausible][: len(whole) - 1]
            known, earlier = (
                [n for n in own if n not in whole or n in held] for own in (known, earlier)
            )
        return Adjustment(
            earlier=[name for name in self.names if name in {*earlier, *design.strata}],
            baseline=[name for name in self.names if name in {*known, *design.strata}],
            unordered=self.study.names(unordered),
            doubtful=design.doubtful if options.adjust is None else [],
            randomised=self.trial.arms,
            design=[*design.clusters, *design.strata],
        )

    @property
    def status(self) -> Status:
        if self.certified:
            return "identified"
        return "undetermined" if self.decision.passing.any() else "no_invariant_set"

    def passes(self, names: Collection[str]) -> bool | None:
        """Whether the set of these variables passes. None if that is borderline or untestable."""
        subset = self.study.subset(names)
        if len(subset) < len(names) or not self.has_environments:
            return None
        p_value, clearly = self.test.p_value(subset), self.alpha / CLEARLY
        if p_value <= clearly:
            return False
        has_power = self.p_values.min() <= clearly and self.test.is_testable(subset)
        is_informative = has_power and subset.isdisjoint(self.measured.cut)
        return True if is_informative and p_value > self.alpha else None
