"""Products of two factors, such as a quotient of totals or a summary under a condition.

Neither factor need predict by itself, so all pairs are screened at once.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from houdini.common.columns import Floats
from houdini.formulas.algebra import among
from houdini.formulas.fitting.problem import Problem
from houdini.formulas.lists import grammar
from houdini.formulas.lists.pool import Pool, Variants, variants
from houdini.formulas.lists.scores import Scores, most_promising
from houdini.formulas.structure.features import Input
from houdini.language.arithmetic import ONE
from houdini.language.lists.terms import summaries_in
from houdini.language.terms import Term

_MOST_ROWS, _MOST_SUMMARIES, _MOST_LEVELS = 1000, 300, 10
_COLUMN_COST, _PRODUCT_COST = 2.0, 3.0  # nats
_CURVES = (grammar.OPERAND, *grammar.MONOTONE[:2])


class _Factors:
    """Terms that are built only when wanted, with their lengths and values."""

    def __init__(self) -> None:
        self.builders: list[Callable[[], Term]] = []
        self.lengths: list[float] = []
        self.values: list[Any] = []

    def add(self, build: Callable[[], Term], length: float, values: Floats) -> None:
        if np.isfinite(np.square(values.astype(np.float32)).sum()):
            self.builders.append(build)
            self.lengths.append(length)
            self.values.append(values.astype(np.float32))


class Products:
    """A column, a plain summary or 1, times another, its logarithm, its inverse or a test of it."""

    def __init__(self, problem: Problem, simple: Pool, compound: Pool, columns: Sequence[Input]):
        table, step = problem.table, -(-len(compound.rows) // _MOST_ROWS)
        self.rows, self.left, self.right = compound.rows[::step], _Factors(), _Factors()
        terms = [grammar.spelt(simple.entries[n].build()) for n in simple.plain[:_MOST_SUMMARIES]]
        lengths = [simple.entries[n].length for n in simple.plain[:_MOST_SUMMARIES]]
        for given in columns:
            own = [among(given.term, level) for level in given.levels[:_MOST_LEVELS]] or [
                given.term
            ]
            terms, lengths = terms + own, lengths + [_COLUMN_COST] * len(own)
        for term, length in zip([ONE, *terms], [0.0, *lengths], strict=True):
            self.left.add(partial(_itself, term), length, table.values(term)[self.rows])
        tested = len(self.left.values)
        for index in compound.plain[:_MOST_SUMMARIES]:
            entry = compound.entries[index]
            build = cache(partial(_spelt, entry.build))
            self.left.add(build, entry.length, compound.values[index, ::step])
        for place, values in enumerate(self.left.values[1:], start=1):
            tests = grammar.CONDITIONS[-2:] if place < tested else grammar.CONDITIONS[:2]
            productions = (*_CURVES, *tests)
            is_flag = len(np.unique(values)) < 3
            each = variants(_CURVES[:1] if is_flag else productions, values, values, compound.frame)
            for index, row in enumerate(each.values):
                length = self.left.lengths[place] + each.length(index, problem.constant_cost)
                self.right.add(
                    partial(_varied, each, index, self.left.builders[place]), length, row
                )

    def best(self, scores: Scores, count: int) -> Iterator[Term]:
        """`scores` are on its own `rows`."""
        left, right = self.left, self.right
        if not right.values:
            return
        gains = scores.gains(np.array(left.values), np.array(right.values))
        lengths = np.add.outer(left.lengths, right.lengths) + _PRODUCT_COST
        for index in most_promising(gains.ravel(), lengths.ravel(), count):
            one, other = divmod(index, len(right.values))
            term = grammar.times(left.builders[one](), right.builders[other]())
            if summaries_in(term):
                yield term


def _itself(term: Term) -> Term:
    return term


def _spelt(build: Callable[[], grammar.Plan]) -> Term:
    return grammar.spelt(build())


def _varied(each: Variants, index: int, operand: Callable[[], Term]) -> Term:
    return each.term(index, operand())
