"""The PC algorithm from end to end: from columns to a `Graph`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from houdini.causal.structure import counts
from houdini.causal.structure.correlations import FisherZ, Mixed
from houdini.causal.structure.higher_order import find_interactions
from houdini.causal.structure.independence import UNKNOWN, IndependenceTest
from houdini.causal.structure.orientation import Orientation
from houdini.causal.structure.records import Edge, Graph, JointDependence, Strength, TestName
from houdini.causal.structure.simpson import find_reversals
from houdini.causal.structure.skeleton import Knowledge, Skeleton
from houdini.common.columns import Column
from houdini.common.cores import one_thread
from houdini.common.progress import SILENT, Progress
from houdini.errors import HoudiniError, listing
from houdini.regression.basis import collinear

TESTS: dict[TestName, type[IndependenceTest]] = {
    "fisher-z": FisherZ,
    "g2": counts.GSquared,
    "exact": counts.Exact,
    "mixed": Mixed,
    "i2": counts.InvariantInteraction,
}
_ASSUMPTIONS = (
    "Nothing unrecorded drives two of the variables, and rows were not selected by their values.",
    "There is no feedback within a row, and no effects that cancel exactly.",
    "Every test gave the right answer. α holds for each test, and not for the graph.",
)
_GROWTH_POINTS, _FEWEST_ROWS_SHOWN = 12, 20


@dataclass(frozen=True)
class GraphOptions:
    """The settings of PC. `order` is the most variables in an interaction.

    Without a `test`, one is chosen from the columns' types. `max_depth` limits conditioning sets.
    """

    test: TestName | None = None
    alpha: float = 0.05
    max_depth: int | None = None
    order: int = 3


def discover(
    variables: Sequence[Column],
    knowledge: Knowledge,
    options: GraphOptions,
    notes: Sequence[str] = (),
    progress: Progress = SILENT,
) -> Graph:
    """Learn a graph by PC, and look for higher-order interactions and Simpson's reversals."""
    name, names = options.test or _default_test(variables), [v.name for v in variables]
    notes = [*notes, *_caveats(variables, name)]
    with one_thread():
        test = TESTS[name](variables)
        skeleton = Skeleton(test, knowledge, options.alpha, options.max_depth, progress)
        orientation = Orientation(skeleton)
        edges = list(_edges(skeleton, orientation, names))
        joints = list(
            find_interactions(variables, skeleton.adjacent, options.order, options.alpha, notes)
        )
    joints = [joint for joint in joints if _interaction_edges(joint, names, knowledge)]
    for joint in joints:
        drawn = {frozenset((edge.source, edge.target)) for edge in edges}
        edges += [
            e
            for e in _interaction_edges(joint, names, knowledge)
            if {e.source, e.target} not in drawn
        ]
    remarks: dict[str, Sequence[Sequence[int]]] = {
        "These pairs share too few varied rows to test, and have no edge": skeleton.untestable,
        "The tests disagree on the direction of these edges": np.argwhere(
            np.triu(orientation.disputed)
        ).tolist(),
    }
    for remark, pairs in remarks.items():
        if pairs:
            notes.append(f"{remark}: {listing(f'{names[x]} – {names[y]}' for x, y in pairs)}.")
    if skeleton.is_cut_short:
        notes.append(
            f"Sets of over {options.max_depth} were not tested, so an edge may be indirect."
        )
    return Graph(
        nodes=names,
        levels={variable.name: list(variable.levels) for variable in variables if variable.levels},
        edges=edges,
        test=name,
        unordered=_unordered(variables),
        measure=TESTS[name].measure,
        alpha=options.alpha,
        rows=len(variables[0].values),
        interactions=joints,
        reversals=list(find_reversals(variables, skeleton.adjacent)),
        assumptions=[*_ASSUMPTIONS, TESTS[name].assumption],
        notes=notes,
    )


