"""Fitting the top program again on all rows, once it has been chosen and scored."""

from dataclasses import replace

import numpy as np

from houdini.formulas.algebra import FILLED, call, free
from houdini.formulas.fitting.problem import Problem
from houdini.formulas.fitting.rounding import rounded
from houdini.formulas.fitting.solver import fit
from houdini.formulas.presentation import presented
from houdini.language.arithmetic import COMPARISONS, POWER, is_call
from houdini.language.checker import check
from houdini.language.registry import Node, Registry
from houdini.language.syntax.printer import show
from houdini.language.terms import Call, Hole, Number, Term
from houdini.synthesis.context import RunContext
from houdini.synthesis.formula_search.inputs import SharedAtoms
from houdini.synthesis.scheduling.candidates import Candidate, Finalist
from houdini.synthesis.scheduling.jobs import Job, JobContext, run_job
from houdini.synthesis.training.data import TrainingData
from houdini.tasks.data.splits import Split


def refitted(
    best: Finalist, data: TrainingData, registry: Registry, context: RunContext
) -> Finalist | None:
    """The finalist with new constants or weights, or None if it cannot be fitted to all rows."""
    rows = np.arange(len(data.inputs))
    data = replace(data, split=Split(rows, data.split.validation, rows[:0]))
    candidate = best.candidate
    if best.formula:
        if (formula := _with_new_constants(best.formula, data, registry)) is None:
            return None
        is_own_formula = best.formula.term == candidate.program.term
        best = replace(
            best, formula=formula, candidate=Candidate(formula, 1) if is_own_formula else candidate
        )
    else:
        context.progress.start("Refitting the top program", candidate.steps)
        job = Job((candidate.text,), candidate.seeds, 0, 0, candidate.steps, (), cost=0)
        shared = JobContext(data, context.hyperparameters, registry, context.seed)
        result = run_job(shared, job, context.progress)
        if result.programs[0].failure:
            return None
        best = replace(best, candidate=replace(candidate, weights=result.weights[0]))
    predictions = data.predict(best.predictor.population(data.layout), rows)
    return replace(best, predictions=data.defined(predictions))


def _with_new_constants(formula: Node, data: TrainingData, registry: Registry) -> Node | None:
    outcome, term = data.outcome, formula.term
    if is_call(term, "ordinal"):  # whose thresholds are fitted too
        term = replace(term, args=(term.args[0], *[Hole()] * len(term.args[1:])))
    if (found := outcome.formula_parts(data.targets, term)) is None or data.known is not None:
        return None
    targets, parts = found
    tables, terms, intercepts = SharedAtoms(data, registry, data.split.train), [], []
    for part, response in zip(parts, outcome.formula_regressions(targets), strict=True):
        rows = response.rows(data.split.train)
        problem = Problem(tables.on(rows), response.likelihood(rows), len(data.scope.variables))
        if (fitted := fit(call(FILLED, _freed(part)), problem)) is None:
            return None
        short = rounded(fitted.term, problem)
        intercepts += problem.likelihood.intercepts(problem.table.values(short))
        terms.append(presented(short, registry))
    return check(show(outcome.formula(targets, terms, intercepts)), data.scope, registry)


def _freed(term: Term) -> Term:
    """The term with its numbers free. Exponents and thresholds are part of its form, and stay."""
    if isinstance(term, Number):
        return free(term.value)
    if not isinstance(term, Call) or is_call(term, *COMPARISONS):
        return term
    if is_call(term, POWER) and isinstance(term.args[1], Number):
        return replace(term, args=(_freed(term.args[0]), term.args[1]))
    return replace(term, args=tuple(map(_freed, term.args)))
