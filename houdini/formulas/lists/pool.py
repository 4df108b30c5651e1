"""The values of many summaries at once, with a grid of values for each constant."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from houdini.common.columns import Floats, Indices
from houdini.formulas.algebra import free
from houdini.formulas.lists import grammar
from houdini.formulas.lists.frame import Arrays, Frame
from houdini.formulas.lists.grammar import OPERAND, Plan, Source
from houdini.language.arithmetic import CONSTANT, ONE, SUM, TESTS, is_call
from houdini.language.lists.terms import ACC, CELL, outer_subterms, path_of
from houdini.language.primitives import BUILT_IN
from houdini.language.terms import Call, Quoted, Term, substitute, subterms

_CONSTANT = Call(CONSTANT)
_QUANTILES, _KNOTS = np.array([0.1, 0.3, 0.5, 0.7, 0.9]), np.array([0.25, 0.5, 0.75])
_RATES, _DECAYS = np.array([-1.5, -0.5, 0.5, 1.5]), (0.3, 0.6, 0.85)
_LONGEST_FOLDED = 200  # a fold takes a step for each place
_NATS_A_NODE = 1.2


class Entry(NamedTuple):
    """One candidate. Few are ever wanted as terms, so `build` waits until one is."""

    build: Callable[[], Plan]
    length: float
    """Roughly, in nats."""


@dataclass(frozen=True)
class Variants:
    """Productions on one operand, each with its constant at several values."""

    productions: list[Term]
    constants: list[float | None]
    values: Floats
    """`[variants, items or rows]`"""

    def term(self, index: int, operand: Term) -> Term:
        production = self.productions[index]
        if (constant := self.constants[index]) is not None:
            production = substitute(production, {_CONSTANT: free(constant)})
        return grammar.applied(production, operand)

    def length(self, index: int, constant_cost: float) -> float:
        own = 0.0 if self.productions[index] == OPERAND else 2.5 * _NATS_A_NODE
        return own if self.constants[index] is None else own + constant_cost


def variants(productions: Sequence[Term], values: Floats, known: Floats, frame: Frame) -> Variants:
    """Those that are finite and vary where it matters. `known` are the values there."""
    arrays, kept, constants, blocks = Arrays(frame, BUILT_IN), [], list[float | None](), []
    ordered, spread = np.sort(known), float(known.std())
    is_positive = ordered[0] > 0
    for production in productions if spread else productions[:1]:
        name = production.name if isinstance(production, Call) else ""
        needs_positive = name in ("log", "^") and production in grammar.MONOTONE
        is_sign = name in ("abs", "hinge", *TESTS) and _CONSTANT not in subterms(production)
        if (needs_positive and not is_positive) or (is_sign and is_positive):
            continue
        grid = _grid(production, ordered, spread)
        arrays.given = {OPERAND: values[None], _CONSTANT: np.array(grid, values.dtype)[:, None]}
        block = arrays.test(production) if name in TESTS else arrays.value(production)
        blocks.append(block.astype(values.dtype, copy=False))
        kept += [production] * len(block)
        constants += grid or [None]
    return Variants(kept, constants, np.vstack([np.zeros((0, len(values)), values.dtype), *blocks]))


def _grid(production: Term, ordered: Floats, spread: float) -> list[float]:
    """Values for its constant, which follow the operand's so that units do not matter."""
    if _CONSTANT not in subterms(production):
        return []
    if is_call(production, "exp"):
        return list((_RATES / spread).tolist())
    assert isinstance(production, Call)
    cuts = np.unique(
        ordered[((_QUANTILES if production.name in TESTS else _KNOTS) * len(ordered)).astype(int)]
    )
    above = ordered[ordered.searchsorted(cuts, "right").clip(max=len(ordered) - 1)]
    is_added = is_call(production.args[0], SUM) and production.args[0].args[0] == OPERAND
    return list(((-1 if is_added else 1) * (cuts + above) / 2).tolist())


