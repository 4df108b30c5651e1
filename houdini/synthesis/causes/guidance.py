"""How the data, and the evidence on causes, guide the search. Test rows take no part."""

import math
from collections.abc import Collection, Sequence
from enum import IntEnum

from houdini.causal.icp.analysis import Analysis
from houdini.causal.records import Gradients
from houdini.errors import listing
from houdini.runs.result import ProgramRole
from houdini.synthesis.evaluation.ranking import Eligibility
from houdini.synthesis.search.enumeration import REPEAT_COUNTS
from houdini.tasks.data.dataset import Dataset
from houdini.tasks.inputs.graphs import approximate_diameter

_GRAPHS_MEASURED = 200
_DIAMETER_MARGIN = 1.5
_MOST_REPEATS = 12
_MOST_SETS = 5
_MOST_SETS_COMPARED = 4096


class _Tier(IntEnum):
    PREFERRED = 0
    STABLE = 1
    SUSPECT = 2
    REJECTED = 3
    READS_LATER_VALUES = 4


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

    `analysis` must have seen no test row. `structured` names the inputs that it cannot test.
    The role to `prefer` is by default the causes, if invariance certifies any. The `features` that
    were discovered in images have had their own test, on which their rank rests.
    """

    def __init__(
        self,
        analysis: Analysis,
        gradients: Gradients,
        structured: frozenset[str],
        prefer: ProgramRole | None = None,
        features: Collection[str] = (),
    ) -> None:
        self.analysis, self.gradients = analysis, gradients
        self.prefer: ProgramRole = prefer or ("causes" if analysis.invariant_causes else "stable")
        self.untestable = structured.union(gradients.variables).difference(analysis.names)
        self.later = frozenset(analysis.options.follow)
        selection, names = analysis.selection(gradients), analysis.study.names
        self.plausible = frozenset(analysis.plausible(gradients))
        self.stable = frozenset(names(selection.stable))
        self.shortcuts = frozenset(analysis.options.shortcuts)
        self.features = frozenset(features)
        self.suspect = frozenset(names(selection.unstable)) - self.plausible - self.features

    def input_sets(self) -> list[frozenset[str]]:
        """A set for each role, all inputs, other passing sets, and those of large gradients."""
        analysis = self.analysis
        names = list(self.gradients.variables)
        above = frozenset(self.gradients.above_epsilon)
        unjudged = (above & self.untestable) | self.features
        causes, stable = self.plausible | unjudged, self.stable | unjudged
        if not analysis.has_environments:
            sets = [causes]
        elif self.prefer == "causes":
            sets = [causes, stable]
        else:
            sets = [stable, causes]
        sets.append(frozenset(names))
        if self.prefer == "stable":
            sets.append(frozenset(names) - self.suspect)
        elif not analysis.needs_gradients:
            passing = map(
                analysis.results.subset, analysis.results.informative[:_MOST_SETS_COMPARED]
            )
            named = [frozenset(analysis.study.names(subset)) for subset in passing]
            sets += [*named[:1], *sorted(named, key=self._strength, reverse=True)[:1]]
        count = len(above)
        sizes = [count, count + 2, (count + len(names) + 1) // 2, count - 1]
        sets += [self.plausible, *(frozenset(names[:size]) for size in sizes if size > 0)]
        return list(dict.fromkeys(filter(None, sets)))[:_MOST_SETS]

    def eligibility(self, reads: frozenset[str]) -> Eligibility:
        """The tier and the possible roles of a program that reads these variables."""
        tested = reads - self.untestable
        options = map(self._eligibility, {tested, tested - self.features})
        return min(options, key=lambda option: (option.tier, -len(option.roles)))

    def _eligibility(self, tested: frozenset[str]) -> Eligibility:
        analysis = self.analysis
        if tested & self.later:
            return Eligibility(_Tier.READS_LATER_VALUES)
        if not analysis.has_environments:
            return Eligibility()
        # If every set is rejected, a program is not ranked lower because its own set is.
        is_judged = bool(len(analysis.results.informative)) and not self._fails_by_misfit(tested)
        if tested & self.shortcuts or (is_judged and analysis.rejects(tested, clearly=True)):
            return Eligibility(_Tier.REJECTED)
        is_borderline = is_judged and analysis.rejects(tested) and not tested <= self.stable
        if is_borderline or tested & self.suspect:
            return Eligibility(_Tier.SUSPECT)
        roles = frozenset[ProgramRole](
            ["causes", "stable"] if tested <= self.plausible else ["stable"]
        )
        return Eligibility(_Tier.PREFERRED if self.prefer in roles else _Tier.STABLE, roles)

    def _fails_by_misfit(self, tested: frozenset[str]) -> bool:
        """Whether these are the plausible causes, and a part of them passes.

        Adding causes to an invariant set keeps it so. The part's noise may only hide a misfit.
        """
        if tested != self.plausible:
            return False
        results, inside = self.analysis.results, self.analysis.study.subset(tested)
        return any(
            results.subset(row) < inside for row in results.informative[:_MOST_SETS_COMPARED]
        )

    def disagreement(self, final: Analysis) -> list[str]:
        """A note for the user, if the verdict on all rows differs from the one that guided."""
        if frozenset(final.plausible(self.gradients)) == self.plausible:
            return []
        return [
            "The programs were chosen without the test rows, when the plausible causes were "
            f"{listing(sorted(self.plausible)) or 'none'}. This verdict uses all rows."
        ]

    def _strength(self, names: frozenset[str]) -> tuple[int, int]:
        return len(names.intersection(self.gradients.above_epsilon)), -len(names)
