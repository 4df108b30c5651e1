"""Rewriting a formula into one normal form, so that equal formulas are written alike."""

import operator
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from typing import TypeGuard

import numpy as np

from houdini.language.arithmetic import (
    ONE,
    POWER,
    PRODUCT,
    SUM,
    as_power,
    is_call,
    operands,
    power_of,
    product_of,
    sum_of,
)
from houdini.language.lists.terms import is_summary
from houdini.language.operators import OPERATIONS, OPERATORS, is_condition
from houdini.language.syntax.printer import show
from houdini.language.terms import Call, Levels, Number, Term, subterms

FILLED = "?"
"""Marks what fills a hole, which is the only part of a term that the search may edit."""
KNOWN = "known:"
"""Starts the name of a wrapper around a library's term. The search sees that as one symbol."""
ZERO = Number(0)


def free(value: float) -> Number:
    return Number(float(value), is_free=True)


def freed(term: Term) -> Term:
    """A printed formula with its numbers free. Exponents and thresholds are part of its form."""
    if isinstance(term, Number):
        return free(term.value)
    if is_summary(term):
        return _freed_within(term)
    if not isinstance(term, Call) or is_condition(term) or term.name not in OPERATIONS:
        return term
    if is_call(term, POWER) and isinstance(term.args[1], Number):
        return replace(term, args=(freed(term.args[0]), term.args[1]))
    if term.name == "sqrt":  # which the search writes as a power
        return call(POWER, freed(term.args[0]), Number(0.5))
    return replace(term, args=tuple(map(freed, term.args)))


def _freed_within(term: Term) -> Term:
    """Within a summary, 0 and ±1 are part of the form too."""
    if isinstance(term, Number):
        return term if term.value in (-1, 0, 1) else free(term.value)
    if not isinstance(term, Call) or is_condition(term):
        return term
    if is_call(term, POWER):
        return replace(term, args=(_freed_within(term.args[0]), term.args[1]))
    return replace(term, args=tuple(map(_freed_within, term.args)))


def constants_in(term: Term) -> int:
    """How many of its numbers could be fitted."""
    return sum(isinstance(part, Number) and part.is_free for part in subterms(freed(term)))


def is_known(term: Term) -> TypeGuard[Call]:
    return isinstance(term, Call) and term.name.startswith(KNOWN)


def call(name: str, *arguments: Term) -> Call:
    return Call(name, arguments)


def among(variable: Term, *levels: str) -> Term:
    return call("in", variable, Levels(levels))


@lru_cache(maxsize=2**14)
def form(term: Term) -> str:
    """The term as text, without the values of its free constants."""
    if isinstance(term, Call):
        return f"{term.name}({','.join(map(form, term.args))})" if term.args else term.name
    return "" if isinstance(term, Number) and term.is_free else show(term)


def coefficient_and_factors(term: Term) -> tuple[Number, tuple[Term, ...]]:
    first, *rest = factors = operands(term, PRODUCT)
    return (first, tuple(rest)) if isinstance(first, Number) else (ONE, factors)


def in_holes(term: Term, rewrite: Callable[[Term], Term]) -> Term:
    """The term with each hole's filling rewritten."""
    if not isinstance(term, Call) or not term.args:
        return term
    if term.name == FILLED:
        return call(FILLED, rewrite(term.args[0]))
    return replace(term, args=tuple(in_holes(argument, rewrite) for argument in term.args))


def normalised(term: Term) -> Term:
    """The same function, with like terms collected and no constant that another could absorb."""
    return in_holes(term, _normal)


@lru_cache(maxsize=2**14)  # an edit leaves most of a formula as it was
def _normal(term: Term) -> Term:
    if not isinstance(term, Call) or not term.args or is_condition(term) or is_summary(term):
        return term
    arguments = tuple(map(_normal, term.args))
    if term.name == SUM:
        return added(arguments)
    if term.name == PRODUCT:
        return multiplied(arguments)
    if term.name == POWER and isinstance(exponent := arguments[1], Number):
        return multiplied([_raised(arguments[0], exponent)])
    if term.name == "if":
        return _choice(*arguments)
    return _applied(term.name, arguments[0]) if len(arguments) == 1 else Call(term.name, arguments)


def _choice(test: Term, then: Term, otherwise: Term) -> Term:
    is_fixed = not any(isinstance(part, Number) and part.is_free for part in subterms(then))
    if then == otherwise and is_fixed:
        return then
    return multiplied([test, then]) if otherwise == ZERO else call("if", test, then, otherwise)


def _combined(one: Number, other: Number, value: float) -> Number:
    return Number(float(value), one.is_free or other.is_free)


