"""A formula as a NumPy expression.

SymPy's NumPy printer does not serve here: it reorders and simplifies, which changes where a formula
is undefined, and it has no levels or lists.
"""

import keyword
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from houdini.language.arithmetic import POWER
from houdini.language.operators import OPERATIONS
from houdini.runs.exports.formula import StoredFormula
from houdini.runs.exports.python_syntax import (
    Binds,
    Code,
    bracketed,
    call,
    chain,
    constant,
    list_of,
    string,
)
from houdini.runs.exports.translator import Translator

_LONGEST_CHAIN = 200  # Python's compiler recurses once for each `+`


def _sum(first: Code, *rest: Code) -> Code:
    if len(rest) > _LONGEST_CHAIN:
        return call("sum", list_of(term.text for term in (first, *rest)))
    signed = (
        f"{'-' if term.subtrahend else '+'} {(term.subtrahend or term).operand(Binds.PRODUCT)}"
        for term in rest
    )
    return chain([first.operand(Binds.PRODUCT), *signed], Binds.SUM)


def _product(first: Code, *rest: Code) -> Code:
    if not rest:
        return first
    factors = [
        f"/ {factor.divisor.operand(Binds.UNARY)}"
        if factor.divisor
        else f"* {(factor.condition or factor).operand(Binds.UNARY)}"
        for factor in rest
    ]
    product = chain([first.operand(Binds.PRODUCT), *factors], Binds.PRODUCT)
    if first.value == -1 and not (rest[0].divisor or rest[0].condition):
        size = _product(*rest)
        negative = chain([f"-{rest[0].operand(Binds.POWER)}", *factors[1:]], Binds.PRODUCT)
        return replace(negative, subtrahend=size)
    return replace(product, subtrahend=first.subtrahend and _product(first.subtrahend, *rest))


def _power(base: Code, exponent: Code) -> Code:
    if exponent.value == 1:
        return base
    if exponent.value is not None and exponent.subtrahend:
        divisor = _power(base, exponent.subtrahend)
        return Code(f"1.0 / {divisor.operand(Binds.UNARY)}", Binds.PRODUCT, divisor=divisor)
    times = exponent.operand(Binds.ATOM).removesuffix(".0")
    return Code(f"{base.operand(Binds.ATOM)} ** {times}", Binds.POWER)


def _infix(symbol: str, first: Code, *rest: Code) -> Code:
    binds = {"&": Binds.AND, "|": Binds.OR}.get(symbol, Binds.COMPARISON)
    least = Binds.SUM if binds is Binds.COMPARISON else Binds.UNARY
    return chain([first.operand(least), *(f"{symbol} {x.operand(least)}" for x in rest)], binds)


_ARITHMETIC: Mapping[str, Callable[..., Code]] = {"+": _sum, "*": _product, "**": _power}


def _written(numpy: str, *arguments: Code) -> Code:
    """The code for an operation's NumPy form."""
    if numpy in _ARITHMETIC:
        return _ARITHMETIC[numpy](*arguments)
    if "({}" in numpy:
        function, _, fixed = numpy.removesuffix(")").partition("({}")
        return call(function, *arguments, *fixed.split(", ")[1:])
    if len(arguments) == 1:
        return Code(f"{numpy}{arguments[0].operand(Binds.ATOM)}", Binds.UNARY)
    return _infix(numpy, *arguments)


class _ListsCode:
    """Stands for a local of the class `Lists`. Calling a method gives the code of that call."""

    def __init__(self, name: str, identifier: Callable[[str], str]) -> None:
        self.name, self.identifier = name, identifier

    def __getattr__(self, method: str) -> Callable[..., Code]:
        return partial(self._call, method)

    def fold(
        self, step: Callable[..., Code], start: Code, *values: Code, where: Code | None
    ) -> Code:
        names = [self.identifier("acc"), *(self.identifier("item") for _ in values)]
        body = step(*map(Code, names)).operand(Binds.COMPARISON)
        return self._call("fold", f"lambda {', '.join(names)}: {body}", start, *values, where=where)

    def _call(self, method: str, *arguments: Any, **options: Code | None) -> Code:
        given = [a.name if isinstance(a, _ListsCode) else a for a in arguments if a is not None]
        given += [
            f"{key}={code.operand(Binds.COMPARISON)}" for key, code in options.items() if code
        ]
        return call(f"{self.name}.{method}", *given)


