"""Narrower grammars of formulas, within which a greedy search is less easily misled."""

from houdini.formulas.algebra import FILLED
from houdini.formulas.fitting.problem import CURVES
from houdini.language.arithmetic import SUM, is_call
from houdini.language.operators import OPERATORS
from houdini.language.terms import Call, Levels, Number, Term, subterms


def is_additive(term: Term) -> bool:
    """Whether it is a sum of terms that each read one input once."""
    if is_call(term, SUM, FILLED):
        return all(map(is_additive, term.args))
    return _inputs_read(term) <= 1


def _inputs_read(term: Term) -> int:
    if isinstance(term, Call) and term.name in OPERATORS and term.args:
        return sum(map(_inputs_read, term.args))
    return not isinstance(term, Number | Levels)


def is_algebraic(term: Term) -> bool:
    return not any(is_call(part, *CURVES) for part in subterms(term))


def is_anything(term: Term) -> bool:
    return True