def growth(
    variables: Sequence[Column], graph: Graph, edges: Sequence[Edge]
) -> tuple[list[int], list[list[Strength]]]:
    """Increasing sample sizes, and each edge's strength on that many leading rows."""
    fewest = min(_FEWEST_ROWS_SHOWN, graph.rows)
    sizes = np.unique(np.geomspace(fewest, graph.rows, _GROWTH_POINTS).round().astype(int)).tolist()
    by_name = {variable.name: variable for variable in variables}

    def on_first(size: int, edge: Edge) -> Strength:
        columns = [
            by_name[n].take(np.arange(size)) for n in (edge.source, edge.target, *edge.given)
        ]
        if not all(column.known.any() for column in columns):
            return UNKNOWN
        return TESTS[graph.test](columns).strength(0, 1, range(2, len(columns)))

    return sizes, [[on_first(size, edge) for size in sizes] for edge in edges]


def _distinct_count(variable: Column) -> int:
    return len(np.unique(variable.values[variable.known]))


def _unordered(variables: Sequence[Column]) -> list[str]:
    return [v.name for v in variables if v.kind == "Category" and _distinct_count(v) > 2]


def _default_test(variables: Sequence[Column]) -> TestName:
    if all(_distinct_count(variable) == 2 for variable in variables):
        return "i2"
    is_measured = [v.kind == "Real" and _distinct_count(v) > counts.MOST_VALUES for v in variables]
    return "fisher-z" if all(is_measured) else "mixed" if any(is_measured) else "g2"


def _caveats(variables: Sequence[Column], test: TestName) -> Iterator[str]:
    if test == "fisher-z" and (unordered := _unordered(variables)):
        raise HoudiniError(
            f"Fisher's z needs numbers, and these hold levels: {listing(unordered)}. Use the mixed "
            "test, or exclude them."
        )
    cut = [
        v.name for v in variables if v.kind == "Real" and _distinct_count(v) > counts.MOST_VALUES
    ]
    if cut and issubclass(TESTS[test], counts.Counts):
        yield (
            f"These were cut into classes for this test: {listing(cut)}. A class holds a variable "
            "only roughly fixed, which can leave false edges."
        )
    if incomplete := [variable.name for variable in variables if variable.missing.any()]:
        yield (
            f"These have missing values: {listing(incomplete)}. Each test uses the rows "
            "that have its variables, which assumes that values are missing at random."
        )
    if duplicated := collinear(variables):
        yield (
            f"These are duplicated or collinear: {listing(duplicated)}. No test can tell which of "
            "them an edge belongs to. Exclude those that are computed from the others."
        )


def _edges(skeleton: Skeleton, orientation: Orientation, names: Sequence[str]) -> Iterator[Edge]:
    for x, y in np.argwhere(np.triu(skeleton.adjacent)).tolist():
        p_value, given = skeleton.weakest.get((x, y), (None, ()))
        source, target = (y, x) if orientation.arrows[y, x] else (x, y)
        yield Edge(
            source=names[source],
            target=names[target],
            directed=bool(orientation.arrows[source, target]),
            **dict(skeleton.test.strength(x, y, given)),
            p_value=p_value,
            given=[names[index] for index in given],
            basis="required" if skeleton.knowledge.required[source, target] else "tests",
        )


def _interaction_edges(
    joint: JointDependence, names: Sequence[str], knowledge: Knowledge
) -> list[Edge]:
    """The edges that draw an interaction.

    An interaction is symmetric, so any member that all others may point at could be its effect.
    """
    members = [names.index(name) for name in joint.variables]
    effects = [z for z in members if not any(knowledge.forbidden[x, z] for x in members if x != z)]
    pairs = (sorted(pair, key=effects.__contains__) for pair in combinations(members, 2))
    return [
        Edge(
            source=names[x],
            target=names[y],
            directed=len(effects) == 1 or bool(knowledge.forbidden[y, x]),
            **joint.model_dump(exclude={"variables"}),
            given=[],
            basis="interaction",
        )
        for x, y in pairs
        if y in effects
    ]
