"""The walk over a formula's typed tree that every target language shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from houdini.errors import HoudiniError
from houdini.language import types
from houdini.language.arithmetic import SCORES
from houdini.language.operators import OPERATIONS
from houdini.language.registry import Node, Role
from houdini.language.syntax.printer import show
from houdini.language.terms import Levels, Number
from houdini.runs.exports.formula import StoredFormula, Variable

T = TypeVar("T")


class Translator(ABC, Generic[T]):
    """Translates a formula into values of type `T`. A subclass is one target language.

    It resolves conversions, levels and filters as `library/modules/formulas.py` does, so that a
    target needs only the abstract methods.
    """

    def __init__(self, formula: StoredFormula) -> None:
        self.formula = formula
        self._item: Variable | None = None

    @abstractmethod
    def literal(self, value: float) -> T: ...

    @abstractmethod
    def truth(self, value: bool) -> T: ...

    @abstractmethod
    def number(self, variable: Variable) -> T:
        """The value of a Real, or of a variable whose levels are numbers."""

    @abstractmethod
    def indicator(self, condition: T) -> T:
        """1 where the condition holds, and 0 elsewhere."""

    @abstractmethod
    def is_among(self, variable: Variable, levels: Sequence[str]) -> T:
        """The condition that it has one of these levels, which for a Real are numerals."""

    @abstractmethod
    def is_missing(self, variable: Variable) -> T: ...

    @abstractmethod
    def aggregate(self, name: str, items: Variable, values: T | None, where: T | None) -> T:
        """The `sum` or `mean` of the `values`, or the `count`, of the items that pass `where`."""

    @abstractmethod
    def scores(self, log_odds: Mapping[str, T]) -> T:
        """Classes, from the log odds of every one."""

    @abstractmethod
    def ordinal(self, score: T, thresholds: Sequence[T]) -> T:
        """Classes, under proportional odds. The thresholds may be in any order."""

    @abstractmethod
    def apply(self, name: str, *arguments: T) -> T:
        """The translation of one of `OPERATIONS`, from those of its arguments."""

    def translate(self, node: Node) -> T:
        if isinstance(node.term, Number):
            return self.literal(node.term.value)
        if node.primitive is None:
            return self.number(self._variable(node))
        if node.role is Role.CONVERSION:
            return self._conversion(node)
        if node.primitive.name in SPECIAL_OPERATORS:
            return SPECIAL_OPERATORS[node.primitive.name](self, node)  # type: ignore[no-any-return]
        if node.primitive.name not in OPERATIONS:
            raise HoudiniError(f"{show(node.term)} cannot be written out. Export a .pt2 file.")
        return self.apply(node.primitive.name, *map(self.translate, node.children))

    def _variable(self, node: Node) -> Variable:
        return self._item or self.formula.variable(min(node.reads))

    def _conversion(self, node: Node) -> T:
        (source,) = node.children
        if source.type == types.CONDITION:
            return self.indicator(self.translate(source))
        if source.type != types.LEVEL:
            return self.translate(source)  # the export itself turns a number into a prediction
        variable = self._variable(source)
        if node.type == types.CONDITION:
            return self._is_yes(variable)
        if variable.has_numeric_levels:
            return self.number(variable)
        return self.indicator(self._is_yes(variable))

    def _is_yes(self, variable: Variable) -> T:
        return self._has_level(variable, variable.levels[1:])

    def _has_level(self, variable: Variable, levels: Sequence[str]) -> T:
        known = [level for level in levels if variable.is_real or level in variable.levels]
        return self.is_among(variable, known) if known else self.truth(False)

    def _membership(self, node: Node) -> T:
        subject, levels = node.children
        return self._has_level(self._variable(subject), _names(levels))

    def _missing(self, node: Node) -> T:
        # An item has been filled in by the time that a condition sees it.
        return self.truth(False) if self._item else self.is_missing(self._variable(node))

    def _aggregate(self, node: Node) -> T:
        (collection,), items = node.children, self._variable(node)
        conditions: list[T] = []
        self._item = items
        while collection.role is Role.FILTER:
            test, collection = collection.children
            conditions.insert(0, self.translate(test.children[0]))
        self._item = None
        if len(conditions) > 1:
            conditions = [self.apply("and", *conditions)]
        values = None
        if node.name != "count":
            values = self.number(items) if items.is_real else self.indicator(self._is_yes(items))
        return self.aggregate(str(node.name), items, values, next(iter(conditions), None))

    def _scores(self, node: Node) -> T:
        pairs = zip(node.children[::2], node.children[1::2], strict=True)
        given = {_names(level)[0]: self.translate(score) for level, score in pairs}
        return self.scores({c: given.get(c, self.literal(0)) for c in self.formula.classes})

    def _ordinal(self, node: Node) -> T:
        score, *thresholds = map(self.translate, node.children)
        return self.ordinal(score, thresholds)


SPECIAL_OPERATORS: Mapping[str, Callable[[Translator[Any], Node], Any]] = {
    "in": Translator._membership,
    "missing": Translator._missing,
    "sum": Translator._aggregate,
    "mean": Translator._aggregate,
    "count": Translator._aggregate,
    SCORES: Translator._scores,
    "ordinal": Translator._ordinal,
}
"""The operators that need more than their arguments' values."""


def _names(node: Node) -> tuple[str, ...]:
    assert isinstance(node.term, Levels)
    return node.term.names