class Pool:
    """Summaries on some of a problem's rows."""

    def __init__(self, frame: Frame, rows: Indices, constant_cost: float) -> None:
        self.frame, self.rows, self.constant_cost = frame.take(rows), rows, constant_cost
        self.entries: list[Entry] = []
        self.plain: list[int] = []
        """The entries that reduce an operand as it is."""
        self._blocks: list[Floats] = [np.zeros((0, len(rows)), np.float32)]

    @property
    def values(self) -> Floats:
        """`[entries, rows]`, with a row of zeros for one that is not finite."""
        if len(self._blocks) > 1:
            self._blocks = [np.vstack(self._blocks)]
        return self._blocks[0]

    def add(
        self, source: Source, operand: Term, value: Term = ONE, where: tuple[Term, ...] = ()
    ) -> None:
        """Each function of the operand as a factor of `value`, and each test as a filter."""
        arrays, parts = Arrays(self.frame, BUILT_IN), [value, operand, *where]
        cells = [part for term in parts for part in outer_subterms(term) if is_call(part, CELL)]
        names = [*dict.fromkeys(path_of(each)[0] for each in cells)]
        lists, is_test = self.frame.lists[names[0]], is_call(operand, *TESTS)
        with arrays.over(names, parts):
            counts = arrays.where((*grammar.conditions_of(*parts), *where))
            own: Any = np.asarray(arrays.value(operand), np.float32)
            factor: Any = np.asarray(arrays.value(value), np.float32)
        counts = None if counts is None or counts.all() else counts
        known = own if counts is None else own[counts]
        if not len(known) or not np.isfinite(known.sum()):
            return
        productions = [OPERAND] if is_test else [*grammar.FUNCTIONS, *grammar.CONDITIONS]
        each = variants(productions, own, known, self.frame)
        base = _NATS_A_NODE * sum(map(_size, parts))
        lengths = [base + each.length(n, self.constant_cost) for n in range(len(each.productions))]
        kinds = [operand if is_test else production for production in each.productions]
        tests = [n for n, kind in enumerate(kinds) if is_call(kind, *TESTS)]

        def as_factor(name: str, index: int) -> Plan:
            term = each.term(index, operand)
            if name == "sum" and index in tests and value != ONE:
                return as_filter(name, index)
            return Plan(name, (grammar.times(value, term),), where)

        def as_filter(name: str, index: int) -> Plan:
            return Plan(name, (value,), (*where, each.term(index, operand)))

        products = each.values * factor
        allowed = [grammar.reducers(source, kind, not where and value == ONE) for kind in kinds]
        for name in dict.fromkeys(name for own_names in allowed for name in own_names):
            chosen = [n for n, own_names in enumerate(allowed) if name in own_names]
            block = _reduced(lists, name, products[chosen], counts)
            self._extend(block, (Entry(partial(as_factor, name, n), lengths[n]) for n in chosen))
            if value == ONE and not where and chosen[0] == 0:
                self.plain.append(len(self.entries) - len(chosen))
        if value != ONE and tests:
            passing = (
                each.values[tests] > 0 if counts is None else (each.values[tests] > 0) & counts
            )
            for name in (n for n in grammar.reducers(source, OPERAND, False) if n != "sum"):
                block = _reduced(lists, name, factor, passing)
                self._extend(block, (Entry(partial(as_filter, name, n), lengths[n]) for n in tests))
        if (
            value == ONE
            and not where
            and source.is_ordered
            and lists.lengths.max() <= _LONGEST_FOLDED
        ):
            forgets, resets = grammar.STEPS
            steps = [(substitute(forgets, {_CONSTANT: free(decay)}), 0) for decay in _DECAYS]
            steps += [
                (resets, n) for n in tests if each.constants[n] is None or is_call(operand, CELL)
            ]
            for step, index in steps:
                plan = Plan("fold", (grammar.applied(step, each.term(index, operand)),), where)
                folded = lists.fold(
                    partial(self._stepped, step), 0.0, each.values[index], where=counts
                )
                length = lengths[index] + 3 * _NATS_A_NODE + self.constant_cost
                self._extend(folded[None], [Entry(partial(lambda own: own, plan), length)])

    def add_under_tests(self, source: Source, tested: Call, operand: Term) -> None:
        """As `add`, among the items where another cell is above its median, and where below."""
        arrays = Arrays(self.frame, BUILT_IN)
        with arrays.over(path_of(tested)[:1], [tested]):
            values = arrays.value(tested)
        for production in grammar.CONDITIONS[-2:] if len(values) else ():
            test = substitute(production, {_CONSTANT: free(np.median(values))})
            self.add(source, operand, ONE, (grammar.applied(test, tested),))

    def add_plan(self, plan: Plan, length: float) -> None:
        self.plain.append(len(self.entries))
        values = Arrays(self.frame, BUILT_IN).value(grammar.spelt(plan))
        self._extend(values[None], [Entry(lambda: plan, length)])

    def _stepped(self, step: Term, acc: Floats, item: Floats) -> Any:
        arrays = Arrays(self.frame, BUILT_IN)
        arrays.given = {ACC: acc, OPERAND: item}
        return arrays.value(step)

    def _extend(self, block: Floats, entries: Iterator[Entry] | Sequence[Entry]) -> None:
        block = block.astype(np.float32)
        block[~np.isfinite(np.square(block).sum(axis=1))] = 0
        self._blocks.append(block)
        self.entries += entries


def _reduced(lists: Any, name: str, values: Floats, where: Any) -> Any:
    """Where no item is left, the mean of all stands in for the typical item."""
    if name in ("sum", "spread") or (name == "mean" and where is not None):
        return getattr(lists, name)(values, where)
    return getattr(lists, name)(values, where, np.nan_to_num(values).mean(axis=-1, keepdims=True))


def _size(term: Term) -> int:
    return sum(isinstance(part, Call | Quoted) for part in outer_subterms(term))
