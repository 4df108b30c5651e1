"""A formula's values and derivatives on some rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import mul
from typing import Any, TypeAlias

import numpy as np

from houdini.common.columns import Floats
from houdini.formulas.algebra import FILLED, is_known
from houdini.language import types
from houdini.language.arithmetic import POWER, PRODUCT, SUM, TESTS, is_call
from houdini.language.lists.terms import is_summary
from houdini.language.operators import is_condition
from houdini.language.registry import Operation, Registry
from houdini.language.terms import Call, Number, Term, replace_at
from houdini.language.types import Type

Path: TypeAlias = tuple[int, ...]
Values: TypeAlias = Any
"""An array `[rows]`, or one number for all rows."""

_IDENTITY = Operation(lambda _, x: x, lambda _, x, y: 1.0)
_INDICATOR = Operation(lambda _, test: test * 1.0)
_STEP = 1e-6


@dataclass(frozen=True)
class Atoms:
    """The values of formulas' leaves on some rows."""

    rows: int
    registry: Registry
    compute: Callable[[Term, Type], Floats]
    """Evaluates what is not arithmetic: a variable, a set of levels, a module or a list's sum."""
    compared: Callable[[Term, Path], Floats] = lambda summary, path: np.zeros(0)
    """The sorted values that a threshold within a summary is compared with."""
    cache: dict[tuple[Term, Type], Values] = field(default_factory=dict)

    def atom(self, term: Term, type_: Type = types.NUMBER) -> Values:
        if (values := self.cache.get((term, type_))) is None:
            values = self.cache[term, type_] = self.compute(term, type_)
        return values

    def values(self, term: Term) -> Floats:
        return Tape(term, self).output


@dataclass(slots=True)
class Step:
    """One subterm on a tape. `arguments` are the indices of earlier steps."""

    term: Term
    path: Path
    type: Type
    operation: Operation | None = None
    arguments: tuple[int, ...] = ()
    is_fitted: bool = False
    """Whether its value changes smoothly with a free constant."""
    inner: tuple[Path, ...] = ()
    """For a summary, where the constants that are its arguments lie within it."""

    @property
    def name(self) -> str | None:
        """The operator that it applies, if any."""
        is_operator = self.operation and self.operation is not _INDICATOR
        return self.term.name if is_operator and isinstance(self.term, Call) else None


