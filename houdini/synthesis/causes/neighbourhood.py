"""The outcome's neighbours in a causal graph, for a task with no environments to compare."""

import numpy as np

from houdini.causal.records import Gradients
from houdini.causal.structure.discovery import GraphOptions, discover
from houdini.causal.structure.knowledge import knowledge_of
from houdini.causal.structure.records import Graph
from houdini.common.thinning import thinned
from houdini.tasks.data.cohort import Cohort

_MOST_VARIABLES, _MOST_ROWS, _FEWEST_ROWS = 20, 20_000, 10
_MAX_DEPTH = 3


def neighbourhood_of(cohort: Cohort, gradients: Gradients) -> Graph | None:
    """A discovered causal graph, with only the edges that touch the outcome."""
    spec, notes = cohort.task.spec, []
    rows = np.sort(np.unique(cohort.groups, return_index=True)[1])
    rows = thinned(rows, _MOST_ROWS, cohort.outcome.cases())
    if not cohort.variables or len(rows) < _FEWEST_ROWS:
        return None
    if len(rows) < len(cohort):
        notes.append(f"The graph uses {len(rows):,} rows, no two of them from one group.")
    outcome, outcome_notes = cohort.outcome.as_graph_node(spec.outcome_name)
    notes += outcome_notes
    columns = [
        cohort.variables[name].take(rows)
        for name in gradients.variables
        if name in cohort.variables and name not in cohort.untested
    ]
    varied = [column for column in columns if len(np.unique(column.values[column.known])) > 1]
    if len(varied) > _MOST_VARIABLES:
        notes.append(f"The graph holds the {_MOST_VARIABLES} variables of largest gradient norm.")
    variables = [*varied[:_MOST_VARIABLES], outcome.take(rows)]
    names = [variable.name for variable in variables]
    if names.count(outcome.name) > 1 or len(names) < 2:
        return None
    design = {key: set(listed) & set(names) for key, listed in spec.causes.design.items()}
    tiers = [design["precede"] | design["randomised"], {outcome.name}, design["follow"]]
    knowledge = knowledge_of(names, [sorted(tier) for tier in tiers])
    graph = discover(variables, knowledge, GraphOptions(None, spec.causes.alpha, _MAX_DEPTH), notes)
    edges = [edge for edge in graph.edges if outcome.name in (edge.source, edge.target)]
    interactions = [term for term in graph.interactions if outcome.name in term.variables]
    reversals = [reversal for reversal in graph.reversals if outcome.name in reversal.variables]
    return graph.model_copy(
        update={"edges": edges, "interactions": interactions, "reversals": reversals}
    )
