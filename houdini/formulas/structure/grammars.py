"""Narrower grammars of formulas, within which a greedy search is less easily misled."""

from houdini.formulas.algebra import FILLED
from houdini.formulas.fitting.problem import CURVES
from houdini.language.arithmetic import POWER, PRODUCT, SUM, is_call
from houdini.language.lists.terms import is_summary, outer_subterms
from houdini.language.operators import OPERATORS, is_condition
from houdini.language.terms import Call, Levels, Number, Term


def is_additive(term: Term) -> bool:
    """Whether it is a sum of terms that each read one input once."""
    if is_call(term, SUM, FILLED):
        return all(map(is_additive, term.args))
    return _inputs_read(term) <= 1


def _inputs_read(term: Term) -> int:
    if isinstance(term, Call) and term.name in OPERATORS and term.args and not is_summary(term):
        return sum(map(_inputs_read, term.args))
    return not isinstance(term, Number | Levels)


def is_algebraic(term: Term) -> bool:
    return not any(is_call(part, *CURVES) for part in outer_subterms(term))


def is_piecewise_linear(term: Term) -> bool:
    """Whether it is a sum of inputs, each with a coefficient that conditions may choose."""
    if is_call(term, SUM, FILLED):
        return all(map(is_piecewise_linear, term.args))
    if is_call(term, PRODUCT):
        others = [factor for factor in term.args if not _is_stepwise(factor)]
        choices = sum(is_call(factor, "if") for factor in term.args)
        return choices <= 1 and len(others) <= 1 and all(map(_is_input, others))
    return _is_input(term) or _is_stepwise(term)


def _is_stepwise(term: Term) -> bool:
    if is_call(term, "if", "and"):
        return all(map(_is_stepwise, term.args))
    if isinstance(term, Call) and is_condition(term):
        return _is_input(term.args[0])
    return isinstance(term, Number)


def _is_input(term: Term) -> bool:
    return not is_call(term, SUM, PRODUCT, POWER, "if", "abs", "hinge", *CURVES)


def is_anything(term: Term) -> bool:
    return True
