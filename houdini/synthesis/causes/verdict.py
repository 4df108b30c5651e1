"""A run's final verdict on causes, from all rows."""

from typing import NamedTuple

from houdini.causal.analysis import Analysis
from houdini.causal.records import Causes
from houdini.causal.structure.records import Graph
from houdini.synthesis.causes.analysis import analyse, verdict_on
from houdini.synthesis.causes.guidance import CausalGuidance
from houdini.synthesis.causes.neighbourhood import neighbourhood_of
from houdini.synthesis.context import RunContext
from houdini.tasks.data.dataset import Dataset
from houdini.tasks.data.discoveries import without_tuning_rows


class Verdict(NamedTuple):
    """The causes, and the analysis without the test rows by which the programs were ranked."""

    causes: Causes
    analysis: Analysis
    on_all_rows: Analysis
    neighbourhood: Graph | None
    """The outcome's neighbours in a graph, where there are no environments to compare."""


def final_verdict(dataset: Dataset, guidance: CausalGuidance, context: RunContext) -> Verdict:
    """Test again with the test rows. Call it only once the order of the programs is fixed."""
    analysis, gradients = guidance.analysis, guidance.gradients
    analysis.release_memory()
    cohort = without_tuning_rows(dataset)
    if len(dataset.split.test) or cohort.discovered:
        analysis = analyse(cohort, None, context.progress, context.seed, context.shared)
    assert gradients
    norms = {
        name: norm for name, norm in gradients.variables.items() if name not in cohort.untested
    }
    measured = gradients.model_copy(update={"variables": norms}) if norms else None
    causes = verdict_on(cohort, analysis, measured, guidance.disagreement(analysis))
    graph = None if analysis.has_environments else neighbourhood_of(cohort, gradients)
    return Verdict(causes, guidance.analysis, analysis, graph)
