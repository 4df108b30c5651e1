"""Repeating the choice of a formula in folds: for honest figures, and to see how stable it is."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from houdini.common.columns import Floats, Indices
from houdini.common.progress import tracked
from houdini.common.seeds import seed_for
from houdini.language.checker import check
from houdini.language.syntax.parser import parse
from houdini.language.terms import LanguageError, Term
from houdini.runs.validation.records import Performance
from houdini.synthesis.causes.analysis import analyse
from houdini.synthesis.causes.guidance import CausalGuidance
from houdini.synthesis.context import RunContext
from houdini.synthesis.evaluation.comparators import assessed, fit_comparators, judged_forecasts
from houdini.synthesis.formula_search.proposals import propose_formulas
from houdini.synthesis.formula_search.records import FormulaQuery
from houdini.synthesis.scheduling.candidates import Candidate
from houdini.synthesis.search.space import SearchSpace
from houdini.synthesis.training.data import TrainingData, encode
from houdini.tasks.data.cohort import Cohort
from houdini.tasks.data.dataset import Dataset, encoded_with
from houdini.tasks.data.splits import Split

_MOST_ROWS, _MOST_ROWS_OF_A_LAW, _MOST_ROWS_FOR_TEN = 2000, 500, 500
_LAW = 0.3  # of the constant's loss, which leaves about a tenth of a number's variance
_FEWEST_A_FOLD = 2  # events, and groups
_STAGE = "Choosing again in folds"


@dataclass(frozen=True)
class Folds:
    """The formula that each fold chose, and their performance if each was searched for afresh."""

    formulas: list[Term]
    performance: Performance | None = None


def needs_folds(cohort: Cohort, share_of_loss: float) -> bool:
    """Else the test rows alone give a good figure, and the fit on all rows is little better."""
    is_law = cohort.outcome.is_continuous and share_of_loss < _LAW
    return len(cohort) < (_MOST_ROWS_OF_A_LAW if is_law else _MOST_ROWS)


def repeated_afresh(dataset: Dataset, space: SearchSpace, context: RunContext) -> Folds | None:
    """Each fold gets its own encodings, verdict, search and comparators, if all have enough."""
    cohort = dataset.cohort
    if (fold_of_row := _folds(cohort, context.seed)) is None:
        return None
    time, judged, formulas = cohort.outcome.follow_up_horizon(None), dict[str, Floats](), []
    splits = list(_splits(fold_of_row))
    folds = context.workers.each(partial(_afresh, dataset, space, _alone(context), time), splits)
    for split, fold in zip(tracked(splits, _STAGE, context.progress), folds, strict=True):
        if fold is None:
            return None
        for name, values in fold.judged.items():
            judged.setdefault(name, np.zeros((len(cohort), values.shape[1])))[split.test] = values
        formulas.append(fold.formula)
    performance = assessed(cohort.outcome, judged, cohort.groups, time, fold_of_row)
    return Folds(formulas, performance)


class _Fold(NamedTuple):
    formula: Term
    judged: dict[str, Floats]


def _afresh(
    dataset: Dataset, space: SearchSpace, context: RunContext, time: float | None, split: Split
) -> _Fold | None:
    cohort, fold, rows = dataset.cohort, encoded_with(dataset, split), split.non_test
    model, data = encode(fold)
    data = replace(data, split=Split(rows, rows[:0], rows[:0]))
    analysis = analyse(cohort, rows, seed=context.seed)
    guidance = CausalGuidance(analysis, None, data.scope.structured, space.settings)
    query = FormulaQuery([guidance.preferred], most=1)
    try:
        proposed = propose_formulas(data, replace(space, scope=data.scope), query, context)
        formula = check(proposed[0].program, data.scope, space.registry)
    except (IndexError, LanguageError):  # such as a sketch's level that the fold lacks
        return None
    population = Candidate(formula, 1).population(data.layout)
    outputs = data.defined(data.predict(population, np.arange(len(cohort))))[0].double().numpy()
    if data.outcome.predicts_times:
        hazards = data.outcome.take(rows).baseline_hazards(outputs[rows])
        model = model.model_copy(update={"hazards": hazards})
    comparators = fit_comparators(fold, model, data, rows)
    judged = judged_forecasts(data, model, comparators, outputs, split.test, time)
    return _Fold(formula.term, judged)


def _alone(context: RunContext) -> RunContext:
    """For a fold, which may run in another process: without the run's files and progress."""
    return RunContext(context.task, context.seed, context.hyperparameters)


def repeated_among(
    cohort: Cohort, data: TrainingData, space: SearchSpace, query: FormulaQuery, context: RunContext
) -> Folds | None:
    """Each fold chooses among the formulas that were found, and their shorter forms."""
    if (fold_of_row := _folds(cohort, context.seed)) is None:
        return None
    query, splits = replace(query, effort=0, most=1, is_rounded=False), list(_splits(fold_of_row))
    formulas = []
    for split in tracked(splits, _STAGE, context.progress):
        rows = split.non_test
        fold = replace(data, split=Split(rows, rows[:0], rows[:0]))
        proposed = propose_formulas(fold, space, query, _alone(context))
        formulas += [parse(formula.program) for formula in proposed]
    return Folds(formulas)


def _folds(cohort: Cohort, seed: int) -> Indices | None:
    """Whole groups, dealt so that the folds have about the same outcomes."""
    _, first_rows, group_of_row = np.unique(cohort.groups, return_index=True, return_inverse=True)
    events, outcome = cohort.outcome.cases(), cohort.outcome
    strata = outcome.values[first_rows] if outcome.column.levels else np.zeros(len(first_rows))
    scarcest = len(first_rows)
    if events is not None:
        strata = np.sign(np.bincount(group_of_row, events))
        scarcest = int(strata.sum())
    count = min(10 if len(cohort) <= _MOST_ROWS_FOR_TEN else 5, scarcest // _FEWEST_A_FOLD)
    if count < 3:
        return None
    shuffled = np.random.default_rng(seed_for(seed, "folds")).permutation(len(first_rows))
    fold_of_group = np.argsort(np.lexsort((shuffled, strata))) % count
    folds: Indices = fold_of_group[group_of_row]
    return folds


def _splits(fold_of_row: Indices) -> Iterator[Split]:
    """Each fold is the test set once. The next fold says when the boosting comparator stops."""
    count = int(fold_of_row.max()) + 1
    for fold in range(count):
        distance = (fold_of_row - fold) % count
        yield Split(*map(np.flatnonzero, (distance > 1, distance == 1, distance == 0)))