class Tape:
    """A formula as a list of steps, arguments first, for reverse-mode differentiation.

    `free` indexes the constants that have a derivative, which those in conditions do not.
    """

    def __init__(self, term: Term, table: Atoms) -> None:
        self.table = table
        self.steps: list[Step] = []
        self.values: list[Values] = []
        self.free: list[int] = []
        self._record(term, (), types.NUMBER, True)
        self._holes = [step.path for step in self.steps if step.name == FILLED]
        self._known = [step.path for step in self.steps if is_known(step.term)]
        self._refitted = [i for i, s in enumerate(self.steps) if s.is_fitted and s.operation]

    @property
    def output(self) -> Floats:
        output: Floats = self.values[-1]
        return output if np.ndim(output) else np.full(self.table.rows, output)

    @property
    def constants(self) -> Floats:
        return np.array([self.values[index] for index in self.free])

    @constants.setter
    def constants(self, constants: Floats) -> None:
        for index, constant in zip(self.free, constants, strict=True):
            self.values[index] = constant
        for index in self._refitted:
            self.values[index] = self._computed(self.steps[index], self.values)

    def term(self, index: int = -1) -> Term:
        """A step's term, with the present constants."""
        step = self.steps[index]
        if not step.is_fitted:
            return step.term
        if step.inner:
            return _with_constants(step, [self.values[argument] for argument in step.arguments])
        if isinstance(step.term, Call):
            return replace(step.term, args=tuple(map(self.term, step.arguments)))
        return Number(float(self.values[index]), is_free=True)

    def output_with(self, index: int, value: Values) -> Values:
        """The output if one step had another value."""
        values, changed = list(self.values), index
        values[index] = value
        for later in range(index + 1, len(values)):
            if changed in self.steps[later].arguments:
                values[later], changed = self._computed(self.steps[later], values), later
        return values[-1]

    def sensitivities(self, everywhere: bool = False) -> dict[int, Values]:
        """The output's derivative by each fitted step's value, or by that of every number."""
        found: dict[int, Values] = {len(self.steps) - 1: 1.0}
        for index in reversed(range(len(self.steps))):
            step = self.steps[index]
            if index not in found or step.operation is _INDICATOR:
                continue
            for position, argument in enumerate(step.arguments):
                below = self.steps[argument]
                if below.is_fitted or (everywhere and below.type is types.NUMBER):
                    slope = self._slope(index, position)
                    found[argument] = found[index] if slope is None else found[index] * slope
        return found

    def jacobian(self) -> Floats:
        """`[free, rows]`. A branch that a row does not take may be undefined, and counts as 0."""
        found, jacobian = self.sensitivities(), np.empty((len(self.free), self.table.rows))
        for row, index in zip(jacobian, self.free, strict=True):
            row[:] = found[index]
        return finite(jacobian)

    def linear_constants(self, index: int = -1) -> list[int]:
        """The steps of some free constants in which the output is jointly linear."""
        step = self.steps[index]
        if not step.is_fitted or step.operation is None:
            return [index % len(self.steps)] if step.is_fitted else []
        if step.name not in (SUM, PRODUCT, FILLED, "if"):
            return []
        parts = [self.linear_constants(argument) for argument in step.arguments]
        if step.name == PRODUCT:
            return max(parts, key=len)
        return [constant for part in parts for constant in part]

    def is_in_hole(self, step: Step) -> bool:
        """Whether the step is part of what fills a hole, and not of a library's term there."""
        above = step.path[:-1]
        if not step.path or any(above[: len(path)] == path for path in self._known):
            return False
        return any(above[: len(hole)] == hole for hole in self._holes)

    def has_pole(self) -> bool:
        """Whether a divisor changes its sign among the rows, and so is zero between them."""
        powers = (step.arguments for step in self.steps if step.name == POWER)
        divisors = (self.values[base] for base, by in powers if np.min(self.values[by]) < 0)
        return any(np.min(divisor) < 0 < np.max(divisor) for divisor in divisors)

    def _record(self, term: Term, path: Path, type_: Type, is_smooth: bool) -> int:
        step = Step(term, path, type_)
        if isinstance(term, Number):
            step.is_fitted, value = term.is_free and is_smooth, np.float64(term.value)
            if step.is_fitted:
                self.free.append(len(self.steps))
        elif type_ is types.NUMBER and is_condition(term):
            step.operation = _INDICATOR
            step.arguments = (self._record(term, path, types.CONDITION, False),)
            value = self._computed(step, self.values)
        elif isinstance(term, Call) and term.args and (operation := self._operation(term)):
            is_logic = term.name in ("and", "or", "not")
            step.operation = operation
            for position, argument in enumerate(term.args):
                is_test = is_logic or (term.name, position) == ("if", 0)
                kind, inner = types.CONDITION if is_test else types.NUMBER, (*path, position)
                step.arguments += (self._record(argument, inner, kind, is_smooth and not is_test),)
            step.is_fitted = any(self.steps[index].is_fitted for index in step.arguments)
            value = self._computed(step, self.values)
        elif is_smooth and is_summary(term) and (own := dict(free_constants(term, False))):
            step.inner, step.is_fitted = tuple(own), True
            step.arguments = tuple(self._record(c, path + p, type_, True) for p, c in own.items())
            step.operation = Operation(
                lambda _, *values: self.table.compute(_with_constants(step, values), type_)
            )
            value = self.table.atom(term, type_)
        else:
            value = self.table.atom(term, type_)
        self.steps.append(step)
        self.values.append(value)
        return len(self.steps) - 1

    def _operation(self, term: Call) -> Operation | None:
        return _IDENTITY if term.name == FILLED else self.table.registry[term.name].operation

    @staticmethod
    def _computed(step: Step, values: list[Values]) -> Values:
        assert step.operation
        return step.operation.value(np, *[values[index] for index in step.arguments])

    def _slope(self, index: int, position: int) -> Values | None:
        """A step's derivative by one argument. None stands for 1."""
        step, result = self.steps[index], self.values[index]
        assert step.operation
        name, given = step.name, [self.values[argument] for argument in step.arguments]
        if name in (SUM, FILLED):
            return None
        if name == PRODUCT:
            return reduce(mul, given[:position] + given[position + 1 :])
        if name == POWER:
            return result * (np.log(given[0]) if position else given[1] / given[0])
        if name == "if":
            return given[0] if position == 1 else ~given[0]
        if step.operation.slope:
            return step.operation.slope(np, given[0], result)
        nudge = _STEP * (np.abs(given[position]).mean() or 1)  # a user's function states no slope
        given[position] = given[position] + nudge
        return (step.operation.value(np, *given) - result) / nudge


def free_constants(term: Term, in_tests: bool, path: Path = ()) -> Iterator[tuple[Path, Number]]:
    """Its free thresholds, or else the free constants outside its conditions."""
    if isinstance(term, Number) and term.is_free and not in_tests:
        yield path, term
    elif is_call(term, *TESTS):
        bound = term.args[-1]
        if in_tests and isinstance(bound, Number) and bound.is_free:
            yield (*path, len(term.args) - 1), bound
        for index, part in enumerate(term.args if in_tests else ()):
            yield from free_constants(part, in_tests, (*path, index))
    elif isinstance(term, Call):
        for index, part in enumerate(term.args):
            yield from free_constants(part, in_tests, (*path, index))


def _with_constants(step: Step, values: Sequence[float]) -> Term:
    term = step.term
    for path, value in zip(step.inner, values, strict=True):
        term = replace_at(term, path, Number(float(value), is_free=True))
    return term


def finite(values: Floats) -> Floats:
    """The values, with 0 for those that are not finite."""
    return values if np.isfinite(values.sum()) else np.where(np.isfinite(values), values, 0.0)
