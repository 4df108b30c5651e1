"""The parts of a formula that another could share, up to algebra and a factor."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from houdini.formulas.algebra import FILLED, call, coefficient_and_factors, freed, normalised
from houdini.formulas.fitting.problem import EXPONENT_COSTS
from houdini.formulas.fitting.rounding import significant
from houdini.language.arithmetic import (
    POWER,
    PRODUCT,
    SUM,
    as_power,
    is_call,
    negated,
    operands,
    power_of,
    product_of,
    sum_of,
)
from houdini.language.lists.terms import is_summary
from houdini.language.operators import OPERATIONS, is_condition
from houdini.language.syntax.printer import show
from houdini.language.terms import Call, Levels, Number, Term, size

_SMALLEST, _MOST_DIVIDED, _MOST_DROPPED, _DIGITS = 5, 7, 2, 5


def parts_of(formula: Term) -> list[Term]:
    """Sums of some of its summands and products of most of its factors, at every depth."""
    if isinstance(formula, Call) and formula.name not in OPERATIONS and not is_summary(formula):
        return [part for argument in formula.args for part in parts_of(argument)]  # of each class
    normal = normalised(call(FILLED, freed(formula)))
    assert isinstance(normal, Call)
    cores = map(_core, _parts(normal.args[0]))
    return [*dict.fromkeys(core for core in cores if size(core) >= _SMALLEST)]


def _parts(term: Term) -> Iterator[Term]:
    if not isinstance(term, Call) or not term.args or is_condition(term):
        return
    if term.name in (SUM, PRODUCT):
        varying = [part for part in term.args if not isinstance(part, Number)]
        fewest = 2 if term.name == SUM else max(2, len(varying) - _MOST_DROPPED)
        for count in range(
            fewest if len(varying) <= _MOST_DIVIDED else len(varying), len(varying) + 1
        ):
            yield from (Call(term.name, chosen) for chosen in combinations(varying, count))
        if term.name == PRODUCT and varying[1:]:
            yield from _roots(varying)
    else:
        yield term
    for argument in () if is_summary(term) else term.args:
        yield from _parts(argument)


def _roots(factors: Sequence[Term]) -> Iterator[Term]:
    """The product of which this one is a simple power."""
    powers = [as_power(factor) for factor in factors]
    for degree in {exponent.value for _, exponent in powers} & {0.5, 2}:
        yield product_of(power_of(base, Number(e.value / degree)) for base, e in powers)


def _core(term: Term) -> Term:
    """With fixed numbers, and without a factor in front."""
    if is_call(term, SUM):
        summands = [coefficient_and_factors(summand) for summand in term.args]
        scale = abs(summands[0][0].value) or 1
        term = sum_of(
            product_of(factors if c.value == scale else [Number(c.value / scale), *factors])
            for c, factors in summands
        )
    return _fixed(term)


def _fixed(term: Term) -> Term:
    if isinstance(term, Number):
        return Number(significant(term.value, _DIGITS))
    return replace(term, args=tuple(map(_fixed, term.args))) if isinstance(term, Call) else term


def opposite(term: Term) -> Term:
    """Its negative, with the sign taken into a sum where that is possible."""
    factors = operands(term, PRODUCT)
    for index, (base, exponent) in enumerate(map(as_power, factors)):
        if is_call(base, SUM) and abs(exponent.value) == 1:
            turned = power_of(sum_of(map(negated, base.args[::-1])), exponent)
            return product_of([*factors[:index], turned, *factors[index + 1 :]])
    return negated(term)


def shape(term: Term) -> str:
    """What is left of it when its constants and its inputs are parameters."""
    if isinstance(term, Levels):
        return show(term)
    if not isinstance(term, Call) or not term.args:
        return "c" if isinstance(term, Number) else "x"
    if term.name == POWER and as_power(term)[1].value in EXPONENT_COSTS:
        return f"{shape(term.args[0])}^{as_power(term)[1].value:g}"
    shapes = list(map(shape, term.args))
    return f"{term.name}({','.join(sorted(shapes) if term.name in (SUM, PRODUCT) else shapes)})"
