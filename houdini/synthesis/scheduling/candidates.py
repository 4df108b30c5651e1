"""A program in the search, and the finalists that the search ends with."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from torch import Tensor

from houdini.language.registry import Node
from houdini.language.syntax.printer import show
from houdini.library.compiler import Population
from houdini.library.values import Layout
from houdini.library.weights import Weights
from houdini.runs.result import Abbreviation, CurvePoint
from houdini.synthesis.evaluation.ranking import Score
from houdini.synthesis.evaluation.scoring import Evaluator
from houdini.synthesis.search.proposals import SearchStats


@dataclass(frozen=True, eq=False)
class Candidate:
    """A program, and how its training has gone so far."""

    program: Node
    seeds: int
    weights: Weights | None = field(default=None, repr=False)
    steps: int = 0
    score: Score | None = None
    failure: str | None = None
    curve: tuple[CurvePoint, ...] = ()
    handicap: float | None = None
    """For a formula from the search, the nats by which it trails the best on the training rows."""
    is_shrunk: bool = False
    abbreviation: Abbreviation | None = None

    @cached_property
    def text(self) -> str:
        return show(self.program.term)

    def population(self, layout: Layout) -> Population:
        """A population with one member for each seed, loaded with the current weights."""
        layout = replace(layout, pretrained=False)
        population = Population([self.program] * self.seeds, range(self.seeds), layout)
        population.load_state_dict(self.weights or {})
        return population


@dataclass(frozen=True)
class SearchResult:
    """All candidates in the order in which they were proposed, and the `finalists` among them."""

    candidates: Sequence[Candidate]
    finalists: Sequence[Candidate]
    stats: SearchStats
    timed_out: bool
    evaluator: Evaluator


@dataclass(frozen=True)
class Finalist:
    """A kept program, with its predictions for every case."""

    candidate: Candidate
    score: Score
    predictions: Tensor
    """`[seeds, cases, width]`"""
    formula: Node | None = None
    """What it learnt, written out. The score and the predictions are then this formula's."""
    undefined: int = 0
    """How many cases it has no finite prediction for, and so gives the constant's."""
    is_shrunk: bool = False

    @property
    def predictor(self) -> Candidate:
        return Candidate(self.formula, seeds=1) if self.formula else self.candidate
