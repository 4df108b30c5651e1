"""From a study to the verdict on its causes."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from houdini.causal.icp import active, data_checks
from houdini.causal.icp.methods import SubsetSearch
from houdini.causal.icp.nearest import explain_rejection
from houdini.causal.icp.plausible import plausible_set, starting_set
from houdini.causal.invariance.protocol import TOLERANCE, InvarianceTest
from houdini.causal.invariance.results import SubsetResults
from houdini.causal.invariance.score import ScoreInvarianceTest
from houdini.causal.records import Causes, Experiment, Gradients, PlausibleBasis, Status, TestedSet
from houdini.causal.study import Study, Subset
from houdini.common.choices import METHODS, imported

MOST_SETS_LISTED = 100
_CLEARLY_REJECTED = 0.001

_ASSUMPTIONS = (
    "No environment acts on the outcome itself, only on the inputs.",
    "Every cause is among the inputs, and nothing unrecorded drives both the outcome and an input. "
    "Otherwise a certified variable is at best an indirect cause, and no error rate is promised.",
)


@dataclass(frozen=True)
class Options:
    """The settings of an ICP analysis."""

    method: str = "auto"
    alpha: float = 0.05
    tolerance: float = TOLERANCE
    precede: Collection[str] = ()
    """Variables known to come before the outcome, which cannot be its effects."""
    policies: Collection[active.Policy] = active.POLICIES
    interventions: Mapping[str, str] = field(default_factory=dict)
    """For some environments, the variable that was intervened on there."""
    seed: int = 0
    """Breaks ties between experiments."""


class Analysis:
    """An ICP analysis of one study. The sets are tested on construction.

    `notes` says what the caller left out of the study.
    """

    def __init__(self, study: Study, options: Options, notes: Iterable[str] = ()) -> None:
        self.options, self.method, self.notes = options, METHODS[options.method], list(notes)
        self.names = [variable.name for variable in study.variables]
        if self.method.is_classical:
            study = data_checks.complete_independent_rows(study, options.method, self.notes)
        self.study = data_checks.without_constants(study, self.notes)
        self.has_environments = bool(np.ptp(self.study.environments) > 0)
        if not self.has_environments and any(study.environment_names):
            name = study.environment_names[study.environments[0]]
            self.notes.append(f"There is only one environment to test in: {name}.")
        search = self._search()
        self.results, self.test, self.score_test = search.results, search.test, search.score_test
        self.intervals = search.intervals
        self.notes += search.notes
        self.score_test.release_memory()

    def _test_on(self, study: Study) -> InvarianceTest:
        test: InvarianceTest = imported(self.method.test)(study, self.options.tolerance)
        return test

    def _search(self) -> SubsetSearch:
        study, options = self.study, self.options
        test = self._test_on(study)
        score_test = (
            test
            if isinstance(test, ScoreInvarianceTest)
            else ScoreInvarianceTest(study, options.tolerance)
        )
        if not self.has_environments:
            empty_set_only = SubsetResults.of(
                {frozenset(): 1.0}, len(study.variables), options.alpha
            )
            return SubsetSearch(empty_set_only, test, score_test)
        with threadpool_limits(1):  # the matrices are too small to share among threads
            search: SubsetSearch = imported(self.method.search)(test, score_test, options.alpha)
        return search

    @property
    def status(self) -> Status:
        if not len(self.results.passing):
            return "no_invariant_set"
        return "identified" if self.results.certified else "undetermined"

    @property
    def certified(self) -> list[str]:
        return self.study.names(self.results.certified)

    @property
    def needs_gradients(self) -> bool:
        """Whether the outcome is alike in all environments, so that no set points to a cause."""
        return bool(len(self.results.passing)) and not self._start

    def passes(self, names: Collection[str]) -> bool | None:
        """Whether the set of these variables passes, or None if it cannot be tested."""
        if not self.has_environments or any(name not in self.names for name in names):
            return None
        subset = self.study.subset(names)
        if not self.test.is_testable(subset):
            return None
        return self.test.p_value(subset) > self.options.alpha

    def is_clearly_rejected(self, names: Collection[str]) -> bool:
        """Whether the environments reject the set beyond reasonable doubt."""
        level = min(_CLEARLY_REJECTED, self.options.alpha)
        return self.has_environments and self.test.p_value(self.study.subset(names)) < level

    def plausible(self, gradients: Gradients | None) -> list[str]:
        """The plausible causes. `gradients` is used only if `needs_gradients`."""
        if not self.needs_gradients:
            return self.study.names(self._plausible)
        # The ε-ICP paper's rule, minus any effect of the outcome that an environment reveals.
        kept = gradients.above_epsilon if gradients else []
        while self.is_clearly_rejected(kept):
            kept.remove(min(kept, key=lambda name: self._z_value(set(kept) - {name})))
        return kept

    def verdict(self, gradients: Gradients | None, notes: Iterable[str] = ()) -> Causes:
        """The certified and plausible causes. `notes` follow those of the analysis."""
        results, study, status = self.results, self.study, self.status
        p_values = dict(
            zip(study.names(study.all_variables), results.variable_p_values.tolist(), strict=True)
        )
        advise = status == "undetermined" or self.method.always_advises
        basis: PlausibleBasis = (
            "nearest_set" if status == "no_invariant_set" else "smallest_passing_set"
        )
        listed = results.informative[: MOST_SETS_LISTED * self.has_environments]
        with threadpool_limits(1):
            return Causes(
                status=status,
                certified=self.certified,
                plausible=self.plausible(gradients),
                basis="gradient" if self.needs_gradients else basis,
                method=self.options.method,
                alpha=self.options.alpha,
                p_values={name: p_values.get(name, 1.0) for name in self.names},
                sets_tested=len(results.p_values) * self.has_environments,
                sets_passed=len(results.passing) * self.has_environments,
                passing_sets=[
                    TestedSet(
                        variables=study.names(results.subset(row)), p_value=results.p_values[row]
                    )
                    for row in listed
                ],
                screened=None if results.screened is None else study.names(results.screened),
                nearest=explain_rejection(study, self._start, self._test_on, self.options.alpha)
                if status == "no_invariant_set"
                else None,
                intervals=self.intervals or None,
                next_experiment=self.next_experiment() if advise else None,
                assumptions=self._assumptions(),
                notes=[
                    *self.notes,
                    *notes,
                    *(data_checks.caveats(self.score_test) if self.has_environments else ()),
                ],
                epsilon=gradients.epsilon if gradients else None,
                epsilon_rule=gradients.rule if gradients else None,
                gradients=gradients.variables if gradients else None,
            )

    def next_experiment(self) -> Experiment:
        options, names = self.options, self.study.names
        candidates = active.candidates(
            self.study, self.results, options.policies, options.interventions, options.seed
        )
        return Experiment(
            variables=[self.study.variables[index].name for index in candidates.indices],
            ruled_out={policy: names(subset) for policy, subset in candidates.ruled_out.items()},
        )

    def _z_value(self, names: Collection[str]) -> float:
        return self.score_test.invariance(self.study.subset(names)).z_value

    @cached_property
    def _start(self) -> Subset:
        return starting_set(self.score_test, self.results)

    @cached_property
    def _plausible(self) -> Subset:
        earlier = self.study.subset(self.options.precede)
        return plausible_set(self.score_test, self.results, self._start, earlier)

    def _assumptions(self) -> list[str]:
        study = self.study
        assumptions = [*_ASSUMPTIONS, *self.test.assumptions, *study.outcome.assumptions]
        if not study.complete(study.all_variables).all():
            assumptions.append("Whether a cause is recorded does not depend on the outcome.")
        if self.results.screened is not None:
            assumptions.append(
                "Screening kept every cause. It can miss a weak one, which then acts like an "
                "unrecorded variable."
            )
        return assumptions
