"""What a formula means, for every target: arrays, tensors, Python code and SymPy."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

from houdini.language import types
from houdini.language.arithmetic import TESTS, is_call
from houdini.language.lists.terms import (
    ACC,
    CELL,
    ENDS,
    FOLLOWS,
    PREVIOUS,
    Reduction,
    is_summary,
    mentions,
    outer_subterms,
    path_of,
    reduction_of,
)
from houdini.language.registry import Registry
from houdini.language.scope import Scalar, item_name
from houdini.language.terms import Call, Levels, Number, Quoted, Term

T = TypeVar("T")


class Described(Protocol):
    """What is known of a variable, or of an input's items, or of one of their fields."""

    @property
    def kind(self) -> str: ...
    @property
    def levels(self) -> tuple[str, ...]: ...
    @property
    def fill(self) -> float: ...


class As(Enum):
    NUMBER = auto()
    FLAG = auto()


Reading: TypeAlias = As | tuple[str, ...]
"""How a variable is read: as a number, as yes or no, or as a test for some levels."""


class Interpreter(ABC, Generic[T]):
    """Turns a formula into a value of type `T`. A subclass is one target.

    Within a summary, values are those of items. Elsewhere they are those of rows.
    """

    def __init__(self, variables: Mapping[str, Described], registry: Registry) -> None:
        self.variables, self.registry = variables, registry
        self.given: dict[Term, T] = {}
        """Parts whose values the caller supplies."""
        self._host: str | None = None
        self._known: list[T] = []
        self._is_typical = False

    @abstractmethod
    def literal(self, value: float) -> T: ...

    @abstractmethod
    def truth(self, value: bool) -> T: ...

    @abstractmethod
    def indicator(self, condition: T) -> T:
        """1 where the condition holds, and 0 elsewhere."""

    @abstractmethod
    def apply(self, name: str, *arguments: T) -> T:
        """An operator that needs only its arguments' values."""

    @abstractmethod
    def number(self, name: str) -> T:
        """The value of a Real, or of a variable whose levels are numbers."""

    @abstractmethod
    def is_among(self, name: str, levels: Sequence[str]) -> T:
        """The condition that it has one of these levels, which for a Real are numerals."""

    @abstractmethod
    def is_missing(self, name: str) -> T: ...

    @abstractmethod
    def lists(self, name: str) -> Any:
        """An input's lists, with the methods of `houdini.common.ragged.Lists`."""

    def value(self, term: Term) -> T:
        """The term as a number."""
        if isinstance(term, Number):
            return self.literal(term.value)
        if is_call(term, *TESTS):
            return self.indicator(self.test(term))
        return self._read(term, As.NUMBER)

    def test(self, term: Term) -> T:
        """The term as a condition."""
        if is_call(term, "in") and term not in self.given:
            levels = term.args[1]
            assert isinstance(levels, Levels)
            return self._read(term.args[0], levels.names)
        if is_call(term, "missing") and term not in self.given:
            # An item has been filled in, or skipped, by the time that a condition sees it.
            (subject,) = term.args
            if is_call(subject, CELL, PREVIOUS) or not isinstance(subject, Call | Quoted):
                return self.truth(False)
            return self._for_items(lambda: self.is_missing(subject.name))
        if isinstance(term, Call) and term.name == FOLLOWS:
            return self._on_host("follows", self.where(term.args))
        return self._read(term, As.FLAG)

    @contextmanager
    def over(self, lists: Sequence[str], terms: Sequence[Term]) -> Iterator[None]:
        """Work on the items that all these lists have, and that have each field of these terms."""
        outer = self._host, self._known
        self._host, self._known = lists[0], []
        self._known += [self._on_host("reaches", self.lists(name)) for name in lists[1:]]
        for path in dict.fromkeys(path for path in _paths_in(terms) if len(path) > 1):
            if item_name(*path) in self.variables:
                is_known = self.apply("not", self.is_missing(item_name(*path)))
                self._known.append(self._aligned(path[0], is_known))
        try:
            yield
        finally:
            self._host, self._known = outer

    def where(self, tests: Sequence[Term]) -> T | None:
        """Which items count. None stands for all."""
        conditions = [*self._known, *map(self.test, tests)]
        if len(conditions) > 1:
            return self.apply("and", *conditions)
        return conditions[0] if conditions else None

    def summary(self, term: Call, reading: Reading = As.NUMBER) -> T:
        reduction = reduction_of(term)
        name, values = reduction.name, reduction.values
        if name in ENDS and reading is not As.NUMBER:
            read: Callable[[Term], T] = lambda value: self._read(value, reading)  # noqa: E731
        else:
            read = self.value if name in ENDS else self._summand
        start = None if reduction.start is None else self.value(reduction.start)
        otherwise = self._otherwise(reduction, read, reading)
        with self.over(reduction.lists, [*values, *reduction.where]):
            where = self.where(reduction.where)
            if start is not None:
                return self._fold(values[0], start, where)
            operands = () if name == "count" else map(read, values)
            return self._on_host(name, *operands, where=where, **otherwise)

    def _read(self, term: Term, reading: Reading) -> T:
        if self.given and term in self.given:
            return self.given[term]
        assert isinstance(term, Call | Quoted)
        if isinstance(term, Quoted) or not term.args:
            return self._for_items(lambda: self._variable(term.name, reading))
        if term.name == CELL:
            path = path_of(term)
            if self._is_typical:
                return self._typical(item_name(*path), reading)
            return self._aligned(path[0], self._variable(item_name(*path), reading))
        if term.name == PREVIOUS:
            inner = term.args[0]
            now = self.value(inner) if reading is As.NUMBER else self._read(inner, reading)
            return self._on_host("previous", now, self.where(term.args[1:]))
        if is_summary(term) and not self._is_operation(term):
            return self._for_items(lambda: self.summary(term, reading))
        return self.operation(term)

    def _is_operation(self, term: Call) -> bool:
        return term.name in self.registry and self.registry[term.name].operation is not None

    def operation(self, term: Call) -> T:
        arguments = (self.test(p) if is_test else self.value(p) for p, is_test in self._typed(term))
        return self.apply(term.name, *arguments)

    def _typed(self, term: Call) -> Iterator[tuple[Term, bool]]:
        """Each argument, and whether it is a condition."""
        parameters = self.registry[term.name].parameters_for(len(term.args))
        return zip(term.args, (p == types.CONDITION for p in parameters), strict=True)

    def _variable(self, name: str, reading: Reading) -> T:
        variable = self.variables[name]
        if reading is As.NUMBER:
            if variable.kind == "Real" or Scalar("Category", variable.levels).numbers:
                return self.number(name)
            return self.indicator(self._variable(name, As.FLAG))
        levels = variable.levels[1:] if isinstance(reading, As) else reading
        known = [level for level in levels if variable.kind == "Real" or level in variable.levels]
        return self.is_among(name, known) if known else self.truth(False)

    def _summand(self, term: Term) -> T:
        """A total of Bools counts the second level, whatever it is called."""
        if is_call(term, CELL) and self.variables[item_name(*path_of(term))].kind == "Bool":
            return self.indicator(self.test(term))
        return self.value(term)

    def _typical(self, name: str, reading: Reading) -> T:
        variable = self.variables[name]
        if variable.kind == "Real" and not isinstance(reading, As):
            return self.truth(variable.fill in map(float, reading))
        if variable.kind == "Real":
            return self.literal(variable.fill)
        index = int(variable.fill)
        if reading is As.NUMBER:
            numbers = Scalar("Category", variable.levels).numbers
            return self.literal(numbers[index] if numbers else float(index > 0))
        if isinstance(reading, As):
            return self.truth(index > 0)
        return self.truth(any(level in reading for level in variable.levels[index : index + 1]))

    def _otherwise(
        self, reduction: Reduction, read: Callable[[Term], T], reading: Reading
    ) -> dict[str, T]:
        """What the summary gives where no item is left, if that is not 0."""
        (value, *_), name = reduction.values, reduction.name
        has_fields = any(len(path) > 1 for path in _paths_in([value]))
        if name not in (*ENDS, "max", "min") and not (name == "mean" and has_fields):
            return {}
        if any(isinstance(test, Call) and test.name == FOLLOWS for test in reduction.where):
            return {"otherwise": self.literal(0) if reading is As.NUMBER else self.truth(False)}
        outer, self._is_typical = self._is_typical, True
        try:
            return {"otherwise": read(value)}
        finally:
            self._is_typical = outer

    def _for_items(self, compute: Callable[[], T]) -> T:
        """A row's value, which within a summary each of its items gets."""
        outer = self._host, self._is_typical
        self._host, self._is_typical = None, False
        try:
            value = compute()
        finally:
            self._host, self._is_typical = outer
        return value if self._host is None else self._on_host("each", value)

    def _aligned(self, name: str, values: T) -> T:
        return values if name == self._host else self._on_host("beside", self.lists(name), values)

    def _on_host(self, method: str, *arguments: Any, **options: Any) -> T:
        assert self._host is not None
        result: T = getattr(self.lists(self._host), method)(*arguments, **options)
        return result

    def _fold(self, step: Term, start: T, where: T | None) -> T:
        parts = dict(self._without_acc(step, False))
        operands = [self.test(p) if is_test else self.value(p) for p, is_test in parts.items()]

        def next_value(acc: T, *values: T) -> T:
            outer, self.given = self.given, {ACC: acc, **dict(zip(parts, values, strict=True))}
            try:
                return self.value(step)
            finally:
                self.given = outer

        return self._on_host("fold", next_value, start, *operands, where=where)

    def _without_acc(self, term: Term, is_test: bool) -> Iterator[tuple[Term, bool]]:
        """The largest parts of a step that need no `acc`, and so are computed for all items."""
        if not mentions(term, ACC):
            if not isinstance(term, Number):
                yield term, is_test or is_call(term, *TESTS)
        elif isinstance(term, Call) and term.args:
            for part in self._typed(term):
                yield from self._without_acc(*part)


def _paths_in(terms: Sequence[Term]) -> Iterator[tuple[str, ...]]:
    return (path_of(p) for term in terms for p in outer_subterms(term) if is_call(p, CELL))
