"""A learnt graph, as `houdini graph --json` gives it."""

from typing import Literal, TypeAlias

from houdini.common.files import Record

TestName: TypeAlias = Literal["fisher-z", "g2", "exact", "mixed", "i2"]


class Strength(Record):
    """From −1 to 1, with its 95% interval."""

    strength: float
    low: float
    high: float


class Edge(Record):
    source: str
    target: str
    directed: bool
    strength: float
    low: float
    high: float
    p_value: float | None
    """The largest that any test of the pair gave, which was that with `given`."""
    given: list[str]
    basis: Literal["tests", "required", "interaction"] = "tests"


class JointDependence(Strength):
    """Variables that depend on each other only all together."""

    variables: list[str]
    p_value: float


class Reversal(Record):
    """The correlation of two variables has one sign in all, and the other in every stratum."""

    variables: tuple[str, str]
    within: str
    overall: float
    in_strata: list[float]
    p_value: float
    """Of the association within strata."""


class Graph(Record):
    format: int = 1
    nodes: list[str]
    levels: dict[str, list[str]]
    """For each node that has some, the lowest first, which gives a strength its sign."""
    edges: list[Edge]
    test: TestName
    unordered: list[str]
    """Their edges have the strength of one level against the others, whose sign says little."""
    measure: str
    """What `strength` is."""
    alpha: float
    rows: int
    interactions: list[JointDependence]
    reversals: list[Reversal]
    assumptions: list[str]
    notes: list[str]
