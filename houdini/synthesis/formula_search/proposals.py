"""The formulas that a run ranks beside its networks. The training rows choose and fit them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from houdini.common.choices import STRATEGIES
from houdini.common.cores import one_thread
from houdini.common.files import Record
from houdini.formulas.sketches import Sketch
from houdini.language import types
from houdini.language.arithmetic import (
    CONSTANT,
    PRODUCT,
    SUM,
)
from houdini.language.checker import gives_number
from houdini.language.syntax.parser import parse
from houdini.language.terms import (
    called_names,
    has_holes,
    modules_in,
)
from houdini.outcomes.protocol import Targets
from houdini.runs.checkpoints import digest
from houdini.synthesis.context import RunContext
from houdini.synthesis.formula_search.proposer import Proposer
from houdini.synthesis.formula_search.records import BUDGET_A_FORMULA, FormulaQuery, ProposedFormula
from houdini.synthesis.search.enumeration import ANYTHING
from houdini.synthesis.search.space import SearchSpace
from houdini.synthesis.training.data import TrainingData

_MOST_REGRESSIONS = 20
_LIBRARY_EFFORT, _LIBRARY_MARGIN = 0.6, 2.0  # a share of the steps, and nats


class _Formulas(Record):
    formulas: list[ProposedFormula]


def propose_formulas(
    data: TrainingData,
    space: SearchSpace,
    query: FormulaQuery,
    context: RunContext,
    deadline: float = math.inf,
) -> list[ProposedFormula]:
    """Fill the sketch with formulas, the best on the first set of inputs first."""
    if (found := _sketches_of(space, data)) is None:
        return []
    targets, sketches = found

    def search(space: SearchSpace, query: FormulaQuery) -> list[ProposedFormula]:
        own = replace(data, targets=targets)
        with one_thread(), np.errstate(all="ignore"):
            return Proposer(own, space, sketches, query, context, deadline).formulas()

    def compute() -> _Formulas:
        # The first search is that of a run without a library, but for what reads images and lists.
        library, structured = space.library, space.scope.structured
        sources = {known.module for known in library.known}
        networks = [p for p in library.prefixes if not modules_in(p.node.term) <= sources]
        readers = [prefix for prefix in networks if prefix.node.reads & structured]
        formulas = search(
            replace(space, library=replace(library, prefixes=readers, known=())), query
        )
        if query.effort and (library.known or len(readers) < len(networks)):
            again = replace(query, sets=query.sets[:1], earlier=(), effort=_LIBRARY_EFFORT, most=1)
            found = search(replace(space, library=replace(library, prefixes=networks)), again)
            formulas = _with_library(formulas, found)
        return _Formulas(formulas=list(_with_handicaps(formulas)))

    key = digest("formulas", data.split.train)
    return context.checkpoints.record(key, _Formulas, compute).formulas


def _with_library(
    formulas: list[ProposedFormula], found: list[ProposedFormula]
) -> list[ProposedFormula]:
    """A formula that uses the library goes first only if it is clearly the shorter description."""
    for formula in (f for f in found if f.abbreviation or modules_in(parse(f.program))):
        if formulas and formula.program == formulas[0].program:
            named = formulas[0].model_copy(update={"abbreviation": formula.abbreviation})
            return [named, *formulas[1:]]
        length = formula.description_length + _LIBRARY_MARGIN
        is_first = not formulas or length < formulas[0].description_length
        formula = formula.model_copy(update={"description_length": length})
        others = [other for other in formulas if other.program != formula.program]
        if is_first or others == formulas:
            return [formula, *others] if is_first else [*others, formula]
    return formulas


def _with_handicaps(formulas: Sequence[ProposedFormula]) -> Iterator[ProposedFormula]:
    """A formula that beats the first with other inputs gets no credit for that."""
    for formula in formulas:
        behind = formula.description_length - formulas[0].description_length
        yield formula.model_copy(update={"handicap": max(behind, 0.0)})


def _sketches_of(space: SearchSpace, data: TrainingData) -> tuple[Targets, list[Sketch]] | None:
    """A sketch for each of the outcome's regressions, unless formulas cannot fill the task's."""
    scope, registry, targets = space.scope, space.registry, data.targets
    # A user's strategy, which is registered as itself and not by name, has the search to itself.
    is_users = not isinstance(STRATEGIES.get(space.settings.strategy), str)
    if is_users or types.has_items(scope.outcome):
        return None
    if space.sketch == ANYTHING:
        count = len(data.outcome.formula_regressions(targets))
        has_room = space.settings.programs >= BUDGET_A_FORMULA and count <= _MOST_REGRESSIONS
        is_allowed = {SUM, PRODUCT} <= space.allowed
        return (targets, [Sketch(ANYTHING, [()])] * count) if has_room and is_allowed else None
    is_open = has_holes(space.sketch) or CONSTANT in called_names(space.sketch) - {*scope.variables}
    if not (is_open and gives_number(space.sketch, scope, registry)):
        return None
    if (found := data.outcome.formula_parts(targets, space.sketch)) is None:
        return None
    sketches = [Sketch.of(part, scope, registry) for part in found[1]]
    return (found[0], list(filter(None, sketches))) if all(sketches) else None
