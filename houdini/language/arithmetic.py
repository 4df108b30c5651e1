"""Building and taking apart the terms of arithmetic, which has only sums, products and powers."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TypeGuard

from houdini.language.terms import Call, Number, Term

SUM, PRODUCT, POWER = "+", "*", "^"
SCORES = "{:}"
"""The name of `{mild: 2 * x, severe: 3 * x}`, whose arguments are levels and numbers in turn."""
CONSTANT = "const"
COMPARISONS = ("<", "<=", ">", ">=")
TESTS = (*COMPARISONS, "in", "missing", "and", "or", "not")
FIELD = "."
"""The name of `item.bili`, whose second argument holds the field's name."""
KEYWORDS = frozenset({"if", "then", "else", "and", "or", "not", "in"})
ONE = Number(1)


def is_call(term: Term, *names: str) -> TypeGuard[Call]:
    """Whether the term applies one of these primitives to some arguments."""
    return isinstance(term, Call) and term.name in names and bool(term.args)


def operands(term: Term, name: str) -> tuple[Term, ...]:
    """The arguments of a sum or a product. Any other term is its own only operand."""
    return term.args if is_call(term, name) else (term,)


def sum_of(parts: Iterable[Term]) -> Term:
    return _joined(SUM, tuple(parts), Number(0))


def product_of(parts: Iterable[Term]) -> Term:
    return _joined(PRODUCT, tuple(parts), ONE)


def _joined(name: str, parts: tuple[Term, ...], identity: Term) -> Term:
    return Call(name, parts) if len(parts) > 1 else parts[0] if parts else identity


def negated(term: Term) -> Term:
    first, *rest = operands(term, PRODUCT)
    if not isinstance(first, Number):
        return Call(PRODUCT, (Number(-1), first, *rest))
    opposite = replace(first, value=-first.value)
    return product_of(rest if opposite == ONE else [opposite, *rest])


def is_negative(term: Term) -> bool:
    """Whether it is written with a leading minus sign."""
    first = operands(term, PRODUCT)[0]
    return isinstance(first, Number) and first.value < 0


def as_power(term: Term) -> tuple[Term, Number]:
    """Its base and its literal exponent, which is 1 if it has none."""
    if is_call(term, POWER) and isinstance(exponent := term.args[1], Number):
        return term.args[0], exponent
    return term, ONE


def power_of(base: Term, exponent: Number) -> Term:
    return base if exponent == ONE else Call(POWER, (base, exponent))


def reciprocal(term: Term) -> Term:
    base, exponent = as_power(term)
    return power_of(base, replace(exponent, value=-exponent.value))


def is_reciprocal(term: Term) -> bool:
    """Whether it is written as a division."""
    return as_power(term)[1].value < 0
