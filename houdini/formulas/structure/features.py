"""The small terms that the search inserts into formulas.

Each grid of constants follows the spread of its argument, so that units change only constants.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice, permutations, product

import numpy as np

from houdini.common.columns import Floats
from houdini.formulas.algebra import among, call, free
from houdini.formulas.fitting.tape import Atoms
from houdini.language import types
from houdini.language.arithmetic import POWER, PRODUCT, SUM
from houdini.language.operators import OPERATORS
from houdini.language.registry import Role
from houdini.language.terms import Number, Term

# Inputs come in order of importance, and only so many of the first are combined in each way.
_CURVED, _PAIRED, _NESTED = 16, 10, 5
_MOST_USES = 400  # of one function of a user's
_FEWEST_VALUES = 5  # for a curve
_MOST_LEVELS_COMBINED = 5
_FREQUENCIES = np.arange(0.15, 6, 0.15)
_RATES = (0.15, 0.3, 0.5, 0.8, 1.3, 2)
_LARGEST_EXPONENT = 60


@dataclass(frozen=True, eq=False)
class Feature:
    """A term with its values, `[rows]`. Arithmetic on features builds both."""

    term: Term
    values: Floats

    def __mul__(self, other: "Feature | float") -> "Feature":
        term, values = _parts(other)
        return Feature(call(PRODUCT, term, self.term), self.values * values)

    def __add__(self, other: "Feature | float") -> "Feature":
        term, values = _parts(other)
        return Feature(call(SUM, self.term, term), self.values + values)

    def __neg__(self) -> "Feature":
        return Feature(call(PRODUCT, Number(-1), self.term), -self.values)

    def __pow__(self, exponent: float) -> "Feature":
        if exponent == 1:
            return self
        return Feature(call(POWER, self.term, Number(exponent)), self.values**exponent)

    def plus_one(self) -> "Feature":
        return Feature(call(SUM, self.term, Number(1)), self.values + 1)

    def apply(self, name: str, *others: float) -> "Feature":
        operation = OPERATORS[name].operation
        assert operation
        values = operation.value(np, self.values, *others)
        return Feature(call(name, self.term, *map(free, others)), values)

    @cached_property
    def spread(self) -> float:
        return float(self.values.std())

    @cached_property
    def least(self) -> float:
        return float(self.values.min())

    def quantiles(self, count: int) -> list[float]:
        """Cuts between its values that divide the rows about equally."""
        ordered = np.sort(self.values)
        ends = np.unique(ordered[np.arange(1, count + 1) * len(ordered) // (count + 1)])
        above = np.unique(ordered.searchsorted(np.r_[ends[:1], ends], "right"))
        above = np.unique(np.r_[above, ordered.searchsorted(ends[-1])])
        return [(ordered[i - 1] + ordered[i]) / 2 for i in above if 0 < i < len(ordered)]


def _parts(other: Feature | float) -> tuple[Term, Floats | float]:
    return (other.term, other.values) if isinstance(other, Feature) else (free(other), other)


@dataclass(frozen=True)
class Input:
    """Something that formulas can read, and the variables that it depends on."""

    term: Term
    reads: frozenset[str]
    is_number: bool = True
    levels: tuple[str, ...] = ()
    is_ordered: bool = False
    is_combined: bool = True
    """Whether it enters products and curves, and not only as it is."""


def features_of(inputs: Sequence[Input], table: Atoms) -> Iterator[Feature]:
    """A constant, the inputs, their products and curves, and conditions on them."""
    yield Feature(Number(1), np.ones(table.rows))
    numbers = []
    for given in inputs:
        for levels in _sets_of_levels(given.levels, given.is_ordered):
            test = among(given.term, *levels)
            yield Feature(test, table.atom(test, types.CONDITION))
        if given.is_number and (feature := Feature(given.term, table.values(given.term))).spread:
            yield feature
            numbers += [feature] * (given.is_combined and feature.spread < np.inf)
    varied = [x for x in numbers if len(np.unique(x.values)) >= _FEWEST_VALUES]
    for x in numbers[:_CURVED]:
        yield from _conditions(x, 19)
    for x in varied[:_CURVED]:
        yield from curves(x, fine=True)
    for count, first, exponents in ((2, _PAIRED, (1, -1, 2, -2)), (3, _NESTED + 1, (1, -1))):
        for group in combinations(numbers[:first], count):
            yield from _monomials(group, exponents)
    for pair in combinations(varied[:_NESTED], 2):
        yield from _functions_of_two(*pair)
    yield from _users_functions(numbers, table)


def _sets_of_levels(levels: tuple[str, ...], is_ordered: bool) -> Iterable[tuple[str, ...]]:
    if is_ordered:
        cuts = range(1, len(levels))
        return [part for cut in cuts for part in (levels[cut:], levels[:cut])]
    most = len(levels) - 1 if len(levels) <= _MOST_LEVELS_COMBINED else 1
    # The last level comes first, so that of two the one that counts as true is named.
    return [chosen[::-1] for n in range(most) for chosen in combinations(levels[::-1], n + 1)]


def _conditions(x: Feature, count: int) -> Iterator[Feature]:
    return (x.apply(name, cut) for cut in x.quantiles(count) for name in (">", "<="))


def _monomials(group: Sequence[Feature], exponents: Sequence[float]) -> Iterator[Feature]:
    options = ([x**e for e in exponents if e > 0 or x.least > 0] for x in group)
    for first, *rest in product(*options):
        for factor in rest:
            first = factor * first
        yield first


def curves(x: Feature, fine: bool = False) -> Iterator[Feature]:
    """Functions of one number. Those that are not finite on every row are dropped later."""
    yield from (x**exponent for exponent in (2, 0.5, -1, -2, -0.5, 3)[: 6 if fine else 3])
    yield x.apply("log")
    if x.least < 0:
        yield x.apply("abs")
    for rate in _RATES:
        if rate * np.abs(x.values).max() < _LARGEST_EXPONENT * x.spread:
            yield from ((x * (sign * rate / x.spread)).apply("exp") for sign in (1, -1))
    for frequency in _FREQUENCIES if fine else _FREQUENCIES[1:14:2]:
        yield from map((x * (frequency / x.spread)).apply, ("sin", "cos"))
    if not fine:
        return
    for cut in x.quantiles(7):
        shifted = x + -cut
        yield from (shifted.apply("hinge"), (-x + cut).apply("hinge"), shifted.apply("abs"))
    yield from ((x + -cut) ** 2 for cut in x.quantiles(3))
    for cut, rate in product(x.quantiles(3), (1, 2, 4)):
        yield (x * (rate / x.spread) + -rate * cut / x.spread).apply("logistic")
        yield ((x + -cut) ** 2 * (-rate / 2 / x.spread**2)).apply("exp")
    for cut, exponent in product(x.quantiles(3) if x.least > 0 else (), (2, 4)):
        yield (x**-exponent * cut**exponent).plus_one() ** -1
    yield from ((x * (rate / x.spread)).apply("tanh") for rate in _RATES[1::2])
    for gap in (0.1, 0.5, 2, 6):
        above = x + (gap * x.spread - min(x.least, 0))
        yield from (above**-1, x * above**-1, above.apply("log"))
        yield from ((-x + (x.values.max() + gap * x.spread)) ** e for e in (-1, 0.5))


def _functions_of_two(x: Feature, z: Feature) -> Iterator[Feature]:
    for argument in (x * z, *(a * b**-1 for a, b in ((x, z), (z, x)) if b.least > 0)):
        yield from curves(argument)
        yield from _conditions(argument, 3)
    for ratio in (1 / 3, 1, 3):
        for sign in (1, -1):
            yield from curves(x + z * (sign * ratio * x.spread / z.spread))
        squares = x**2 + z**2 * (ratio * x.spread / z.spread) ** 2
        yield from (squares**exponent for exponent in (0.5, -0.5, -1))


def _users_functions(numbers: Sequence[Feature], table: Atoms) -> Iterator[Feature]:
    for name, primitive in table.registry.items():
        is_users = primitive.role is Role.OPERATOR and primitive is not OPERATORS.get(name)
        if is_users and primitive.operation and primitive.searched:
            for arguments in islice(permutations(numbers, len(primitive.parameters)), _MOST_USES):
                term = call(name, *(x.term for x in arguments))
                yield Feature(term, table.values(term))