def added(parts: Iterable[Term]) -> Term:
    """The normal form of a sum of terms in normal form."""
    totals: dict[tuple[Term, ...], Number] = {}
    summands = [summand for part in parts for summand in operands(part, SUM)]
    if any(isinstance(summand, Number) and summand.is_free for summand in summands):
        summands = [part for summand in summands for part in _as_step(summand)]
    for summand in summands:
        coefficient, factors = coefficient_and_factors(summand)
        before = totals.get(factors, ZERO)
        totals[factors] = _combined(before, coefficient, before.value + coefficient.value)
    for factors in list(totals):
        # `a * x + b * x * (z > t)` is `x * (if z > t then a + b else a)`.
        rest = tuple(factor for factor in factors if not is_condition(factor))
        if (
            rest
            and len(rest) + 1 == len(factors)
            and {rest, factors} <= totals.keys()
            and totals[factors].is_free
        ):
            step, base = totals.pop(factors).value, totals.pop(rest).value
            (test,) = filter(is_condition, factors)
            totals[*rest, call("if", test, free(base + step), free(base))] = ONE
    ordered = sorted(totals, key=lambda factors: (not factors, [*map(_order, factors)]))
    return sum_of(_with_coefficient(totals[f], f) for f in ordered if totals[f] != ZERO)


def _two_values(term: Term) -> tuple[Term, Number, Number] | None:
    """For a term that depends on nothing but a condition: that, and its value if so and if not."""
    if is_condition(term):
        return term, ONE, ZERO
    if is_call(term, "if"):
        test, then, otherwise = term.args
        if isinstance(then, Number) and isinstance(otherwise, Number):
            return test, then, otherwise
    if is_call(term, SUM, PRODUCT) and len(term.args) == 2:
        inner, number = term.args[:: 1 if term.name == SUM else -1]
        if isinstance(number, Number) and (found := _two_values(inner)):
            join = operator.add if term.name == SUM else operator.mul
            then, otherwise = (_combined(v, number, join(v.value, number.value)) for v in found[1:])
            return found[0], then, otherwise
    return None


def _as_step(summand: Term) -> list[Term]:
    """Beside an intercept, a summand with two values is a step up at `x > t`, or a flag."""
    if (found := _two_values(summand)) is None or not _has_free_scale(summand):
        return [summand]
    test, then, otherwise = found
    if is_call(test, "<="):
        test, then, otherwise = replace(test, name=">"), otherwise, then
    return [call(PRODUCT, free(then.value - otherwise.value), test), otherwise]


def _with_coefficient(coefficient: Number, factors: Iterable[Term]) -> Term:
    return product_of(factors if coefficient == ONE else [coefficient, *factors])


def _order(factor: Term) -> tuple[bool, bool, str]:
    base, exponent = as_power(factor)
    return exponent.value < 0, isinstance(base, Call) and bool(base.args), form(base)


def multiplied(parts: Iterable[Term]) -> Term:
    """The normal form of a product of terms in normal form."""
    coefficient, exponents = ONE, dict[Term, Number]()
    tests, logs = list[Term](), list[Term]()
    for factor in (factor for part in parts for factor in operands(part, PRODUCT)):
        if isinstance(factor, Number):
            coefficient = _combined(coefficient, factor, coefficient.value * factor.value)
        elif is_condition(factor):
            tests += operands(factor, "and")
        elif is_call(factor, "exp"):
            logs += factor.args
        else:
            base, exponent = as_power(factor)
            before = exponents.get(base, ZERO)
            exponents[base] = _combined(before, exponent, before.value + exponent.value)
    factors: list[Term] = [call("exp", added(logs))] if logs else []
    for base, exponent in exponents.items():
        if is_call(base, SUM) and (found := _two_values(base)):
            base = call("if", found[0], free(found[1].value), free(found[2].value))
        if is_call(base, SUM) and _has_free_scale(base):
            scale, base = _monic(base, keeps_sign=not _is_whole(exponent))
            coefficient = free(coefficient.value * np.float64(scale) ** exponent.value)
        if exponent != ZERO:
            factors.append(power_of(base, exponent))
    if tests := sorted(dict.fromkeys(tests), key=form):
        factors.append(Call("and", tuple(tests)) if len(tests) > 1 else tests[0])
    if coefficient == ZERO:
        return ZERO
    if len(factors) == 1 and is_call(factors[0], SUM):
        return _scaled(factors[0], coefficient)
    for index, factor in enumerate(factors):
        if _has_free_scale(factor):
            factors[index], coefficient = _scaled(factor, coefficient), ONE
    return _with_coefficient(coefficient, sorted(factors, key=_order))


