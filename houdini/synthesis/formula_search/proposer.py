"""The best law, the shrunken formula and the constant, compared by description length."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice

import numpy as np

from houdini.common.columns import Floats, Indices
from houdini.common.progress import SILENT
from houdini.common.seeds import seed_for
from houdini.common.thinning import thinned
from houdini.formulas.abstraction import known
from houdini.formulas.additive import additive_formula, linear_terms
from houdini.formulas.algebra import (
    FILLED,
    call,
    coefficient_and_factors,
    free,
    freed,
    in_holes,
    normalised,
)
from houdini.formulas.fitting.problem import Fit, Problem
from houdini.formulas.fitting.rounding import rounded
from houdini.formulas.fitting.solver import fit
from houdini.formulas.fitting.tape import Tape
from houdini.formulas.laws.deepening import deepened
from houdini.formulas.laws.short_forms import short_forms
from houdini.formulas.presentation import presented, printed_form, with_plain_tests
from houdini.formulas.sanity import Probe
from houdini.formulas.sketches import Sketch, additive_model
from houdini.formulas.structure.best_first import (
    SEARCHES,
    alternatives,
    best_formulas,
    is_curved,
    short_ones,
)
from houdini.formulas.structure.features import Feature, Input, features_of
from houdini.formulas.structure.growing import Dictionary
from houdini.formulas.structure.trees import with_tree
from houdini.language.arithmetic import (
    COMPARISONS,
    PRODUCT,
    SUM,
    is_call,
    operands,
    product_of,
    sum_of,
)
from houdini.language.operators import OPERATORS
from houdini.language.queries import with_role
from houdini.language.registry import Role
from houdini.language.scope import reference
from houdini.language.syntax.printer import show
from houdini.language.terms import (
    Call,
    Hole,
    Number,
    Term,
    substitute,
    subterms,
)
from houdini.regression.likelihoods import Response
from houdini.runs.checkpoints import digest
from houdini.synthesis.context import RunContext
from houdini.synthesis.formula_search.abbreviations import abbreviated
from houdini.synthesis.formula_search.inputs import (
    SharedAtoms,
    computed_inputs,
    variable_inputs,
)
from houdini.synthesis.formula_search.records import (
    BUDGET_A_FORMULA,
    FEW_ROWS,
    FormulaQuery,
    ProposedFormula,
)
from houdini.synthesis.formula_search.summaries import Summaries, summaries_for
from houdini.synthesis.search.enumeration import ANYTHING
from houdini.synthesis.search.space import SearchSpace
from houdini.synthesis.training.data import TrainingData

_SEARCH_ROWS, _FITTING_ROWS = 8000, 50_000
_MOST_VARIABLES = 40
_FEWEST_SEARCHED, _SHORT_FORMS = 20, 6
_STEPS_A_PROGRAM, _MOST_STEPS = 1.2, 240
_STEPS_FOR_A_ROLE = 9
_COMPARED, _MOST_PROBED = 3, 60  # the law, the shrunken formula and the constant always compete
_CURVED_INPUTS, _CURVE_CONSTANTS = 5, 8
_ONE_LAW = 3.0  # nats by which a shrunken formula is doubted once it holds a law's own terms


@dataclass(frozen=True)
class _Regression:
    """One response, on the rows that are searched and on those that fit the final constants."""

    sketch: Sketch
    rows: Indices
    searched: Problem
    fitted: Problem
    probe: Probe
    earlier: list[Term]
    summaries: Summaries


_Option = tuple[Sequence[Sketch], Sequence[Fit]]
"""A sketch and a fit for each of the outcome's regressions."""


def _score(option: _Option) -> float:
    return sum(found.score for found in option[1])


