"""The formulas that a run ranks beside its networks. Only training rows choose and fit them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from houdini.common.choices import STRATEGIES
from houdini.common.columns import Indices
from houdini.common.cores import one_thread
from houdini.common.files import Record
from houdini.common.seeds import seed_for
from houdini.common.thinning import thinned
from houdini.formulas.algebra import FILLED, call, free, in_holes, normalised
from houdini.formulas.fitting.problem import Fit, Problem
from houdini.formulas.fitting.rounding import rounded
from houdini.formulas.fitting.solver import fit
from houdini.formulas.fitting.tape import Tape
from houdini.formulas.presentation import presented, printed_form, with_plain_tests
from houdini.formulas.sketches import Sketch, additive_model
from houdini.formulas.structure.best_first import SEARCHES, alternatives, best_formulas
from houdini.formulas.structure.features import Input, features_of
from houdini.formulas.structure.trees import with_tree
from houdini.language import types
from houdini.language.arithmetic import (
    COMPARISONS,
    CONSTANT,
    PRODUCT,
    SUM,
    is_call,
    operands,
    sum_of,
)
from houdini.language.checker import gives_number
from houdini.language.operators import OPERATORS
from houdini.language.queries import with_role
from houdini.language.registry import Role
from houdini.language.syntax.printer import show
from houdini.language.terms import Call, Hole, Term, called_names, has_holes, subterms
from houdini.outcomes.protocol import Targets
from houdini.regression.likelihoods import Response
from houdini.runs.checkpoints import digest
from houdini.synthesis.context import RunContext
from houdini.synthesis.formula_search.inputs import (
    SharedAtoms,
    computed_inputs,
    filtered_totals,
    variable_inputs,
)
from houdini.synthesis.search.enumeration import ANYTHING
from houdini.synthesis.search.space import SearchSpace
from houdini.synthesis.training.data import TrainingData

_SEARCH_ROWS, _FITTING_ROWS = 8000, 50_000
_MOST_VARIABLES = 40
_MOST_REGRESSIONS = 20
_STEPS_A_PROGRAM, _MOST_STEPS = 1.2, 240
_BUDGET_A_FORMULA = 3
_CURVED_INPUTS, _CURVE_CONSTANTS = 5, 8


class ProposedFormula(Record):
    """A program with fitted constants, and the nats that describe it and the training outcomes."""

    program: str
    description_length: float


class _Formulas(Record):
    formulas: list[ProposedFormula]


def propose_formulas(
    data: TrainingData,
    space: SearchSpace,
    by_importance: Sequence[str],
    context: RunContext,
    deadline: float = math.inf,
) -> list[ProposedFormula]:
    """Fill the sketch with formulas on its first sets of inputs, up to the largest."""
    if (found := _sketches_of(space, data)) is None:
        return []
    targets, sketches = found

    def compute() -> _Formulas:
        proposer = _Proposer(
            replace(data, targets=targets), space, sketches, by_importance, context, deadline
        )
        with one_thread(), np.errstate(all="ignore"):
            return _Formulas(formulas=proposer.formulas())

    return context.checkpoints.record(digest("formulas"), _Formulas, compute).formulas


def _sketches_of(space: SearchSpace, data: TrainingData) -> tuple[Targets, list[Sketch]] | None:
    """A sketch for each of the outcome's regressions, unless formulas cannot fill the task's."""
    scope, registry, targets = space.scope, space.registry, data.targets
    # A user's strategy, which is registered as itself and not by name, has the search to itself.
    is_users = not isinstance(STRATEGIES[space.settings.strategy], str)
    if is_users or types.is_list_or_graph(scope.outcome):
        return None
    if space.sketch == ANYTHING:
        count = len(data.outcome.formula_regressions(targets))
        has_room = space.settings.programs >= _BUDGET_A_FORMULA and count <= _MOST_REGRESSIONS
        is_allowed = {SUM, PRODUCT} <= space.allowed
        return (targets, [Sketch(ANYTHING, [()])] * count) if has_room and is_allowed else None
    is_open = has_holes(space.sketch) or CONSTANT in called_names(space.sketch) - {*scope.variables}
    if not (is_open and gives_number(space.sketch, scope, registry)):
        return None
    if (found := data.outcome.formula_parts(targets, space.sketch)) is None:
        return None
    sketches = [Sketch.of(part, scope, registry) for part in found[1]]
    return (found[0], list(filter(None, sketches))) if all(sketches) else None


@dataclass(frozen=True)
class _Regression:
    """One response, on the rows that are searched and on those that fit the final constants."""

    sketch: Sketch
    rows: Indices
    searched: Problem
    fitted: Problem


class _Proposer:
    def __init__(
        self,
        data: TrainingData,
        space: SearchSpace,
        sketches: Sequence[Sketch],
        by_importance: Sequence[str],
        context: RunContext,
        deadline: float,
    ) -> None:
        self.data, self.space, self.sketches = data, space, sketches
        self.has_holes = any(sketch.holes for sketch in sketches)
        self.context, self.deadline = context, deadline
        self.events = data.outcome.cases()
        self.train = thinned(data.split.train, _FITTING_ROWS, self.events)
        rows = np.r_[self.train, thinned(data.split.validation, _FITTING_ROWS)]
        self.tables = SharedAtoms(data, space.registry, rows)
        self.non_test = self.tables.on(rows)
        self.names = list(dict.fromkeys([*by_importance, *data.scope.variables]))
        modules = [prefix.node for prefix in space.library.prefixes]
        self.computed = computed_inputs(data, space.registry, modules)

    def formulas(self) -> list[ProposedFormula]:
        space, sets = self.space, [frozenset(self.names)]
        if not self._inputs(sets[0]):
            return []
        if self.has_holes and space.input_sets:
            sets = [names | space.scope.structured for names in space.input_sets]
            sets = sets[: sets.index(max(sets, key=len)) + 1]
        steps = min(_STEPS_A_PROGRAM * space.settings.programs, _MOST_STEPS)
        searches = SEARCHES * len(sets) * len(self.sketches)
        self.context.progress.start("Searching for formulas", searches)
        found: list[list[list[Fit]]] = []
        for number, names in enumerate(sets):
            share = 1 / (1 + 3 * number) / math.sqrt(len(self.sketches))
            earlier = found[0] if found else [[]] * len(self.sketches)
            found.append(
                [
                    self._search(
                        regression, names, [f.term for f in fits[:1]], round(share * steps)
                    )
                    for regression, fits in zip(self.regressions, earlier, strict=True)
                ]
            )
        most = space.settings.programs // _BUDGET_A_FORMULA if self.has_holes else 1
        formulas, seen = list[ProposedFormula](), set[str]()
        for sketches, fits in self._choices(found, sets[0]):
            if (finished := self._finished(sketches, fits)) and seen.isdisjoint(finished[1]):
                formulas.append(finished[0])
                seen |= finished[1]
            if len(formulas) >= most:
                break
        return formulas

    def _choices(
        self, found: list[list[list[Fit]]], names: frozenset[str]
    ) -> Iterator[tuple[Sequence[Sketch], Sequence[Fit]]]:
        """One fit for each regression: the best ones first, then rivals and shorter ones."""
        options = [
            [[fits[min(n, len(fits) - 1)] for fits in lists] for n in range(max(map(len, lists)))]
            for lists in found
            if all(lists)
        ]
        yield from ((self.sketches, choices[0]) for choices in options[:1])
        if self.space.sketch == ANYTHING:
            constants = [fit(call(FILLED, free(0)), r.searched) for r in self.regressions]
            yield self.sketches, list(filter(None, constants))
            if len(self.sketches) == 1 and options:
                yield from self._with_a_curve(options[0][0][0], names)
        yield from ((self.sketches, choices[0]) for choices in options[1:])
        yield from ((self.sketches, fits) for choices in options[:1] for fits in choices[1:])

    @cached_property
    def regressions(self) -> list[_Regression]:
        inputs = self._inputs(frozenset(self.names))
        responses = self.data.outcome.formula_regressions(self.data.targets)
        choices = len(self.names) + len(self.computed)
        levels = {given.term: given.levels for given in inputs if given.levels}

        def problem(response: Response, rows: Indices) -> Problem:
            return Problem(self.tables.on(rows), response.likelihood(rows), choices, levels)

        return [
            _Regression(
                sketch, rows, problem(response, rows), problem(response, response.rows(self.train))
            )
            for sketch, response in zip(self.sketches, responses, strict=True)
            for rows in [response.rows(thinned(self.train, _SEARCH_ROWS, self.events))]
        ]

    def _inputs(self, names: frozenset[str]) -> list[Input]:
        variables = [name for name in self.names if name in names][:_MOST_VARIABLES]
        computed = [given for given in self.computed if given.reads <= names]
        return computed + variable_inputs(self.data, self.space.registry, variables)

    @cached_property
    def operators(self) -> set[str]:
        """The built-in operators that may fill a hole, less any whose name a user has taken."""
        allowed = self.space.allowed
        allowed = allowed | {SUM, PRODUCT, *(COMPARISONS if allowed & {*COMPARISONS} else ())}
        return {n for n in allowed & OPERATORS.keys() if self.space.registry[n] is OPERATORS[n]}

    def _is_allowed(self, term: Term) -> bool:
        holes: list[Term] = [part for part in subterms(term) if is_call(part, FILLED)] or [term]
        calls = (p for hole in holes for p in subterms(hole) if isinstance(p, Call) and p.args)
        return all(p.name in self.operators or p.name not in OPERATORS for p in calls)

    def _search(
        self, regression: _Regression, names: frozenset[str], earlier: list[Term], steps: int
    ) -> list[Fit]:
        problem, sketch, inputs = regression.searched, regression.sketch, self._inputs(names)
        usable = [given for given in inputs if self._is_allowed(given.term)]
        features = (
            list(features_of(usable, problem.table)) if sketch.holes or sketch.choices else []
        )
        features += filtered_totals(self.data, self.space.registry, sorted(names), regression.rows)
        seed = seed_for(self.context.seed, "formulas")
        starts = dict.fromkeys(
            sketch.starts(self._inputs(frozenset(self.names)), features, problem.table, seed)
        )
        if self.space.sketch == ANYTHING:
            earlier = [
                *earlier,
                normalised(call(FILLED, additive_model(usable, names, problem.table))),
            ]
        fits = best_formulas(
            problem,
            features,
            list(starts),
            list(filter(self._is_allowed, earlier)),
            self._is_allowed,
            steps if sketch.holes else 0,
            self.deadline,
            self.context.progress,
        )
        return list(alternatives(fits, self._is_usable))

    def _is_usable(self, found: Fit) -> bool:
        """Whether it is allowed, and defined on the validation rows, which take no other part."""
        tape = Tape(found.term, self.non_test)
        is_defined = bool(np.isfinite(tape.output.sum())) and not tape.has_pole()
        return is_defined and self._is_allowed(found.term)

    def _with_a_curve(
        self, best: Fit, names: frozenset[str]
    ) -> Iterator[tuple[list[Sketch], list[Fit]]]:
        """The formula with a network for its terms in one variable, if that fits better."""
        problem, inputs, options = self.regressions[0].searched, self._inputs(names), []
        dense = [
            p for p in with_role(self.space.registry, Role.DENSE) if p.name in self.space.allowed
        ]
        numbers = [g for g in inputs if g.is_number and g.is_combined and not g.levels]
        columns = [g for g in numbers if g.reads <= {*self.data.scope.columns}]
        assert is_call(best.term, FILLED)
        if not dense:
            return
        for column in [g for g in columns if g not in self.computed][:_CURVED_INPUTS]:
            others = {given.term for given in inputs if given.reads != column.reads}
            rest = [s for s in operands(best.term.args[0], SUM) if others & {*subterms(s)}]
            network = call(dense[-1].name, column.term), column.reads
            term = call(SUM, call(FILLED, sum_of(rest)), Hole())
            sketch = Sketch(term, networks={(1,): network})
            (start,) = sketch.starts([column], [], problem.table, 0)
            if rest and (found := fit(start, problem)):
                # The network is charged a fixed number of constants, whatever its knots.
                length = problem.length(term.args[0]) + _CURVE_CONSTANTS * problem.constant_cost
                options.append(([sketch], [replace(found, length=length)]))
        better = [option for option in options if option[1][0].score < best.score]
        yield from sorted(better, key=lambda option: option[1][0].score)[:1]

    def _finished(
        self, sketches: Sequence[Sketch], fits: Sequence[Fit]
    ) -> tuple[ProposedFormula, set[str]] | None:
        """Refit and round the constants, and join the regressions' formulas into one program.

        It comes with what tells a near copy: its form, and a hash of its values.
        """
        terms, intercepts, length = list[Term](), list[float](), 0.0
        values = []
        for sketch, found, regression in zip(sketches, fits, self.regressions, strict=True):
            problem = regression.fitted
            start = in_holes(found.term, partial(with_tree, table=problem.table))
            start = in_holes(start, partial(with_plain_tests, problem=problem))
            if (refitted := fit(start, problem)) is None:
                return None
            term = rounded(refitted.term, problem)
            values.append((predictor := problem.table.values(term)).astype(np.float32))
            intercepts += problem.likelihood.intercepts(predictor)
            terms.append(presented(sketch.with_networks(term, problem.table), self.operators))
            length += refitted.loss + found.length
        program = self.data.outcome.formula(self.data.targets, terms, intercepts)
        formula = ProposedFormula(program=show(program), description_length=length)
        return formula, {printed_form(program), digest(*values)}
