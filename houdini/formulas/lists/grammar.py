"""The summaries of a list, enumerated by type from small parts. This sees names, and no data.

A summary reduces a formula of the item, over the items that pass a test. Both are built from
operands by the productions below, and a `const` in them is left for the data to settle.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, permutations

from houdini.formulas.algebra import among, call
from houdini.language.arithmetic import (
    COMPARISONS,
    ONE,
    PRODUCT,
    SUM,
    TESTS,
    is_call,
    negated,
    operands,
    product_of,
    reciprocal,
)
from houdini.language.lists import terms as lists
from houdini.language.lists.terms import ACC, CELL, ENDS, FOLLOWS, ITEM, PAIR, PREVIOUS, cell
from houdini.language.primitives import PRIMITIVES
from houdini.language.scope import Scalar, reference
from houdini.language.syntax.parser import parse
from houdini.language.terms import Call, Number, Quoted, Term, substitute

OPERAND = Call("u")
_BENDS = ("hinge(u)", "hinge(-u)", "hinge(u + const)", "hinge(const - u)")
MONOTONE = tuple(map(parse, ("log(u)", "1 / u", "exp(const * u)", *_BENDS)))
"""Functions that commute with `max`, `min`, `first` and `last`, and so stand outside those."""
FUNCTIONS = (OPERAND, parse("u^2"), parse("abs(u)"), *MONOTONE)
CONDITIONS = tuple(map(parse, ("u > 0", "u < 0", "u >= 0", "u > const", "u <= const")))
STEPS = tuple(map(parse, ("const * acc + u", "(acc + 1) * u")))
"""The steps of a `fold`: one that forgets, and one that a false test resets."""

TOTALS, EXTREMES = ("sum", "mean"), ("max", "min")


@dataclass(frozen=True)
class Source:
    """Items that one pass can read: an input's, or those of several lists of one length."""

    cells: Mapping[tuple[str, ...], Scalar]
    """By their paths, the most important first."""
    is_ordered: bool = True
    columns: Sequence[Term] = field(default_factory=tuple)
    """The row's own numbers, which an item can be compared with."""
    is_bag: bool = False
    """Whether repeating its items must change nothing, which rules out sums and counts."""

    @property
    def numbers(self) -> list[Call]:
        pairs = self.cells.items()
        return [cell(*p) for p, own in pairs if own.kind != "Bool" and own.numbers is not None]

    @property
    def tests(self) -> list[Term]:
        """One for each level, but for a Bool's first."""
        return [
            among(cell(*path), level)
            for path, own in self.cells.items()
            for level in own.levels[own.kind == "Bool" :]
        ]


@dataclass(frozen=True)
class Plan:
    """A summary in terms of cells. A `slope` has two values, and a `fold` has its step."""

    name: str
    values: tuple[Term, ...]
    where: tuple[Term, ...] = ()


def compound_operands(source: Source, most: int) -> Iterator[Term]:
    """What two leaves give, among the `most` first cells: the item's own, and then the row's."""
    numbers = source.numbers[:most]
    for x in numbers if source.is_ordered else ():
        before = call(PREVIOUS, x)
        yield from (_minus(x, before), call(PRODUCT, x, reciprocal(before)), call(SUM, x, before))
    for x, z in combinations(numbers, 2):
        yield from (_minus(x, z), call(PRODUCT, x, z))
    yield from (call(PRODUCT, x, reciprocal(z)) for x, z in permutations(numbers, 2))
    for x in numbers:
        yield from (_minus(x, column) for column in source.columns[:most])
        anchors = (*(ENDS if source.is_ordered else ()), "mean", *EXTREMES)
        yield from (_minus(x, spelt(Plan(name, (x,)))) for name in anchors)


def reducers(source: Source, function: Term, is_alone: bool) -> tuple[str, ...]:
    """The ways to reduce a function of the item, without those that equal a smaller summary.

    It `is_alone` if no other factor and no filter stands beside it.
    """
    totals = ("mean",) if source.is_bag else TOTALS
    if is_call(function, *TESTS) or (is_alone and function in MONOTONE):
        return totals
    ends = ENDS if source.is_ordered and function == OPERAND else ()
    return (*totals, *ends, *EXTREMES, *(("spread",) if is_alone else ()))


