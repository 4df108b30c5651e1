"""A formula as a SymPy expression.

Names reach SymPy only through `Symbol`, never as text for it to parse. SymPy has no levels, so a
test of one is a symbol that is 0 or 1, as a dummy variable is in a regression.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import sympy

from houdini.errors import HoudiniError
from houdini.language.arithmetic import POWER, PRODUCT, SUM
from houdini.language.lists.interpreter import As, Reading
from houdini.language.lists.terms import FOLLOWS, PREVIOUS, reduction_of, summaries_in
from houdini.language.operators import OPERATIONS
from houdini.language.syntax.printer import show
from houdini.language.terms import Call, Levels, subterms
from houdini.runs.exports.formula import StoredFormula, Variable
from houdini.runs.exports.translator import Translator

Expression: TypeAlias = Any
"""A SymPy expression, or for classes a dict of them. SymPy has no type annotations."""

_LARGEST_INTEGER = 10**9


def _is_per_item(test: Expression) -> bool:
    return bool(test.has(sympy.Indexed) and not test.has(sympy.Sum))


def _step(test: Expression) -> Expression:
    """0 or 1, without a Piecewise, which SymPy wrongly lifts out of a Sum that is compared."""
    if isinstance(test, sympy.And):
        return sympy.Mul(*map(_step, test.args))
    if isinstance(test, sympy.Or):
        return 1 - sympy.Mul(*(1 - _step(part) for part in test.args))
    if isinstance(test, sympy.Not | sympy.Ne):
        return 1 - _step(~test)
    if isinstance(test, sympy.Eq):
        return sympy.KroneckerDelta(test.lhs, test.rhs)
    return sympy.Heaviside(test.gts - test.lts, int(test.rel_op in (">=", "<=")))


def _choice(test: Expression, then: Expression, otherwise: Expression, evaluate: bool) -> Any:
    if _is_per_item(test):
        return _step(test) * then + (1 - _step(test)) * otherwise
    rest = otherwise.args if isinstance(otherwise, sympy.Piecewise) else [(otherwise, True)]
    return sympy.Piecewise((then, test), *rest, evaluate=evaluate)


class SympyTranslator(Translator[Expression]):
    """Gives an expression or, for classes, a dict of log odds."""

    evaluate = True
    """Whether SymPy may collect terms and put them in its own order."""

    def __init__(self, formula: StoredFormula) -> None:
        super().__init__(formula)
        self._names: dict[tuple[str, ...], str] = {}
        self._taken = set(formula.model.scope.variables)

    def expression(self) -> Expression:
        try:
            return self.translated()
        except (TypeError, ValueError) as error:  # such as a comparison with log(-1)
            raise HoudiniError(
                f"SymPy cannot hold the formula ({error}). Export it as a .py file."
            ) from None

    def apply(self, name: str, *arguments: Expression) -> Expression:
        if name == "if":
            test, then, otherwise = arguments
            return _choice(test, then, otherwise, self.evaluate)
        form = OPERATIONS[name].sympy
        assert form
        function = getattr(sympy, form) if isinstance(form, str) else partial(form, sympy)
        return function(*arguments, evaluate=self.evaluate)

    def literal(self, value: float) -> Expression:
        is_integer = value == int(value) and abs(value) < _LARGEST_INTEGER
        return sympy.Integer(int(value)) if is_integer else sympy.Float(float(value))

    def truth(self, value: bool) -> Expression:
        return sympy.true if value else sympy.false

    def number(self, name: str) -> Expression:
        variable = self.formula.variable(name)
        if _is_its_number(variable):
            return self._per_item(variable, sympy.Symbol(variable.name))
        terms = (self.literal(float(x)) * self._dummy(variable, x) for x in variable.levels)
        return sympy.Add(*terms)

    def indicator(self, condition: Expression) -> Expression:
        if isinstance(condition, sympy.Eq) and self._is_dummy(condition.lhs):
            return condition.lhs
        return _choice(condition, sympy.S.One, sympy.S.Zero, evaluate=True)

    def is_among(self, name: str, levels: Sequence[str]) -> Expression:
        variable = self.formula.variable(name)
        if _is_its_number(variable):
            sides = [(self.number(name), self.literal(float(level))) for level in levels]
        else:
            sides = [(self._dummy(variable, level), 1) for level in levels]
        return sympy.Or(*(sympy.Eq(*pair) for pair in sides))

    def is_missing(self, name: str) -> Expression:
        return sympy.Eq(self._symbol("[missing({})]", name), 1)

    def lists(self, name: str) -> "Sums":
        return Sums(self, name)

    def summary(self, term: Call, reading: Reading = As.NUMBER) -> Expression:
        """A sum, mean or count of a plain list is written out. Any other summary is a symbol."""
        reduction = reduction_of(term)
        parts = (part for each in (*reduction.values, *reduction.where) for part in subterms(each))
        if (
            reduction.name in ("sum", "mean", "count")
            and len(reduction.lists) == 1
            and not self.formula.model.task.inputs[reduction.lists[0]].fields
            and not any(map(summaries_in, (*reduction.values, *reduction.where)))
            and not any(isinstance(p, Call) and p.name in (PREVIOUS, FOLLOWS) for p in parts)
        ):
            return super().summary(term, reading)
        return self.named(term, reading)

    def named(self, term: Call, reading: Reading) -> Expression:
        if reading is As.NUMBER:
            return self._symbol("{}", show(term))
        test = term if isinstance(reading, As) else Call("in", (term, Levels(reading)))
        return sympy.Eq(self._symbol("[{}]", show(test)), 1)

    def index(self) -> Expression:
        return self._symbol("i")

    def length(self, name: str) -> Expression:
        return self._symbol("count({})", name)

    def total(self, name: str, term: Expression) -> Expression:
        """The sum of a term over the items."""
        return sympy.Sum(term, (self.index(), 0, self.length(name) - 1))

    def scores(self, log_odds: Mapping[str, Expression]) -> Expression:
        return dict(log_odds)

    def ordinal(self, score: Expression, thresholds: Sequence[Expression]) -> Expression:
        pairs = zip(self.formula.classes[:-1], _in_order(thresholds), strict=True)
        return {f"> {name}": self.apply(SUM, score, -threshold) for name, threshold in pairs}

    def _symbol(self, pattern: str, *parts: str) -> Expression:
        """A symbol that is no variable. Primes keep it apart from any of the same name."""
        if (key := (pattern, *parts)) not in self._names:
            name = pattern.format(*parts)
            while name in self._taken:
                name += "'"
            self._taken.add(name)
            self._names[key] = name
        return sympy.Symbol(self._names[key])

    def _dummy(self, variable: Variable, level: str) -> Expression:
        return self._per_item(variable, self._symbol("[{} = {}]", variable.name, level))

    def _is_dummy(self, value: Expression) -> bool:
        symbol = value.base.label if isinstance(value, sympy.Indexed) else value
        return isinstance(symbol, sympy.Symbol) and symbol.name in self._names.values()

    def _per_item(self, variable: Variable, symbol: Expression) -> Expression:
        return sympy.IndexedBase(symbol)[self.index()] if variable.is_collection else symbol


@dataclass(frozen=True)
class Sums:
    """What SymPy can write of `houdini.common.ragged.Lists`."""

    target: SympyTranslator
    name: str

    def each(self, value: Expression) -> Expression:
        return value

    def count(self, where: Expression | None) -> Expression:
        return self.target.length(self.name) if where is None else self.sum(None, where)

    def sum(self, values: Expression | None, where: Expression | None) -> Expression:
        passes = None if where is None else self.target.indicator(where)
        factors = [factor for factor in (values, passes) if factor is not None]
        return self.target.total(self.name, self.target.apply(PRODUCT, *factors))

    def mean(self, values: Expression, where: Expression | None) -> Expression:
        divisor, apply = sympy.Max(1, self.count(where), evaluate=False), self.target.apply
        return apply(PRODUCT, self.sum(values, where), apply(POWER, divisor, sympy.S.NegativeOne))


def _is_its_number(variable: Variable) -> bool:
    """Whether the number in its cell says all there is to know."""
    if variable.is_real:
        return True
    if variable.declared.cuts or not variable.has_numeric_levels:
        return False
    return len(set(map(float, variable.levels))) == len(variable.levels)


def _in_order(values: Sequence[Expression]) -> list[Expression]:
    """From the lowest up, by an insertion sort with Min and Max if they are not constants."""
    if all(value.is_number for value in values):
        return sorted(values)
    ordered: list[Expression] = []
    for value in values:
        for index, other in enumerate(ordered):
            ordered[index], value = sympy.Min(other, value), sympy.Max(other, value)
        ordered.append(value)
    return ordered
