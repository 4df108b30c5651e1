"""Writing a formula whose constants are final the way that a person would."""

from collections.abc import Container
from dataclasses import replace

from houdini.formulas.algebra import (
    FILLED,
    ZERO,
    call,
    coefficient_and_factors,
    constants_in,
    in_holes,
    multiplied,
    normalised,
)
from houdini.formulas.fitting.problem import CURVES, Problem
from houdini.language.arithmetic import (
    ONE,
    POWER,
    PRODUCT,
    SUM,
    as_power,
    is_call,
    is_negative,
    is_reciprocal,
    operands,
    power_of,
    product_of,
    reciprocal,
    sum_of,
)
from houdini.language.syntax.printer import show
from houdini.language.terms import Call, Number, Term, size, subterms

_MOST_IN_A_LAW = 8  # constants and curves
_LARGEST_REPEATED = 3  # the size of a factor that is worth writing in both branches of a choice


def presented(term: Term, operators: Container[str]) -> Term:
    """The same function as a program. It uses `sqrt` only if that is among the operators."""
    return _tidied(in_holes(normalised(term), _rearranged), "sqrt" in operators)


def is_short(term: Term) -> bool:
    """Whether it could be a law. A long sum of lines or a table of steps claims to be none."""
    curves = sum(is_call(part, *CURVES, "sqrt", "abs", "hinge") for part in subterms(term))
    return constants_in(term) + curves <= _MOST_IN_A_LAW or not curves


def printed_form(term: Term) -> str:
    """A presented formula as text, without any constants but its exponents."""
    if not isinstance(term, Call) or not term.args:
        return "" if isinstance(term, Number) else show(term)
    base, exponent = as_power(term)
    if base is not term:
        return f"({printed_form(base)})^{exponent.value}"
    return f"{term.name}({','.join(map(printed_form, term.args))})"


def with_plain_tests(term: Term, problem: Problem) -> Term:
    """Each `if` with the shorter of its test and the opposite, such as a flag's being true."""
    if not isinstance(term, Call) or not term.args:
        return term
    term = replace(term, args=tuple(with_plain_tests(part, problem) for part in term.args))
    opposite = problem.opposite(term.args[0]) if term.name == "if" else None
    if opposite and problem.length(opposite) < problem.length(term.args[0]):
        return call("if", opposite, term.args[2], term.args[1])
    return term


def _rearranged(term: Term) -> Term:
    if not isinstance(term, Call) or not term.args:
        return term
    term = replace(term, args=tuple(map(_rearranged, term.args)))
    if term.name == SUM:
        first = next((summand for summand in term.args if not is_negative(summand)), term.args[0])
        return call(SUM, first, *(summand for summand in term.args if summand is not first))
    if term.name == POWER and is_call(term.args[0], SUM) and term.args[1] == Number(-1):
        return _without_inner_fraction(term.args[0].args) or term
    if term.name != PRODUCT:
        return term
    factors = _positive([factor for part in term.args for factor in operands(part, PRODUCT)])
    choices = [factor for factor in factors if is_call(factor, "if")]
    rest = [factor for factor in factors if factor not in choices]
    if len(choices) == 1 and size(product_of(rest)) <= _LARGEST_REPEATED:
        test, *sides = choices[0].args
        if all(isinstance(side, Number) for side in sides):
            return call("if", test, *(multiplied([side, *rest]) for side in sides))
    return product_of(sorted(factors, key=is_reciprocal))


def _positive(factors: list[Term]) -> list[Term]:
    """`-2 * (x - 140)` as `2 * (140 - x)`."""

    def negated(term: Term) -> Term:
        if is_call(term, "if"):
            return call("if", term.args[0], *map(negated, term.args[1:]))
        parts = [multiplied([Number(-1), summand]) for summand in operands(term, SUM)]
        return sum_of(sorted(parts, key=is_negative))

    def is_below_zero(term: Term) -> bool:
        sides = term.args[1:] if is_call(term, "if") else (term,)
        return all(isinstance(side, Number) and side.value < 0 for side in sides)

    scale = next(filter(is_below_zero, factors), None)
    total = next((f for f in factors if is_call(f, SUM) and any(map(is_negative, f.args))), None)
    if scale is None or total is None:
        return factors
    return [negated(f) if f is scale or f is total else f for f in factors]


def _without_inner_fraction(summands: tuple[Term, ...]) -> Term | None:
    """`1 / (k / x + 1)` as `x / (x + k)`."""
    coefficient, factors = coefficient_and_factors(summands[0])
    if summands[1:] != (ONE,) or len(factors) != 1 or not is_reciprocal(factors[0]):
        return None
    above = reciprocal(factors[0])
    return call(PRODUCT, above, reciprocal(call(SUM, above, coefficient)))


def _tidied(term: Term, has_sqrt: bool) -> Term:
    if isinstance(term, Number):
        # A product of two rounded constants would show its floating-point error.
        return replace(term, value=float(f"{term.value:.14g}"), is_free=False)
    if not isinstance(term, Call) or not term.args:
        return term
    arguments = [_tidied(argument, has_sqrt) for argument in term.args]
    if term.name in (SUM, PRODUCT):
        flat = [operand for argument in arguments for operand in operands(argument, term.name)]
        join, identity = (sum_of, ZERO) if term.name == SUM else (product_of, ONE)
        return join(operand for operand in flat if operand != identity)
    tidy = replace(term, args=tuple(arguments))
    base, exponent = as_power(tidy)
    if has_sqrt and abs(exponent.value) == 0.5:
        return power_of(call("sqrt", base), Number(2 * exponent.value))
    return arguments[0] if term.name == FILLED else tidy