def applied(production: Term, operand: Term) -> Term:
    """The production on an operand. A difference that is compared with 0 becomes two sides."""
    is_sign = is_call(production, *COMPARISONS) and production.args[1] == Number(0)
    if is_sign and is_call(operand, SUM):
        assert isinstance(production, Call)
        return call(production.name, operand.args[0], negated(operand.args[1]))
    term = substitute(production, {OPERAND: operand})
    return _flattened(term)


def times(value: Term, factor: Term) -> Term:
    factors = (*operands(value, PRODUCT), *operands(factor, PRODUCT))
    return product_of(each for each in factors if each != ONE)


def conditions_of(*terms: Term) -> tuple[Term, ...]:
    """What the items must meet for the terms to have a value: a pair needs an earlier item."""
    parts = (part for term in terms for part in lists.outer_subterms(term))
    return (Call(FOLLOWS),) if any(is_call(part, PREVIOUS) for part in parts) else ()


def spelt(plan: Plan) -> Term:
    """The plan as a program, in its plainest words."""
    name, value, where = plan.name, plan.values[-1], plan.where
    if name == "sum" and is_call(value, *TESTS):
        name, value, where = "count", ONE, (*where, value)
    elif name != "fold" and not where and not conditions_of(value) and is_call(value, SUM):
        first, *rest = value.args
        if name in ("mean", *EXTREMES, *ENDS) and not any(map(_cells_in, rest)):
            return call(SUM, spelt(Plan(name, (first,))), *rest)
    if name in ENDS and not where and not conditions_of(value) and not is_call(value, CELL):
        ends: dict[Term, Term] = {each: spelt(Plan(name, (each,))) for each in _cells_in(value)}
        return substitute(value, ends)
    if name == "slope":
        return call(name, *(_listed(each, where) for each in plan.values))
    if name == "fold":
        source, item = _source([value, *where], where)
        return call(name, substitute(value, item), Number(0), source)
    if name == "count":
        return call(name, _source([*plan.values, *where], where)[0])
    listed = _listed(value, where)
    if name in ENDS and is_call(listed, "."):
        return lists.field(call(name, listed.args[0]), lists.label_of(listed))
    return call(name, listed)


def _listed(value: Term, where: Sequence[Term]) -> Term:
    source, item = _source([value, *where], where)
    formula = substitute(value, item)
    if formula == ITEM:
        return source
    if is_call(formula, ".") and formula.args[0] == ITEM:
        return lists.field(source, lists.label_of(formula))
    return call("map", formula, source)


def _source(terms: Sequence[Term], where: Sequence[Term]) -> tuple[Term, dict[Term, Term]]:
    """The filtered list that has the terms' cells, and what each cell is called in it."""
    cells = [*dict.fromkeys(each for term in terms for each in _cells_in(term))]
    paths = [lists.path_of(each) for each in cells]
    names = [*dict.fromkeys(path[0] for path in paths)]
    inputs = [reference(name, PRIMITIVES) for name in names]
    source = inputs[0] if len(names) == 1 else call("zip", *inputs)
    paths = [path[1:] if len(names) == 1 else path for path in paths]
    is_paired = bool(conditions_of(*terms))
    if is_paired and len(paths) == 1 and paths[0]:
        source, paths = lists.field(source, paths[0][0]), [()]
    words: dict[Term, Term] = {}
    for each, path in zip(cells, paths, strict=True):
        words[each] = _item((PAIR[1], *path) if is_paired else path)
        words[call(PREVIOUS, each)] = _item((PAIR[0], *path))
    source = call("pairs", source) if is_paired else source
    if tests := [substitute(test, words) for test in where]:
        source = call("filter", tests[0] if len(tests) == 1 else call("and", *tests), source)
    return source, words


def _item(path: Sequence[str]) -> Term:
    return lists.field(_item(path[:-1]), path[-1]) if path else ITEM


def column_in_formula(term: Term) -> Term:
    """A column's name, in quotes if it would be taken for the item."""
    return Quoted(term.name) if isinstance(term, Call) and term in (ITEM, ACC) else term


def _cells_in(term: Term) -> list[Call]:
    return [part for part in lists.outer_subterms(term) if is_call(part, CELL)]


def _minus(x: Term, z: Term) -> Term:
    return call(SUM, x, negated(z))


def _flattened(term: Term) -> Term:
    """Without a sum directly in a sum, or a product in a product."""
    if not isinstance(term, Call) or not term.args or lists.is_summary(term):
        return term
    parts = tuple(map(_flattened, term.args))
    if term.name in (SUM, PRODUCT):
        parts = tuple(each for part in parts for each in operands(part, term.name))
    return replace(term, args=parts)
