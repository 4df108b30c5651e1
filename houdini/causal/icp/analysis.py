"""From a study to the verdict on its causes."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from houdini.causal.icp import active, data_checks
from houdini.causal.icp.nearest import InvarianceTest, explain_rejection
from houdini.causal.icp.plausible import plausible_set, starting_set
from houdini.causal.icp.screening import Screen
from houdini.causal.icp.subsets import POOL, refit_borderline, search_sets
from houdini.causal.icp.untestable import mark_untestable_sets
from houdini.causal.invariance import linear
from houdini.causal.invariance.residual import ResidualTest
from houdini.causal.invariance.results import SubsetResults
from houdini.causal.invariance.score import TOLERANCE, ScoreInvarianceTest
from houdini.causal.records import Basis, Causes, Experiment, Gradients, Method, Status, TestedSet
from houdini.causal.regression.basis import HELD
from houdini.causal.study import Study, Subset
from houdini.errors import listing

MOST_SETS_LISTED = 100
_EXPOSED = 0.001

_ASSUMPTIONS = (
    "No environment acts on the outcome itself, only on the inputs.",
    "Every cause is among the inputs, and nothing unrecorded drives both the outcome and an input. "
    "Otherwise a certified variable is at best an indirect cause, and no error rate is promised.",
)
_MODELS = {
    "linear": "The outcome is linear in its causes, with Gaussian noise of one variance. Past "
    "two environments, the published correction can exceed the error rate slightly.",
    "nonlinear": "The outcome is a sum of smooth curves of its causes, with one kind of noise.",
}


@dataclass(frozen=True)
class Options:
    method: Method = "auto"
    alpha: float = 0.05
    tolerance: float = TOLERANCE
    precede: Collection[str] = ()
    policies: Collection[active.Policy] = active.POLICIES
    interventions: Mapping[str, str] = field(default_factory=dict)
    seed: int = 0
    """Breaks ties between experiments."""


class Analysis:
    """Tests a study's sets on construction. `notes` says what the caller left out of the study."""

    def __init__(self, study: Study, options: Options, notes: Iterable[str] = ()) -> None:
        self.options, self.notes = options, list(notes)
        self.names = [variable.name for variable in study.variables]
        if options.method in _MODELS:
            study = data_checks.for_plain_methods(study, options.method, self.notes)
        self.study = data_checks.without_constants(study, self.notes)
        self.tester = ScoreInvarianceTest(self.study, options.tolerance)
        self.has_contrast = bool(np.ptp(self.study.environments) > 0)
        if not self.has_contrast and any(study.environment_names):
            name = study.environment_names[study.environments[0]]
            self.notes.append(f"There is only one environment to test in: {name}.")
        self.intervals: dict[str, tuple[float, float]] | None = None
        self.test = self._test_on(self.study) if options.method in _MODELS else self.tester
        with threadpool_limits(1):  # the matrices are too small to share among threads
            self.results = self._test_sets()
        self.tester.release_memory()

    def _test_on(self, study: Study) -> InvarianceTest:
        if self.options.method == "linear":
            return linear.LinearTest(study)
        if self.options.method == "nonlinear":
            return ResidualTest(study)
        return ScoreInvarianceTest(study, self.options.tolerance)

    def _test_sets(self) -> SubsetResults:
        study, alpha = self.study, self.options.alpha
        if not self.has_contrast:
            return SubsetResults.of({frozenset(): 1.0}, len(study.variables), alpha)
        if self.options.method == "nonlinear":
            return search_sets(self.tester, self.test.p_value, alpha)
        if self.options.method != "linear":
            results = self._search(self.tester, self.notes)
            return results if len(results.passing) else self._with_held_values() or results
        few = len(study.variables) <= linear.MOST_FOR_ALL_SETS
        pool = study.everything if few else Screen(study).pool(POOL[0], linear.MOST_FOR_ALL_SETS)
        results, self.intervals = linear.LinearIcp(study, sorted(pool)).run(alpha)
        return results

    def _search(self, tester: ScoreInvarianceTest, notes: list[str]) -> SubsetResults:
        results = search_sets(tester, tester.p_value, self.options.alpha)
        return mark_untestable_sets(tester, refit_borderline(tester, results), notes)

    def _with_held_values(self) -> SubsetResults | None:
        """An experiment that fixes a value needs the fit to be right at that very point."""
        places = frozenset(p for p, e in enumerate(self.tester.expansions) if len(e.spikes))
        if not places:
            return None
        tester, notes = ScoreInvarianceTest(self.study, self.options.tolerance, HELD), list[str]()
        if not len((results := self._search(tester, notes)).informative):
            return None
        self.tester = self.test = tester
        self.notes += [
            "No set passed with smooth curves alone, so each value at which an experiment holds "
            f"one of these got a term of its own: {listing(self.study.names(places))}. Such an "
            "experiment can reject only the sets that lack its variable.",
            *notes,
        ]
        return results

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
        """Whether the outcome looks alike everywhere, so that no set says anything of causes."""
        return bool(len(self.results.passing)) and not self._start

    def passes(self, names: Collection[str]) -> bool | None:
        """Whether any one set passes, or None if it cannot be tested."""
        if not self.has_contrast or any(name not in self.names for name in names):
            return None
        subset = self.study.subset(names)
        if self.test is self.tester and not self.tester.is_testable(subset):
            return None
        return self.test.p_value(subset) > self.options.alpha

    def is_exposed(self, names: Collection[str]) -> bool:
        """Whether the environments reject the set beyond reasonable doubt."""
        level = min(_EXPOSED, self.options.alpha)
        return self.has_contrast and self.test.p_value(self.study.subset(names)) < level

    def plausible(self, gradients: Gradients | None) -> list[str]:
        if not self.needs_gradients:
            return self.study.names(self._plausible)
        # The paper's rule, less any effect of the outcome that an environment gives away.
        kept = gradients.above_epsilon if gradients else []
        while self.is_exposed(kept):
            kept.remove(min(kept, key=lambda name: self._z_value(set(kept) - {name})))
        return kept

    def verdict(self, gradients: Gradients | None) -> Causes:
        results, study, status = self.results, self.study, self.status
        p_values = dict(
            zip(study.names(study.everything), results.variable_p_values.tolist(), strict=True)
        )
        advise = status == "undetermined" or self.options.method == "active"
        basis: Basis = "nearest_set" if status == "no_invariant_set" else "smallest_passing_set"
        listed = results.informative[: MOST_SETS_LISTED * self.has_contrast]
        with threadpool_limits(1):
            return Causes(
                status=status,
                certified=self.certified,
                plausible=self.plausible(gradients),
                basis="gradient" if self.needs_gradients else basis,
                method=self.options.method,
                alpha=self.options.alpha,
                p_values={name: p_values.get(name, 1.0) for name in self.names},
                sets_tested=len(results.p_values) * self.has_contrast,
                sets_passed=len(results.passing) * self.has_contrast,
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
                    *(data_checks.caveats(self.tester) if self.has_contrast else ()),
                ],
                epsilon=gradients.epsilon if gradients else None,
                epsilon_rule=gradients.rule if gradients else None,
                gradients=gradients.variables if gradients else None,
            )

    def next_experiment(self) -> Experiment:
        options, names = self.options, self.study.names
        found = active.candidates(
            self.study, self.results, options.policies, options.interventions, options.seed
        )
        return Experiment(
            variables=[self.study.variables[place].name for place in found.places],
            ruled_out={policy: names(places) for policy, places in found.ruled_out.items()},
        )

    def _z_value(self, names: Collection[str]) -> float:
        return self.tester.invariance(self.study.subset(names)).z_value

    @cached_property
    def _start(self) -> Subset:
        return starting_set(self.tester, self.results)

    @cached_property
    def _plausible(self) -> Subset:
        earlier = self.study.subset(self.options.precede)
        return plausible_set(self.tester, self.results, self._start, earlier)

    def _assumptions(self) -> list[str]:
        study, options, assumptions = self.study, self.options, list(_ASSUMPTIONS)
        model = (
            "Splines and products of the causes can follow their effect on the outcome, and there "
            "are enough rows for a large-sample test."
        )
        if study.outcome.kind == "Real":
            model += f" Misses of about {options.tolerance:.1%} of its deviation count as none."
        assumptions.append(_MODELS.get(options.method, model))
        if study.events is not None:
            assumptions.append(
                "Hazards are proportional, and censoring tells nothing beyond the causes."
            )
        if not study.complete(study.everything).all():
            assumptions.append("Whether a cause is recorded does not depend on the outcome.")
        if self.results.screened is not None:
            assumptions.append(
                "Screening kept every cause. It can miss a weak one, which then acts like an "
                "unrecorded variable."
            )
        return assumptions
