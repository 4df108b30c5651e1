"""A program in the search, and the finalists that the search ends with."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from torch import Tensor

from houdini.language.printer import show
from houdini.language.registry import Node
from houdini.library.compiler import Population
from houdini.library.values import Layout
from houdini.library.weights import Weights
from houdini.runs.result import CurvePoint
from houdini.synthesis.evaluation.ranking import Score, rank
from houdini.synthesis.search.proposals import SearchStats
from houdini.synthesis.training.data import TrainingData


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


@dataclass(frozen=True)
class Finalist:
    """A kept program, with its predictions for every case."""

    candidate: Candidate
    score: Score
    predictions: Tensor
    """`[seeds, cases, width]`"""


def rank_finalists(search: SearchResult, data: TrainingData) -> list[Finalist]:
    """The finalists, best first. Validation scores alone decide the order."""
    every_row = np.arange(len(data.inputs))
    finalists = [
        Finalist(c, c.score, data.predict(c.population(data.layout), every_row))
        for c in search.finalists
        if c.score
    ]
    return [finalists[index] for index in rank([finalist.score for finalist in finalists])]
