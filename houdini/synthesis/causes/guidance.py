"""How the data, and the evidence on causes, guide the search. Test rows take no part."""

import math
from collections.abc import Collection, Sequence
from enum import IntEnum

from houdini.causal.analysis import Analysis
from houdini.causal.records import Gradients
from houdini.errors import listing
from houdini.language.queries import is_formula
from houdini.language.registry import Node
from houdini.runs.result import ProgramRole
from houdini.synthesis.evaluation.ranking import Eligibility
from houdini.synthesis.search.enumeration import REPEAT_COUNTS
from houdini.tasks.data.dataset import Dataset
from houdini.tasks.inputs.graphs import approximate_diameter
from houdini.tasks.spec.settings import SearchSettings

_GRAPHS_MEASURED = 200
_DIAMETER_MARGIN = 1.5
_MOST_REPEATS = 12
_MOST_SETS = 5


class _Tier(IntEnum):
    PREFERRED = 0
    OTHER = 1
    """It reads what the task does not prefer, or does not have the form that the task asks for."""
    UNSTABLE = 2
    READS_LATER_VALUES = 3


def repeat_counts(dataset: Dataset) -> Sequence[int]:
    """The counts for `repeat`. On graphs, the largest training diameter with a margin."""
    graphs = [
        structure.graphs[row]
        for structure in dataset.cohort.structures.values()
        if structure.graphs is not None
        for row in dataset.split.train[:_GRAPHS_MEASURED]
    ]
    diameters = [approximate_diameter(graph) for graph in graphs if graph]
    return (
        (min(max(2, math.ceil(_DIAMETER_MARGIN * max(diameters))), _MOST_REPEATS),)
        if diameters
        else REPEAT_COUNTS
    )


class CausalGuidance:
    """Says which sets of inputs to search, and which programs rank first.

    A variable is given up only on evidence that it follows the outcome or fails at another site.
    `structured` names the inputs that `analysis` cannot test. The `features` that were discovered
    in images have had their own test, on which their rank rests.
    """

    def __init__(
        self,
        analysis: Analysis,
        gradients: Gradients | None,
        structured: frozenset[str],
        settings: SearchSettings,
        features: Collection[str] = (),
    ) -> None:
        self.analysis, self.gradients, self.settings = analysis, gradients, settings
        variables = [name for name in analysis.names if name not in analysis.options.summaries]
        self.names = list(dict.fromkeys([*(gradients.variables if gradients else ()), *variables]))
        decision, named = analysis.decision, analysis.study.names
        trusted = structured.union(features, set(self.names) - set(analysis.names))
        self.features = frozenset(features)
        """A curve of one could recover the traces of a shortcut that was erased from it."""
        self.later = frozenset(analysis.options.follow)
        self.plausible = frozenset(analysis.plausible)
        self.causal = self.plausible.intersection(variables) | trusted
        self.unstable = frozenset(named(decision.unstable)) - self.causal
        self.unstable |= frozenset(analysis.options.shortcuts)
        self.effects = frozenset(named(decision.effects)) - self.causal
        self.stable = frozenset(self.names).union(trusted) - self.later - self.unstable
        by_preference = {
            "causes": self.causal,
            "stable": self.stable,
            # One environment gives too little evidence to give up a predictor as an effect.
            None: self.stable - self.effects if analysis.has_environments else self.stable,
        }
        self.preferred = by_preference[settings.prefer] - self.later

    def formula_sets(self) -> list[frozenset[str]]:
        """The variables that the top program may read, and then those of each role."""
        has_roles = self.analysis.has_environments and self.analysis.decision.certified
        return list(
            dict.fromkeys(
                [self.preferred, *((self.causal - self.later, self.stable) if has_roles else ())]
            )
        )

    def input_sets(self) -> list[frozenset[str]]:
        """For networks: the variables that are preferred, fill a role or have large gradients."""
        names = [name for name in self.names if name in self.preferred]
        count = len(
            self.preferred.intersection(self.gradients.above_epsilon if self.gradients else ())
        )
        sizes = [count, count + 2, (count + len(names) + 1) // 2, count - 1]
        known = frozenset(self.gradients.variables if self.gradients else self.names)
        sets = [
            self.causal & self.preferred,
            self.preferred,
            self.stable,
            frozenset(self.names) - self.later,
        ]
        sets += [frozenset(names[:size]) for size in sizes if size > 0]
        return list(dict.fromkeys(filter(None, (each & known for each in sets))))[:_MOST_SETS]

    def eligibility(self, program: Node) -> Eligibility:
        """A program's tier, and the roles that it may fill."""
        reads, settings = program.reads, self.settings
        if reads & self.later:
            return Eligibility(_Tier.READS_LATER_VALUES)
        if reads & self.unstable:
            return Eligibility(_Tier.UNSTABLE)
        roles: list[ProgramRole] = ["causes", "stable"] if reads <= self.causal else ["stable"]
        # Only the formula search can honour a required term or a direction.
        is_shaped = settings.include or reads & {*settings.increasing, *settings.decreasing}
        is_preferred = reads <= self.preferred | {*settings.include} and (
            not is_shaped or is_formula(program)
        )
        tier = _Tier.PREFERRED if is_preferred else _Tier.OTHER
        return Eligibility(tier, frozenset(roles if self.analysis.has_environments else ()))

    def disagreement(self, final: Analysis) -> list[str]:
        """A note for the user, if the verdict on all rows differs from the one that guided."""
        if frozenset(final.plausible) == self.plausible:
            return []
        return [
            "The programs were ranked without the test rows, when the plausible causes were "
            f"{listing(sorted(self.plausible)) or 'none'}. This verdict uses all rows."
        ]