class NumpyTranslator(Translator[Code]):
    """Its code calls `standalone.py`, and reads local variables that the caller must assign."""

    def __init__(self, formula: StoredFormula, reserved: Iterable[str]) -> None:
        super().__init__(formula)
        self._taken = {*reserved, *keyword.kwlist, "sum"}
        self.values: dict[str, str] = {}
        """For each variable that the code reads, the local with its values, or its lists' items."""
        self.columns_of_lists: dict[str, str] = {}
        self.missing: dict[str, str] = {}

    def identifier(self, name: str) -> str:
        """A new local's name, as like `name` as Python allows."""
        # Python compares identifiers in this normal form.
        word = re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", name)).strip("_")[:40]
        stem = next(s for s in (word, f"x_{word}", "x") if s.isidentifier())
        found, count = unicodedata.normalize("NFKC", stem), 0
        while found in self._taken:
            found = unicodedata.normalize("NFKC", f"{stem}_{(count := count + 1)}")
        self._taken.add(found)
        return found

    def _local(self, known: dict[str, str], name: str, suffix: str = "") -> str:
        if name not in known:
            known[name] = self.identifier(name + suffix)
        return known[name]

    def apply(self, name: str, *arguments: Code) -> Code:
        operation = OPERATIONS[name]
        assert operation.numpy
        if any(argument.value is None for argument in arguments):
            return _written(operation.numpy, *arguments)
        # Python's own arithmetic would raise on 1 / 0, and give a complex (-1) ** 0.5.
        with np.errstate(all="ignore"):
            folded = constant(operation.value(np, *(a.value for a in arguments))[()])
        is_division = name == POWER and arguments[1].value == -1 and arguments[0].value != 0
        return replace(folded, divisor=arguments[0]) if is_division else folded

    def literal(self, value: float) -> Code:
        return constant(value)

    def truth(self, value: bool) -> Code:
        return constant(np.bool_(value))

    def number(self, name: str) -> Code:
        is_real = self.variables[name].kind == "Real"
        return Code(self._local(self.values, name) + ("" if is_real else ".astype(float)"))

    def indicator(self, condition: Code) -> Code:
        if condition.value is not None:
            return constant(float(condition.value))
        return Code(f"1.0 * {condition.operand(Binds.UNARY)}", Binds.PRODUCT, condition=condition)

    def is_among(self, name: str, levels: Sequence[str]) -> Code:
        subject, is_real = self._local(self.values, name), self.variables[name].kind == "Real"
        options = [repr(float(level)) if is_real else string(level) for level in levels]
        if len(options) == 1:
            return Code(f"{subject} == {options[0]}", Binds.COMPARISON)
        return call("np.isin", subject, list_of(options))

    def is_missing(self, name: str) -> Code:
        return Code(self._local(self.missing, name, "_missing"))

    def lists(self, name: str) -> "_ListsCode":
        return _ListsCode(self._local(self.columns_of_lists, name, "_lists"), self.identifier)

    def scores(self, log_odds: Mapping[str, Code]) -> Code:
        entries = (f"{string(c)}: {code.operand(Binds.SUM)}" for c, code in log_odds.items())
        return call("softmax", bracketed("{", entries, "}"))

    def ordinal(self, score: Code, thresholds: Sequence[Code]) -> Code:
        return call("proportional_odds", score, list_of(code.text for code in thresholds))
