"""Choosing summaries one at a time, each for what it adds to a regression on those before it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations, permutations

import numpy as np

from houdini.common.thinning import thinned
from houdini.formulas.algebra import call, form, free, in_holes
from houdini.formulas.fitting.problem import Fit, Problem
from houdini.formulas.fitting.solver import fit
from houdini.formulas.lists import grammar
from houdini.formulas.lists.frame import Frame
from houdini.formulas.lists.grammar import Plan, Source, spelt
from houdini.formulas.lists.pool import Pool
from houdini.formulas.lists.products import Products
from houdini.formulas.lists.scores import Scores, most_promising
from houdini.formulas.structure.features import Input
from houdini.formulas.structure.pruning import pruned
from houdini.language.arithmetic import ONE, PRODUCT, SUM, TESTS, is_call, operands
from houdini.language.lists.terms import CELL, cell, outer_subterms, path_of, summaries_in
from houdini.language.terms import Call, Term

# Single cells are screened on this many items, and compound operands on that many.
_ITEMS, _ITEMS_FOR_COMPOUNDS, _FEWEST_ROWS = 30_000, 4000, 100
_MOST_CELLS, _MOST_COMBINED, _MOST_LEVELS = 60, 4, 40
_MOST_STEPS, _MOST_REFINED = 6, 6
_SCORED, _FITTED = 24, 4
_GAIN_TO_REFINE = 100.0  # nats. With less signal, the data cannot tell larger summaries apart
_SLACK = 3.0  # nats by which an addition may be expected to worsen the score, and still be fitted


class Pursuit:
    """The summaries that have been enumerated for one regression.

    `frame` has the problem's rows, and `columns` are what a summary may be multiplied by.
    """

    def __init__(
        self,
        problem: Problem,
        frame: Frame,
        sources: Sequence[Source],
        columns: Sequence[Input],
        start: Fit,
    ) -> None:
        self.problem = problem
        items = max(1.0, *(float(lengths.mean()) for lengths in frame.lengths.values()))
        self.simple, self.compound = (
            Pool(frame, thinned(np.arange(frame.rows), rows), problem.constant_cost)
            for rows in (max(most / items, _FEWEST_ROWS) for most in (_ITEMS, _ITEMS_FOR_COMPOUNDS))
        )
        for source in sources:
            for operand in (*source.numbers[:_MOST_CELLS], *source.tests[:_MOST_LEVELS]):
                self.simple.add(source, operand)
            for name in dict.fromkeys(path[0] for path in source.cells if not source.is_bag):
                self.simple.add_plan(Plan("count", (cell(name),)), 3.0)
        self.sources = self._by_importance(sources, start)
        # Long lists leave time for fewer operands.
        room = max(
            1, round(_MOST_COMBINED * _ITEMS_FOR_COMPOUNDS / (len(self.compound.rows) * items))
        )
        self.most = min(_MOST_COMBINED, room + 1)
        for source in self.sources:
            numbers = source.numbers[: 2 * self.most] if source.is_ordered else []
            for pair in permutations(numbers, 2):
                self.simple.add_plan(Plan("slope", pair), 6.0)
            for operand in grammar.compound_operands(source, self.most):
                self.compound.add(source, operand)
            tests = source.tests[: self.most]
            for value in source.numbers[: self.most]:
                for operand in (*source.numbers[: self.most], *tests):
                    self.compound.add(source, operand, value)
            for pair in combinations(source.numbers[: self.most], 2):
                self.compound.add_under_tests(source, *pair)
        self.products = Products(problem, self.simple, self.compound, columns)
        self.promising: list[Plan] = []
        self.refined: set[str] = set()

    def run(
        self,
        start: Fit,
        admits: Callable[[Term], bool] = lambda term: True,
        deadline: float = np.inf,
    ) -> list[Fit]:
        """Ever better regressions: `start`, and each with a further summary or a product of two."""
        fits = [start]
        while len(fits) <= _MOST_STEPS and time.monotonic() < deadline:
            if start.loss - fits[-1].loss > _GAIN_TO_REFINE:
                self._refine()
            better = self._best_fit(fits[-1], admits)
            if better is None:
                break
            fits.append([better, *pruned(better, self.problem)][-1])
        return fits

    @cached_property
    def _plain(self) -> dict[str, Plan]:
        """The summaries that products are made of, by their forms."""
        pools = (self.simple, self.compound)
        plans = (pool.entries[index].build() for pool in pools for index in pool.plain)
        return {form(spelt(plan)): plan for plan in plans}

    def _by_importance(self, sources: Sequence[Source], start: Fit) -> list[Source]:
        """Each with its cells in the order of their best plain summaries."""
        pool, order = self.simple, list[tuple[str, ...]]()
        gains = Scores(start, self.problem, pool.rows).gains(pool.values[pool.plain])
        for index in np.argsort(-gains, kind="stable"):
            order += map(path_of, _cells(pool.entries[pool.plain[index]].build()))
        return [
            replace(s, cells={p: s.cells[p] for p in (*order, *s.cells) if p in s.cells})
            for s in sources
        ]

    def _refine(self) -> None:
        """Grow the most promising summaries, and their cells, by each further factor and filter."""
        before = len(self.refined)
        for plan in (plan for plan in self.promising[:2] if plan.name not in ("count", "slope")):
            value, cells = plan.values[0], _cells(plan)
            source = next(s for s in self.sources if path_of(cells[0]) in s.cells)
            parents: list[tuple[Term, tuple[Term, ...]]] = [
                (each, ()) for each in cells if each in source.numbers
            ]
            if is_call(value, *TESTS):
                parents.insert(0, (ONE, (*plan.where, value)))
            elif plan.name != "fold":
                parents.insert(0, (value, plan.where))
            for value, where in parents:
                key = form(call("", value, *where))
                if key not in self.refined and len(self.refined) < min(before + 2, _MOST_REFINED):
                    self.refined.add(key)
                    self._grow(source, value, where)

    def _grow(self, source: Source, value: Term, where: tuple[Term, ...]) -> None:
        if value != ONE and not is_call(value, CELL):
            self.compound.add(source, value, ONE, where)
        singles = (*source.numbers[: 2 * self.most], *source.tests[: 2 * self.most])
        for operand in (*singles, *grammar.compound_operands(source, self.most)):
            self.compound.add(source, operand, value, where)

    def _best_fit(self, current: Fit, admits: Callable[[Term], bool]) -> Fit | None:
        """The best of the most promising additions, if it shortens the description."""
        problem, plans = self.problem, dict[Term, Plan]()
        for pool in (self.simple, self.compound):
            lengths = np.array([entry.length for entry in pool.entries])
            gains = Scores(current, problem, pool.rows).gains(pool.values)
            for index in most_promising(gains, lengths, _SCORED):
                plans.setdefault(spelt(plan := pool.entries[index].build()), plan)
        products = self.products.best(Scores(current, problem, self.products.rows), _SCORED)
        terms = [term for term in (*plans, *products) if admits(term)]
        if not terms:
            return None
        values = np.array([problem.table.values(term) for term in terms])
        values[~np.isfinite(np.square(values).sum(axis=1))] = 0
        lengths = np.array([problem.length(term) + problem.constant_cost for term in terms])
        changes = lengths - Scores(current, problem, slice(None)).gains(values)
        ranked = {form(terms[i]): i for i in np.argsort(changes, kind="stable")[::-1]}
        best = sorted(ranked.values(), key=changes.__getitem__)
        self.promising = [
            plans[terms[i]] for i in best if terms[i] in plans and changes[i] < _SLACK
        ]
        tried = (
            with_summands(current.term, [terms[i]]) for i in best[:_FITTED] if changes[i] < _SLACK
        )
        fits = [found for term in tried if (found := fit(term, problem))]
        better = min(fits, key=lambda found: found.score, default=None)
        if better is None or better.score > current.score - 1:
            return None
        chosen = {form(summary) for summary in summaries_in(better.term)}
        chosen -= {form(summary) for summary in summaries_in(current.term)}
        self.promising += [self._plain[key] for key in sorted(chosen) if key in self._plain]
        self.promising.sort(key=lambda plan: form(spelt(plan)) not in chosen)
        return better


def with_summands(formula: Term, terms: Sequence[Term]) -> Term:
    """The regression with further terms, whose coefficients start at 0."""
    summands: list[Term] = [
        *(call(PRODUCT, free(0), *operands(term, PRODUCT)) for term in terms),
        free(0),
    ]
    return in_holes(formula, lambda filling: call(SUM, *operands(filling, SUM), *summands))


def _cells(plan: Plan) -> list[Call]:
    terms = (*plan.values, *plan.where)
    return [*dict.fromkeys(p for term in terms for p in outer_subterms(term) if is_call(p, CELL))]
