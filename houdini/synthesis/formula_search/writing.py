"""Writing a trained program out as a formula, where its weights allow that."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
from torch import Tensor

from houdini.common.columns import Floats
from houdini.common.thinning import thinned
from houdini.formulas.algebra import FILLED, call
from houdini.formulas.fitting.rounding import significant
from houdini.formulas.presentation import presented
from houdini.formulas.sketches import regressors
from houdini.language import types
from houdini.language.arithmetic import CONSTANT, PRODUCT, SUM
from houdini.language.checker import check
from houdini.language.operators import OPERATORS
from houdini.language.queries import is_formula, is_frozen, is_regression
from houdini.language.registry import Node, Registry
from houdini.language.scope import reference
from houdini.language.syntax.printer import show
from houdini.language.terms import (
    Call,
    LanguageError,
    Number,
    Quoted,
    Term,
    module_name,
    substitute,
)
from houdini.library.modules.formulas import LearntConstant
from houdini.synthesis.formula_search.inputs import SharedAtoms, variable_inputs
from houdini.synthesis.scheduling.candidates import Candidate
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.transfer.adapters import AdaptedModule

_MOST_TERMS = 200
_MOST_ROWS = 40_000
_DIGITS = 3
_TOLERANCE = 0.02  # in standard deviations of the linear predictor


def written_out(
    candidate: Candidate,
    predictions: Tensor,
    data: TrainingData,
    registry: Registry,
    modules: Mapping[str, AdaptedModule],
) -> Node | None:
    """The formula for a program with these predictions, or None if it needs its networks."""
    program, term = candidate.program, candidate.program.term
    if not any(node.is_network for node in program):
        learnt = (
            m for m in candidate.population(data.layout).modules() if isinstance(m, LearntConstant)
        )
        term = _with_constants(term, (module.value.item() for module in learnt))
    try:
        if is_regression(program, data.scope):
            term = _regression(program, predictions, data, registry) or term
        formula = check(
            show(presented(_inlined(term, registry, modules), ())), data.scope, registry
        )
    except LanguageError:  # a module gives more than one number, or spells levels otherwise
        return None
    return formula if is_formula(formula) else None


def _regression(
    program: Node, predictions: Tensor, data: TrainingData, registry: Registry
) -> Term | None:
    """Recover the coefficients from the predictions, which are linear in the regressors."""
    computed = [n for n in _operands(program.children[0]) if n.type != types.VARIABLES]
    direct = program.reads.difference(*(node.reads for node in computed))
    if len(direct) > _MOST_TERMS:
        return None
    rows = thinned(data.split.train, _MOST_ROWS)
    table = SharedAtoms(data, registry, rows).on(rows)
    names = [name for name in data.scope.variables if name in direct]
    terms = [
        *(node.term for node in computed),
        *regressors(variable_inputs(data, registry, names, _MOST_TERMS + 1)),
    ]
    if not 0 < len(terms) <= _MOST_TERMS:
        return None
    design = np.column_stack([table.values(term) for term in terms])
    members = (data.outcome.link(data.targets, p[rows].double().numpy()) for p in predictions)
    predictors, intercepts = (np.mean(part, axis=0) for part in zip(*members, strict=True))
    centred = design - design.mean(axis=0)
    is_constant = np.ptp(design, axis=0) == 0
    scales = np.where(is_constant, np.inf, design.std(axis=0))
    slopes = np.linalg.lstsq(centred / scales, predictors - predictors.mean(axis=0))[0].T / scales
    sums = [_sum(terms, design, *pair) for pair in zip(slopes, predictors.T, strict=True)]
    return (
        data.outcome.formula(data.targets, list(filter(None, sums)), intercepts.tolist())
        if all(sums)
        else None
    )


def _operands(node: Node) -> Iterator[Node]:
    if node.type == types.VARIABLES and node.children:
        for child in (child for child in node.children if types.is_data(child.type)):
            yield from _operands(child) if not types.is_a(child.type, "Visible") else ()
    else:
        yield node


def _sum(terms: list[Term], design: Floats, slopes: Floats, predictor: Floats) -> Term | None:
    coefficients = [significant(slope, _DIGITS) for slope in slopes]
    rest, spread = predictor - design @ coefficients, predictor.std() or 1
    if rest.std() > _TOLERANCE * spread:
        return None
    intercept = round(float(rest.mean()), _DIGITS - 1 - int(np.floor(np.log10(spread))))
    pairs = zip(coefficients, terms, strict=True)
    summands = (call(PRODUCT, Number(coefficient), term) for coefficient, term in pairs)
    return call(FILLED, call(SUM, *summands, Number(intercept)))


def _with_constants(term: Term, values: Iterator[float]) -> Term:
    if term == Call(CONSTANT) and (value := next(values, None)) is not None:
        return Number(significant(value, _DIGITS + 1))
    if not isinstance(term, Call):
        return term
    return replace(term, args=tuple(_with_constants(part, values) for part in term.args))


def _inlined(term: Term, registry: Registry, modules: Mapping[str, AdaptedModule]) -> Term:
    """The term with each module that is a formula written in this task's names."""
    if not isinstance(term, Call):
        return term
    arguments = tuple(_inlined(part, registry, modules) for part in term.args)
    adapted = modules.get(module_name(term.name)) if term.name not in OPERATORS else None
    is_call = (
        adapted
        and arguments
        and is_frozen(Node(term, types.NUMBER, primitive=registry.get(term.name)))
    )
    if not (adapted and is_call and is_formula(adapted.module.program)):
        return replace(term, args=arguments)
    architecture, sources = adapted.module.architecture, adapted.match.sources
    given = {name: reference(options[0], registry) for name, options in sources.items() if options}
    given |= zip(architecture.arguments, arguments[architecture.takes_variables :], strict=True)
    renamed: dict[Term, Term] = {
        form(name): value for name, value in given.items() for form in (Call, Quoted)
    }
    return substitute(adapted.module.program.term, renamed)
