"""The formulas of a few images' classes that could give an outcome's values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from houdini.common.columns import Floats, Indices
from houdini.formulas.algebra import call
from houdini.language.arithmetic import PRODUCT, SUM
from houdini.language.operators import OPERATIONS
from houdini.language.syntax.parser import parse
from houdini.language.terms import Call, Number, Term, size, substitute

_U, _V, _K = Call("u"), Call("v"), Call("k")
_OPERANDS = tuple(map(parse, ("u", "2 * u", "k * u", "3 * u", "u^2")))
_JOINS = tuple(
    parse(text)
    for text in (
        *("u + v", "u - v", "u * v", "abs(u - v)", "if u > v then u else v"),
        *("if u > v then v else u", "(u - v)^2", "u * v + u", "u * v + v", "u * v + u + v"),
    )
)
_MOST_CLASSES, _MOST_CELLS = 16, 1000
_STRAY = 1e-4  # the chance of an outcome that the rule cannot give
_BEHIND = 0.1  # nats a row, by which the classes being unequally common may mislead


@dataclass(frozen=True)
class Rule:
    """`table` has an axis for each image, and holds indices into the outcome's values, or -1."""

    term: Term
    classes: range
    table: Indices
    nats: float


def likely_rules(variables: Sequence[Term], values: Floats, counts: Indices) -> list[Rule]:
    """The rules that give the outcome's values about as often as it has them, the best first.

    Classes count as equally common. Of two rules that differ only in numbering them, one is kept.
    """
    rules: list[Rule] = []
    for count, first in product(range(2, _MOST_CLASSES + 1), (0, 1)):
        if len(values) <= count ** len(variables) <= _MOST_CELLS:
            rules += _rules_on(range(first, first + count), variables, values, counts)
    rules.sort(key=lambda rule: rule.nats)
    distinct: dict[bytes, Rule] = {}
    for rule in (rule for rule in rules if rule.nats < rules[0].nats + _BEHIND * counts.sum()):
        distinct.setdefault(min(rule.table.tobytes(), np.flip(rule.table).tobytes()), rule)
    return list(distinct.values())


def _rules_on(
    classes: range, variables: Sequence[Term], values: Floats, counts: Indices
) -> Iterator[Rule]:
    grids = np.meshgrid(*[np.array(classes, float)] * len(variables), indexing="ij")
    count = Number(len(classes))
    operands = [substitute(form, {_K: count}) for form in _OPERANDS[: 5 if len(grids) < 3 else 3]]
    first, *others = (
        [(substitute(form, {_U: variable}), _value(form, grid, grid)) for form in operands]
        for variable, grid in zip(variables, grids, strict=True)
    )
    for own in others:
        first = [
            (substitute(join, {_U: u, _V: v}), _value(join, left, right))
            for (u, left), (v, right), join in product(
                first, own, _JOINS[: 10 if len(grids) < 3 else 5]
            )
        ]
    for term, table in first:
        if not np.ptp(table):
            continue
        scale = np.ptp(values) / np.ptp(table)
        scaled = call(
            SUM, call(PRODUCT, Number(scale), term), Number(values[0] - scale * table.min())
        )
        for written, outcomes in (
            (term, table),
            (scaled, values[0] + scale * (table - table.min())),
        ):
            places = np.searchsorted(values, outcomes - 1e-6).clip(max=len(values) - 1)
            places[np.abs(values[places] - outcomes) > 1e-6] = -1
            chances = np.bincount(places[places >= 0], minlength=len(values)) / table.size
            if counts[chances > 0].sum() > 0.9 * counts.sum():
                nats = -counts @ np.log(chances + _STRAY) + 2 * size(written) + classes.start
                yield Rule(written, classes, places, float(nats))


def _value(term: Term, u: Floats, v: Floats) -> Floats:
    if isinstance(term, Number):
        return np.array(term.value, float)
    assert isinstance(term, Call)
    if not term.args:
        return u if term == _U else v
    result: Floats = OPERATIONS[term.name].value(np, *(_value(part, u, v) for part in term.args))
    return result