def _is_whole(exponent: Number) -> bool:
    return not exponent.is_free and exponent.value == int(exponent.value)


def _has_free_scale(term: Term) -> bool:
    """Whether its own free constants can multiply it by any number."""
    if is_call(term, SUM, "if"):
        parts = term.args[term.name == "if" :]
        return all(part == ZERO or _has_free_scale(part) for part in parts)
    if is_call(term, PRODUCT):
        return any(map(_has_free_scale, term.args))
    return isinstance(term, Number) and term.is_free


def _scaled(term: Term, by: Number) -> Term:
    if by == ONE:
        return term
    if is_call(term, SUM):
        return added(multiplied([by, summand]) for summand in term.args)
    assert is_call(term, "if")
    test, *branches = term.args
    return call("if", test, *(b if b == ZERO else multiplied([by, b]) for b in branches))


def _monic(total: Call, keeps_sign: bool) -> tuple[float, Term]:
    """A scale, and the sum divided by it so that one summand needs no constant."""
    parts = [coefficient_and_factors(summand) for summand in total.args]
    usable = [part for part in parts if part[0].is_free and part[0].value]
    if not usable:
        return 1.0, total
    # `1 + k / x` and `x + k` read better than `1 / x + k` and `k * x + 1`.
    pivot = min(usable, key=lambda p: (_is_awkward(p[1]), not p[1]))
    scale = abs(pivot[0].value) if keeps_sign else pivot[0].value
    return scale, added(
        _with_coefficient(Number(pivot[0].value / scale), part[1])
        if part is pivot
        else multiplied([free(1 / scale), summand])
        for part, summand in zip(parts, total.args, strict=True)
    )


def _is_awkward(factors: tuple[Term, ...]) -> bool:
    powers = map(as_power, factors)
    return any(e.value < 0 or is_condition(base) or is_call(base, "exp") for base, e in powers)


def _raised(base: Term, exponent: Number) -> Term:
    if isinstance(base, Number):
        return _combined(base, ONE, np.float64(base.value) ** exponent.value)
    if found := _two_values(base):
        return _choice(found[0], *(_raised(value, exponent) for value in found[1:]))
    if is_call(base, PRODUCT):
        return multiplied(_raised(factor, exponent) for factor in base.args)
    if is_call(base, "exp"):
        return _applied("exp", multiplied([exponent, base.args[0]]))
    root, inner = as_power(base)
    return power_of(root, _combined(inner, exponent, inner.value * exponent.value))


def _applied(name: str, argument: Term) -> Term:
    if (operation := OPERATORS[name].operation if name in OPERATORS else None) is None:
        return call(name, argument)
    if isinstance(argument, Number):
        return _combined(argument, ONE, operation.value(np, np.float64(argument.value)))
    if found := _two_values(argument):
        return _choice(found[0], *(_applied(name, value) for value in found[1:]))
    if name == "exp":
        return _exponential(argument)
    coefficient, factors = coefficient_and_factors(argument)
    if name == "log" and coefficient.is_free and coefficient.value > 0:
        return added([call("log", product_of(factors)), free(np.log(coefficient.value))])
    if name == "log" and (powers := [f for f in factors if is_call(f, "exp")]):
        others = [factor for factor in operands(argument, PRODUCT) if factor not in powers]
        return added([_applied("log", product_of(others)), powers[0].args[0]])
    if name == "log" and (power := as_power(argument))[1] != ONE:
        return multiplied([power[1], _applied("log", power[0])])
    if name == "log" and is_call(argument, SUM) and _has_free_scale(argument):
        scale, monic = _monic(argument, keeps_sign=True)
        return added([call("log", monic), free(np.log(scale))])
    return call(name, argument)


def _exponential(argument: Term) -> Term:
    """`exp(a + b * log(x) + u)` is `exp(a) * x^b * exp(u)`."""
    factors, rest = list[Term](), list[Term]()
    for summand in operands(argument, SUM):
        coefficient, others = coefficient_and_factors(summand)
        if not others:
            factors.append(_applied("exp", coefficient))
        elif len(others) == 1 and is_condition(others[0]) and coefficient.is_free:
            factors.append(call("if", others[0], _applied("exp", coefficient), free(1)))
        elif len(others) == 1 and is_call(others[0], "log"):
            factors.append(_raised(others[0].args[0], coefficient))
        else:
            rest.append(summand)
    if rest:
        factors.append(call("exp", sum_of(rest)))
    return multiplied(factors)