class Proposer:
    """One search, over each of an outcome's regressions."""

    def __init__(
        self,
        data: TrainingData,
        space: SearchSpace,
        sketches: Sequence[Sketch],
        query: FormulaQuery,
        context: RunContext,
        deadline: float,
    ) -> None:
        self.data, self.space, self.sketches, self.query = data, space, sketches, query
        self.has_holes = any(sketch.holes for sketch in sketches)
        self.context, self.deadline = context, deadline
        self.events = data.outcome.cases()
        self.train = thinned(data.informative(data.split.train), _FITTING_ROWS, self.events)
        rows = np.r_[self.train, thinned(data.split.validation, _FITTING_ROWS)]
        self.registry = dict(space.registry)
        self.tables = SharedAtoms(data, self.registry, rows)
        self.non_test = self.tables.on(rows)
        self.names = list(dict.fromkeys(query.by_importance or _by_association(data)))
        self.names += [name for name in data.scope.variables if name not in self.names]
        modules = [prefix.node for prefix in space.library.prefixes]
        self.computed = computed_inputs(data, space.registry, modules)
        self.seen: set[str] = set()
        self.sets = list(query.sets)
        self.offered = self._from_library() if space.library.known else {}
        self.registry |= known.wrappers(self.offered)
        self.computed = known.as_inputs(self.offered) + self.computed

    def _from_library(self) -> dict[str, known.Known]:
        response = self.data.outcome.formula_regressions(self.data.targets)[0]
        rows = response.rows(thinned(self.train, _SEARCH_ROWS, self.events))
        problem = Problem(self.tables.on(rows), response.likelihood(rows), len(self.names))

        def admits(each: known.Known) -> bool:
            return each.reads <= self.sets[0] and self._is_usable_term(each.term)

        return known.most_promising(
            self.space.library.known, self._inputs(self.sets[0]), problem, admits
        )

    def formulas(self) -> list[ProposedFormula]:
        space, query = self.space, self.query
        sets = self.sets
        if not (self._inputs(frozenset(self.names)) or self.tables.frame.lengths):
            return []
        steps = query.effort * min(_STEPS_A_PROGRAM * space.settings.programs, _MOST_STEPS)
        steps = round(steps / math.sqrt(len(self.sketches)))
        self.context.progress.start("Searching for formulas", SEARCHES * len(self.sketches))
        laws = [self._search(regression, sets[0], steps) for regression in self.regressions]
        most = query.most or (space.settings.programs // BUDGET_A_FORMULA if self.has_holes else 1)
        others = sets[1:] if self.has_holes else []
        room = max(1, most - len(others))
        formulas = self._first(max(room, _COMPARED), self._rivals(laws, sets[0]))[:room]
        for names in others[: most - len(formulas) if query.most else None]:
            pairs = zip(self.regressions, laws, strict=True)
            own = [self._search(r, names, None, [f.term for f in fits[:1]]) for r, fits in pairs]
            options = sorted(self._law_and_shrunk(own, names), key=_score)
            formulas += self._first(1, options[:1])
        return formulas

    def _first(self, count: int, options: Iterable[_Option]) -> list[ProposedFormula]:
        """So many of the options that are no copies of earlier ones, finished, the best first."""
        formulas: list[ProposedFormula] = []
        for option in options:
            finished = self._finished(*option)
            if finished and self.seen.isdisjoint(finished[1]):
                formulas.append(finished[0])
                self.seen |= finished[1]
            if len(formulas) == count:
                break
        return sorted(formulas, key=lambda formula: formula.description_length)

    def _law_and_shrunk(self, laws: list[list[Fit]], names: frozenset[str]) -> Iterator[_Option]:
        if all(laws):
            yield self.sketches, [fits[0] for fits in laws]
        if self.space.sketch == ANYTHING:
            pairs = zip(self.regressions, laws, strict=True)
            yield from self._whole([self._shrunk(r, names, fits[:1]) for r, fits in pairs])

    def _rivals(self, laws: list[list[Fit]], names: frozenset[str]) -> Iterator[_Option]:
        """The best law, the shrunken formula and the constant, and then the lesser laws."""
        yield from self._law_and_shrunk(laws, names)
        if self.space.sketch == ANYTHING:
            yield from self._whole([fit(self._plainest(), r.searched) for r in self.regressions])
            if len(laws) == 1 and laws[0] and self.query.most is None and not self.required:
                yield from self._with_a_curve(laws[0][0], names)
        for place in range(1, max(map(len, laws)) if all(laws) else 0):
            yield self.sketches, [fits[min(place, len(fits) - 1)] for fits in laws]

    def _whole(self, fits: Sequence[Fit | None]) -> list[_Option]:
        """An option, if every regression has its fit."""
        return [(self.sketches, list(filter(None, fits)))] if all(fits) else []

    @cached_property
    def required(self) -> list[Term]:
        """The terms that the task puts into every formula. A variable with levels has several."""
        inputs, terms = self._inputs(frozenset(self.names), None), list[Term]()
        for term in self.context.task.included_terms(self.data.scope):
            own = [given for given in inputs if given.term == term]
            terms += linear_terms(own, self.non_test) if own else [term]
        return terms

    def _plainest(self) -> Term:
        """The constant, with any required terms."""
        return self._as_start(Number(0))

    def _as_start(self, formula: Term) -> Term:
        """With its numbers free, and any required terms outside the part that may be edited."""
        if not self.required:
            return call(FILLED, freed(formula))
        rest = [
            summand
            for summand in operands(formula, SUM)
            if product_of(coefficient_and_factors(summand)[1]) not in self.required
        ]
        summands = (call(PRODUCT, free(0), term) for term in self.required)
        return sum_of([*summands, call(FILLED, freed(sum_of(rest)))])

    @cached_property
    def regressions(self) -> list[_Regression]:
        data, inputs = self.data, self._inputs(frozenset(self.names), None)
        fields = [path for path in self.tables.frame.paths.values() if len(path) > 1]
        choices = len(self.names) + len(self.computed) + len(fields)
        levels = {given.term: given.levels for given in inputs if given.levels}
        split = (data.outcome.formula_parts(data.targets, term) for term in self.query.earlier)
        earlier = [
            parts[1]
            for parts in split
            if parts and parts[0].reference in (None, data.targets.constant.argmax())
        ]

        def problem(response: Response, rows: Indices) -> Problem:
            table, likelihood = self.tables.on(rows), response.likelihood(rows)
            return Problem(table, likelihood, choices, levels, data.design_effect)

        regressions = []
        for index, response in enumerate(data.outcome.formula_regressions(data.targets)):
            rows = response.rows(thinned(self.train, _SEARCH_ROWS, self.events))
            searched = problem(response, rows)
            fitted = problem(response, response.rows(self.train))
            probe = Probe(searched.table, self._directions(rows))
            starts = [self._as_start(parts[index]) for parts in earlier]
            summaries = self._summaries(searched, rows)
            levels |= {
                g.term: g.levels for g in summaries.inputs(frozenset(self.names)) if g.levels
            }
            regressions.append(
                _Regression(self.sketches[index], rows, searched, fitted, probe, starts, summaries)
            )
        return regressions

    def _summaries(self, problem: Problem, rows: Indices) -> Summaries:
        if not self.tables.frame.lengths:
            return Summaries()
        frame, names = self.tables.frame.take(self.tables.rows.searchsorted(rows)), self.sets[0]
        deadline = self.deadline if self.query.effort and self.has_holes else None
        columns, scope = self._inputs(names), self.data.scope
        return summaries_for(problem, frame, scope, names, columns, self._is_usable_term, deadline)

    def _is_usable_term(self, term: Term) -> bool:
        return self._is_allowed(term) and self._is_defined(term)

    def _directions(self, rows: Indices) -> dict[Term, Floats]:
        settings, raw = self.space.settings, self.data.inputs.raw
        signs = dict.fromkeys(settings.increasing, 1) | dict.fromkeys(settings.decreasing, -1)
        assert raw is not None
        return {
            reference(name, self.space.registry): sign * raw[0, rows, index].numpy()
            for index, name in enumerate(self.data.layout.widths)
            if (sign := signs.get(name))
        }

    def _shrunk(self, regression: _Regression, names: frozenset[str], law: list[Fit]) -> Fit | None:
        """The additive formula, with the lists' last values or with their means."""
        options = dict.fromkeys(map(tuple, regression.summaries.plain or [[]]))
        fits = (self._additive(regression, names, law, plain) for plain in options)
        return min(filter(None, fits), key=lambda found: found.score, default=None)

    def _additive(
        self,
        regression: _Regression,
        names: frozenset[str],
        law: list[Fit],
        summaries: Sequence[Input],
    ) -> Fit | None:
        """It may take up any of the best law's terms."""
        probe, inputs = regression.probe, [*self._inputs(names, None), *summaries]
        short = (rounded(found.term, regression.searched) for found in law)
        summands = (s for t in short if is_call(t, FILLED) for s in operands(t.args[0], SUM))
        products = (product_of(coefficient_and_factors(summand)[1]) for summand in summands)
        plain = set(linear_terms(inputs, regression.fitted.table))
        offered = [term for term in products if not isinstance(term, Number) and term not in plain]

        def is_allowed(term: Term) -> bool:
            return self._is_allowed(term) and (term in plain or self._is_defined(term))

        found = additive_formula(
            regression.fitted, inputs, self.required, offered, is_allowed, probe.offenders
        )
        if found and (taken := [term for term in offered if term in subterms(found.term)]):
            # The constants within those terms were fitted too, before they were rounded.
            length, parts = regression.fitted.length, [p for t in taken for p in subterms(t)]
            cuts = sum(is_call(p, *COMPARISONS) and isinstance(p.args[1], Number) for p in parts)
            unpaid = sum(length(freed(term)) - length(term) for term in taken)
            unpaid += cuts * regression.fitted.constant_cost
            found = replace(found, length=found.length + unpaid + _ONE_LAW)
        return found and self._doubted(found, regression)

    def _inputs(self, names: frozenset[str], most: int | None = _MOST_VARIABLES) -> list[Input]:
        variables = [name for name in self.names if name in names][:most]
        computed = [given for given in self.computed if given.reads <= names]
        return computed + variable_inputs(self.data, self.space.registry, variables)

    @cached_property
    def operators(self) -> set[str]:
        """The built-in operators that may fill a hole, less any whose name a user has taken."""
        allowed = self.space.allowed
        allowed = allowed | {SUM, PRODUCT, *(COMPARISONS if allowed & {*COMPARISONS} else ())}
        return {n for n in allowed & OPERATORS.keys() if self.space.registry[n] is OPERATORS[n]}

    def _is_allowed(self, term: Term) -> bool:
        for name in self.query.straight if self.space.sketch == ANYTHING else ():
            if not _is_line_in(term, reference(name, self.space.registry)):
                return False
        if not self._barred:
            return True
        holes: list[Term] = [part for part in subterms(term) if is_call(part, FILLED)] or [term]
        calls = (p for hole in holes for p in subterms(hole) if isinstance(p, Call) and p.args)
        return all(call.name not in self._barred for call in calls)

    @cached_property
    def _barred(self) -> set[str]:
        usable = {name for name, own in OPERATORS.items() if own.searched or name in COMPARISONS}
        return usable - self.operators

    def _search(
        self,
        regression: _Regression,
        names: frozenset[str],
        steps: int | None,
        earlier: Sequence[Term] = (),
    ) -> list[Fit]:
        """The best laws. Without `steps`, it only prunes a regression and `earlier` formulas."""
        problem, sketch, summaries = regression.searched, regression.sketch, regression.summaries
        inputs = self._inputs(names)
        if own := summaries.inputs(names):
            # The first inputs get the most curves and products.
            inputs = [*own[: len(summaries.chosen)], *inputs, *own[len(summaries.chosen) :]]
        is_free, progress = (
            self.space.sketch == ANYTHING,
            SILENT if steps is None else self.context.progress,
        )
        steps = (0 if is_free else _STEPS_FOR_A_ROLE) if steps is None else steps
        usable = [given for given in inputs if self._is_allowed(given.term)]
        features: list[Feature] = []
        if sketch.choices or (steps and sketch.holes):
            features += features_of(usable, problem.table)
        dictionary = Dictionary(features, problem, self._is_allowed)
        guesses = [*earlier, *(regression.earlier if is_free else ())]
        guesses += [self._around(term) for term in summaries.guesses if is_free]
        guesses = [term for term in guesses if self._reads_only(term, names)]
        if is_free:
            starts = [self._plainest()]
            linear = call(FILLED, additive_model(usable, names, problem.table))
            guesses.append(self._around(linear))
            if steps and not is_curved(guesses[-1], dictionary, problem):
                steps = 0
        else:
            seed = seed_for(self.context.seed, "formulas")
            everything = [*summaries.inputs(names), *self._inputs(frozenset(self.names))]
            starts = list(dict.fromkeys(sketch.starts(everything, features, problem.table, seed)))
        numbers = [g.term for g in usable if g.is_number and g.is_combined]
        if is_free and problem.table.rows < FEW_ROWS:
            forms = (fit(self._around(t), problem) for t in short_forms(numbers, problem.table))
            allowed = (found for found in forms if found and self._is_allowed(found.term))
            guesses += [f.term for f in sorted(allowed, key=lambda f: f.score)[:_SHORT_FORMS]]
            steps = steps if problem.table.rows >= _FEWEST_SEARCHED else 0
        guesses = list(filter(self._is_allowed, guesses))
        steps = steps if sketch.holes else 0
        fits = best_formulas(problem, dictionary, starts, guesses, steps, self.deadline, progress)
        if fits and is_free and not self.required:
            fits = deepened(problem, dictionary, numbers, fits, steps, self.deadline)
        if self.offered and fits:
            # Two of the library's terms can make up for a wrong constant in either alone.
            alone = (call(FILLED, call(PRODUCT, free(1), g.term)) for g in usable if is_free)
            terms = (self._around(term) for term in alone if known.uses_in(term))
            tried = [fits[0], *filter(None, (fit(term, problem) for term in terms))]
            fits = [*(known.with_own_constants(found, problem) for found in tried), *fits]
            fits.sort(key=lambda found: found.score)

        def is_sane(found: Fit) -> bool:
            return self._is_usable(found) and not regression.probe.offenders(found.term)

        sane = [
            *islice(filter(is_sane, fits), _MOST_PROBED),
            *islice(filter(is_sane, short_ones(fits)), 1),
        ]
        fits = [self._doubted(found, regression) for found in sane]
        return list(alternatives(sorted(fits, key=lambda found: found.score)))

    def _around(self, filled: Term) -> Term:
        """The filling of a hole, beside any required terms."""
        return normalised(substitute(self._plainest(), {call(FILLED, free(0)): filled}))

    def _reads_only(self, term: Term, names: frozenset[str]) -> bool:
        others = {reference(name, self.space.registry) for name in self.names if name not in names}
        holes = (part for part in subterms(term) if is_call(part, FILLED))
        return all(others.isdisjoint(subterms(hole)) for hole in holes)

    def _doubted(self, found: Fit, regression: _Regression) -> Fit:
        """A formula that goes wild where its inputs could be needs strong evidence."""
        if not regression.probe.is_wild(found.term):
            return found
        return replace(found, length=found.length + regression.searched.doubt_cost)

    def _is_usable(self, found: Fit) -> bool:
        return self._is_usable_term(found.term)

    def _is_defined(self, term: Term) -> bool:
        """Also on the validation rows, which take no other part."""
        tape = Tape(term, self.non_test)
        return bool(np.isfinite(tape.output.sum())) and not tape.has_pole()

    def _with_a_curve(self, best: Fit, names: frozenset[str]) -> Iterator[_Option]:
        """The formula with a network for its terms in one variable, if that fits better."""
        problem, inputs, options = self.regressions[0].searched, self._inputs(names), []
        dense = [
            p for p in with_role(self.space.registry, Role.DENSE) if p.name in self.space.allowed
        ]
        numbers = [g for g in inputs if g.is_number and g.is_combined and not g.levels]
        columns = [g for g in numbers if g.reads <= {*self.data.scope.columns}]
        assert is_call(best.term, FILLED)
        if not dense or problem.table.rows < FEW_ROWS:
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
        better = [option for option in options if _score(option) < best.score]
        yield from sorted(better, key=_score)[:1]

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
            term, loss = found.term, found.loss
            if not found.is_shrunk:
                problem = problem.with_relative_noise(found.term) or problem
                start = in_holes(found.term, partial(with_tree, table=problem.table))
                start = in_holes(start, partial(with_plain_tests, problem=problem))
                if (refitted := fit(start, problem)) is None:
                    return None
                term = rounded(refitted.term, problem) if self.query.is_rounded else refitted.term
                loss = refitted.loss
            values.append((predictor := problem.table.values(term)).astype(np.float32))
            intercepts += problem.likelihood.intercepts(predictor)
            terms.append(presented(sketch.with_networks(term, problem.table), self.operators))
            length += loss + found.length
        program = self.data.outcome.formula(self.data.targets, terms, intercepts)
        program, abbreviation = abbreviated(program, self.offered, self.space)
        formula = ProposedFormula(
            abbreviation=abbreviation,
            program=show(program),
            description_length=length,
            is_shrunk=fits[0].is_shrunk,
        )
        return formula, {
            f"{printed_form(program)} {formula.is_shrunk}",
            digest(*values),
            formula.program,
        }


def _is_line_in(term: Term, variable: Term) -> bool:
    """Whether the term is linear in the variable, at fixed values of the others."""
    if not isinstance(term, Call):
        return True
    holding = [argument for argument in term.args if variable in subterms(argument)]
    is_linear = is_call(term, SUM, FILLED) or (is_call(term, PRODUCT) and len(holding) == 1)
    return not holding or (is_linear and all(_is_line_in(part, variable) for part in holding))


def _by_association(data: TrainingData) -> list[str]:
    """The variables, by how strongly each alone goes with the outcome in the training rows."""
    rows = thinned(data.split.train, _SEARCH_ROWS)
    residuals = data.residuals(data.constant)[rows]
    inputs = data.inputs.variables[0, rows].double().numpy()
    strengths = np.square(inputs.T @ (residuals - residuals.mean(axis=0))).sum(axis=1)
    return sorted(data.scope.variables, key=lambda name: -strengths[data.layout.slices[name]].sum())
