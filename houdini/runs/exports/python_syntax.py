"""Python expressions as text, with few parentheses and short lines."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from textwrap import indent

import numpy as np

INDENT = "    "
_WIDTH = 80


class Binds(IntEnum):
    """Python's precedence, from the loosest to the tightest."""

    COMPARISON = auto()
    OR = auto()
    AND = auto()
    SUM = auto()
    PRODUCT = auto()
    UNARY = auto()
    POWER = auto()
    ATOM = auto()


@dataclass(frozen=True)
class Code:
    """An expression. One of several lines is valid only inside brackets, unless it is an atom."""

    text: str
    binds: Binds = Binds.ATOM
    value: np.float64 | np.bool_ | None = None
    """What it equals, if it is a constant."""
    subtrahend: Code | None = None
    """Its negative, if a sum reads better subtracting that."""
    divisor: Code | None = None
    """Its reciprocal, if a product reads better dividing by that."""
    condition: Code | None = None
    """The condition that it turns into 0 or 1. A product can take that as it is."""

    def operand(self, least: Binds) -> str:
        """Its text, in parentheses if it binds less tightly than `least` or spans lines."""
        if "\n" in self.text and self.binds != Binds.ATOM:
            return f"(\n{indent(self.text, INDENT)}\n)"
        return self.text if self.binds >= least else f"({self.text})"


def constant(value: float | np.float64 | np.bool_) -> Code:
    """Numbers are floats, since NumPy's integers overflow and have no negative powers."""
    if isinstance(value, np.bool_):
        return Code(f"np.{bool(value)}_", value=value)
    if value < 0:
        size = constant(-value)
        return Code(f"-{size.text}", Binds.UNARY, np.float64(value), subtrahend=size)
    text = repr(abs(float(value)))
    return Code(text if math.isfinite(value) else f"np.{text}", value=np.float64(value))


def string(text: str) -> str:
    """A literal on one line, whatever the text holds."""
    literal = repr(text)
    return literal if '"' in literal else f'"{literal[1:-1]}"'


def bracketed(opening: str, items: Iterable[str], closing: str) -> str:
    items = list(items)
    if _fits(line := opening + ", ".join(items) + closing):
        return line
    return "\n".join([opening, *(indent(f"{item},", INDENT) for item in items), closing])


def list_of(items: Iterable[str]) -> str:
    return bracketed("[", items, "]")


def call(function: str, *arguments: Code | str) -> Code:
    texts = (a.text if isinstance(a, Code) else a for a in arguments)
    return Code(bracketed(f"{function}(", texts, ")"))


def chain(parts: Sequence[str], binds: Binds) -> Code:
    """From a first operand, and the others with their operators in front."""
    return Code(line if _fits(line := " ".join(parts)) else "\n".join(parts), binds)


def _fits(line: str) -> bool:
    return len(line) <= _WIDTH and "\n" not in line
