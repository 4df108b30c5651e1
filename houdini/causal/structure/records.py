"""A learnt graph, as `houdini graph --json` gives it."""

from typing import Literal, TypeAlias

from houdini.common.files import Record

TestName: TypeAlias = Literal["fisher-z", "g2", "exact", "mixed", "i2"]


class Strength(Record):
    """The strength of an association, from −1 to 1, with its 95% interval."""

    strength: float
    low: float
    high: float


class Edge(Record):
    """An edge of a learnt graph, with its strength and that strength's 95% interval."""

    source: str
    target: str
    directed: bool
    strength: float
    low: float
    high: float
    p_value: float | None
    """The largest p-value of any test of the pair. `given` is that test's conditioning set."""
    given: list[str]
    basis: Literal["tests", "required", "interaction"] = "tests"


class JointDependence(Strength):
    """Variables that are dependent jointly but not in pairs, as in XOR."""

    variables: list[str]
    p_value: float


class Reversal(Record):
    """Simpson's reversal: a correlation has one sign overall, and the other in every stratum."""

    variables: tuple[str, str]
    within: str
    overall: float
    in_strata: list[float]
    p_value: float
    """The p-value of the association within strata."""


class Graph(Record):
    """An equivalence class of causal graphs learnt by PC, with its assumptions and notes."""

    format: int = 1
    nodes: list[str]
    levels: dict[str, list[str]]
    """Each discrete node's levels, lowest first. Their order gives a strength its sign."""
    edges: list[Edge]
    test: TestName
    unordered: list[str]
    """Nodes with unordered levels. Their strengths compare one level with the rest.

    The signs of those strengths say little.
    """
    measure: str
    """What `strength` is."""
    alpha: float
    rows: int
    interactions: list[JointDependence]
    reversals: list[Reversal]
    assumptions: list[str]
    notes: list[str]
