"""How the data, and the evidence on causes, guide the search. Test rows take no part."""

import math
from collections.abc import Sequence

from houdini.causal.icp.analysis import Analysis
from houdini.causal.records import Gradients
from houdini.errors import listing
from houdini.synthesis.search.enumeration import REPEAT_COUNTS
from houdini.tasks.data.dataset import Dataset
from houdini.tasks.inputs.graphs import approximate_diameter

_GRAPHS_MEASURED = 200
_DIAMETER_MARGIN = 1.5
_MOST_REPEATS = 12
_MOST_SETS = 5
_MOST_SETS_COMPARED = 4096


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
    """

    def __init__(
        self, analysis: Analysis, gradients: Gradients, structured: frozenset[str]
    ) -> None:
        self.analysis, self.gradients = analysis, gradients
        self.untestable = structured.union(gradients.variables).difference(analysis.names)
        self.plausible = frozenset(analysis.plausible(gradients)) - self.untestable

    def input_sets(self) -> list[frozenset[str]]:
        """The plausible set and all inputs, then other passing sets or those of large gradients."""
        analysis, names = self.analysis, list(self.gradients.variables)
        above = frozenset(self.gradients.above_epsilon)
        sets = [self.plausible | (above & self.untestable), frozenset(names)]
        if not analysis.needs_gradients:
            passing = map(
                analysis.results.subset, analysis.results.informative[:_MOST_SETS_COMPARED]
            )
            named = [frozenset(analysis.study.names(subset)) for subset in passing]
            sets += [
                *named[:1],
                *sorted(named, key=self._strength, reverse=True)[:1],
                self.plausible,
            ]
        count = len(above)
        sizes = [count, count + 2, (count + len(names) + 1) // 2, count - 1]
        sets += [frozenset(names[:size]) for size in sizes if size > 0]
        return list(dict.fromkeys(filter(None, sets)))[:_MOST_SETS]

    def tier(self, reads: frozenset[str]) -> int:
        """The causal tier of a program that reads these variables, where 0 ranks first."""
        tested = reads - self.untestable
        if self.analysis.status == "no_invariant_set":
            return 0
        if self.analysis.needs_gradients:
            return int(self.analysis.is_clearly_rejected(tested))
        if tested <= self.plausible:
            return int(tested != self.plausible and not self.analysis.passes(tested))
        return 2 if self.analysis.passes(tested) else 3

    def disagreement(self, final: Analysis) -> list[str]:
        """A note for the user, if the verdict on all rows differs from the one that guided."""
        if frozenset(final.plausible(self.gradients)) - self.untestable == self.plausible:
            return []
        return [
            "The programs were chosen without the test rows, when the plausible causes were "
            f"{listing(sorted(self.plausible)) or 'none'}. This verdict uses all rows."
        ]

    def _strength(self, names: frozenset[str]) -> tuple[int, int]:
        return len(names.intersection(self.gradients.above_epsilon)), -len(names)
