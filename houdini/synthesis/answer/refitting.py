"""Choosing and fitting the top program again on all rows, once the programs have been scored."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from houdini.formulas.algebra import FILLED, call, freed
from houdini.formulas.fitting.problem import Problem
from houdini.formulas.fitting.rounding import rounded
from houdini.formulas.fitting.solver import fit
from houdini.formulas.presentation import presented
from houdini.language.checker import check
from houdini.language.queries import is_formula, is_frozen, trains_images
from houdini.language.registry import Node, Registry
from houdini.language.syntax.printer import show
from houdini.language.terms import size
from houdini.synthesis.answer.constants import linear_predictors
from houdini.synthesis.context import RunContext
from houdini.synthesis.evaluation.ranking import Kind
from houdini.synthesis.formula_search.inputs import SharedAtoms
from houdini.synthesis.formula_search.proposals import propose_formulas
from houdini.synthesis.formula_search.records import FormulaQuery
from houdini.synthesis.formula_search.writing import written_out
from houdini.synthesis.scheduling.candidates import Candidate, Finalist
from houdini.synthesis.scheduling.jobs import Job, JobContext, run_job
from houdini.synthesis.search.enumeration import ANYTHING
from houdini.synthesis.search.space import SearchSpace
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.transfer.adapters import AdaptedModule
from houdini.tasks.data.splits import Split
from houdini.tasks.spec.schema import TaskFile


def wants_refit(spec: TaskFile, best: Finalist, has_library: bool) -> bool:
    """By default all rows count, unless the user keeps some back or a later task may need to."""
    if spec.training.refit is not None:
        return spec.training.refit
    program = best.candidate.program
    is_given = (
        spec.search.program is not None and best.candidate.handicap is None and is_formula(program)
    )
    is_kept_back = "split" in spec.data.model_fields_set or spec.training.preset == "paper"
    # A library can take a formula as it was scored. It has no such copy of a network.
    is_lent = has_library and not (best.formula and not spec.images)
    return not (is_kept_back or is_lent or is_given or is_frozen(program) or trains_images(program))


def is_rechosen(best: Finalist, space: SearchSpace) -> bool:
    """Whether the top program is one that the formula search would give, or improve on."""
    is_searched = best.candidate.handicap is not None and is_formula(best.candidate.program)
    return is_searched or (
        space.sketch == ANYTHING
        and best.score.kind == Kind.REGRESSION
        and not space.settings.primitives
    )


def refitted(
    best: Finalist,
    data: TrainingData,
    space: SearchSpace,
    query: FormulaQuery,
    context: RunContext,
    modules: Mapping[str, AdaptedModule],
) -> Finalist | None:
    """The answer on all rows, or None if none can be fitted. A formula is chosen afresh."""
    rows, registry = np.arange(len(data.inputs)), space.registry
    whole = replace(data, split=Split(rows, rows[:0], rows[:0]))
    proposed = propose_formulas(whole, space, query, context) if is_rechosen(best, space) else []
    formula = check(proposed[0].program, data.scope, registry) if proposed else None
    if formula and is_formula(formula):
        score = replace(best.score, size=size(formula.term), n_parameters=0, kind=Kind.FORMULA)
        candidate = Candidate(
            formula,
            1,
            handicap=0.0,
            is_shrunk=proposed[0].is_shrunk,
            abbreviation=proposed[0].abbreviation,
        )
        best = replace(best, candidate=candidate, score=score, is_shrunk=candidate.is_shrunk)
    elif is_formula(best.candidate.program) and not best.candidate.steps:
        if (formula := _with_new_constants(best.candidate.program, whole, registry)) is None:
            return None
        best = replace(best, candidate=Candidate(formula, 1))
    else:
        data = replace(data, split=Split(rows, data.split.validation, rows[:0]))
        if (trained := _retrained(best.candidate, data, registry, context)) is None:
            return None
        outputs = data.predict(trained.population(data.layout), rows)
        formula = written_out(trained, outputs, data, registry, modules)
        best = replace(best, candidate=trained)
    best = replace(best, formula=formula)
    predictions = data.predict(best.predictor.population(data.layout), rows)
    return replace(best, predictions=data.defined(predictions))


def _retrained(
    candidate: Candidate, data: TrainingData, registry: Registry, context: RunContext
) -> Candidate | None:
    context.progress.start("Refitting the top program", candidate.steps)
    job = Job((candidate.text,), candidate.seeds, 0, 0, candidate.steps, (), cost=0)
    shared = JobContext(data, context.hyperparameters, registry, context.seed)
    result = run_job(shared, job, context.progress)
    return None if result.programs[0].failure else replace(candidate, weights=result.weights[0])


def _with_new_constants(formula: Node, data: TrainingData, registry: Registry) -> Node | None:
    data, parts = linear_predictors(formula.term, data)
    if not parts:
        return None
    outcome, targets = data.outcome, data.targets
    tables, terms, intercepts = SharedAtoms(data, registry, data.split.train), [], []
    for part, response in zip(parts, outcome.formula_regressions(targets), strict=True):
        rows = response.rows(data.split.train)
        problem = Problem(tables.on(rows), response.likelihood(rows), len(data.scope.variables))
        if (fitted := fit(call(FILLED, freed(part)), problem)) is None:
            return None
        short = rounded(fitted.term, problem)
        intercepts += problem.likelihood.intercepts(problem.table.values(short))
        terms.append(presented(short, registry))
    return check(show(outcome.formula(targets, terms, intercepts)), data.scope, registry)
