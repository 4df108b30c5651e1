"""The top program as a run gives it: fitted to all rows, with its stability and its intervals."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from houdini.errors import listing
from houdini.formulas.algebra import coefficient_and_factors
from houdini.formulas.presentation import printed_form
from houdini.language.arithmetic import SUM, operands, product_of
from houdini.language.queries import is_formula
from houdini.language.syntax.parser import parse
from houdini.language.terms import Term
from houdini.runs.result import Constant, Recurrence
from houdini.runs.validation.records import Performance
from houdini.synthesis.answer.constants import constants_of, linear_predictors
from houdini.synthesis.answer.folds import needs_folds, repeated_afresh, repeated_among
from houdini.synthesis.answer.refitting import is_rechosen, refitted, wants_refit
from houdini.synthesis.causes.guidance import CausalGuidance
from houdini.synthesis.context import RunContext
from houdini.synthesis.formula_search.records import FEW_ROWS, FormulaQuery
from houdini.synthesis.scheduling.candidates import Finalist, SearchResult
from houdini.synthesis.search.space import SearchSpace
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.transfer.adapters import AdaptedModule
from houdini.tasks.data.dataset import Dataset

_EFFORT_FROM_A_GOOD_START = 0.12
_STARTS = 3
_TELLING = 3.3  # standard errors


@dataclass(frozen=True)
class Answer:
    """The top program, and what is known of it beyond its scores."""

    best: Finalist
    is_refitted: bool = False
    constants: Sequence[Constant] = ()
    recurrence: Recurrence | None = None
    performance: Performance | None = None
    """From folds, if the table is small enough to have had them."""
    warnings: Sequence[str] = ()


def conclude(
    best: Finalist,
    search: SearchResult,
    dataset: Dataset,
    data: TrainingData,
    space: SearchSpace,
    guidance: CausalGuidance,
    context: RunContext,
    modules: Mapping[str, AdaptedModule] | None,
) -> Answer:
    """`guidance` rests on all rows. `modules` are the library's, or None without a library."""
    has_library = modules is not None
    cohort, warnings = dataset.cohort, list[str]()
    share = best.score.loss / (search.evaluator.constant_loss or 1)
    is_small, folds, final = needs_folds(cohort, share), None, None
    proposed = (candidate for candidate in search.candidates if candidate.handicap is not None)
    laws = (c for c in proposed if is_formula(c.program) and not (c.is_shrunk or c.abbreviation))
    earlier = [
        c.program.term for i, c in enumerate(laws) if i < _STARTS or c.text == best.candidate.text
    ]
    # The verdict on all rows may rule out an input of the formula that the search starts from.
    may_go_on = best.candidate.program.reads <= guidance.preferred
    effort = _EFFORT_FROM_A_GOOD_START if may_go_on and not is_small else 1
    query = FormulaQuery(
        [guidance.preferred], guidance.names, earlier, effort, most=1, straight=guidance.features
    )
    if wants_refit(cohort.task.spec, best, has_library):
        final = refitted(best, data, space, query, context, modules or {})
        if final is None:
            warnings.append("It could not be refitted to all rows, and is as it was scored.")
    # A fold of `validate` is itself judged on other rows.
    if final and final.formula and is_rechosen(best, space) and cohort.task.rows is None:
        if is_small and not (dataset.images or cohort.bags or has_library):
            folds = repeated_afresh(dataset, space, context)
        else:
            starts = earlier[:1] if final.is_shrunk else [final.formula.term, *earlier[:1]]
            folds = repeated_among(cohort, data, space, replace(query, earlier=starts), context)
    best, constants, recurrence = final or best, [], None
    if best.formula and is_formula(best.formula):
        rows = np.arange(len(cohort)) if final else data.split.train
        constants = list(constants_of(best.formula, best.is_shrunk, data, rows, space.registry))
    if best.formula and folds:
        form, terms = _terms(best.formula.term, data), [_terms(f, data) for f in folds.formulas]
        same = sum(own == form for own in terms)
        recurrence = Recurrence(folds=len(terms), same_form=same, afresh=bool(folds.performance))
        constants = [
            c.model_copy(update={"folds": sum(printed_form(parse(c.term)) in own for own in terms)})
            if c.term
            else c
            for c in constants
        ]
    warnings += _warnings(best.candidate.program.reads, dataset, data, guidance)
    performance = folds.performance if folds else None
    return Answer(best, final is not None, constants, recurrence, performance, warnings)


def _terms(formula: Term, data: TrainingData) -> set[str]:
    """The forms of a formula's summands, without their coefficients."""
    parts = linear_predictors(formula, data)[1]
    factors = (coefficient_and_factors(s)[1] for part in parts for s in operands(part, SUM))
    return {printed_form(product_of(each)) for each in factors if each}


def _warnings(
    reads: frozenset[str], dataset: Dataset, data: TrainingData, guidance: CausalGuidance
) -> Iterator[str]:
    if effects := sorted(reads & (guidance.effects | guidance.later)):
        yield f"It reads {listing(effects)}, which the verdict takes to follow the outcome."
    residuals = data.residuals(data.constant)[:, -1]
    for name in sorted(reads & dataset.cohort.variables.keys() & {*data.scope.columns}):
        missing = dataset.cohort.variables[name].missing
        is_mixed = missing.any() and not missing.all()
        if is_mixed and abs(np.corrcoef(missing, residuals)[0, 1]) * len(missing) ** 0.5 > _TELLING:
            yield (
                f"Whether {name} is missing goes with the outcome. If it was recorded because of "
                "the outcome, the program will do worse on new patients than its figures say."
            )
    if len(dataset.cohort) < FEW_ROWS:
        yield (
            f"{len(dataset.cohort)} rows show little. Other forms may fit them as well, a weak "
            "cause cannot be seen, and nothing is known beyond their range."
        )
    if count := len(data.eventless):
        yield (
            f"Environments with no events, where many were expected: {count}. Formulas were "
            "fitted, and programs ranked, without them. Check that their events were recorded."
        )
