"""What is asked of the formula search, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass

from houdini.common.files import Record
from houdini.language.terms import (
    Term,
)
from houdini.runs.result import Abbreviation

FEW_ROWS = 50
"""With fewer, every short form is tried, and a number gets no network."""
BUDGET_A_FORMULA = 3
"""How many of the task's programs each proposed formula takes up."""


class ProposedFormula(Record):
    """A program with fitted constants, and the nats that describe it and the training outcomes."""

    program: str
    description_length: float
    handicap: float = 0.0
    """How far that exceeds the shortest description with the preferred inputs."""
    is_shrunk: bool = False
    abbreviation: Abbreviation | None = None


@dataclass(frozen=True)
class FormulaQuery:
    """What to search."""

    sets: Sequence[frozenset[str]]
    """The sets of variables to use. Only the first gets a whole search."""
    by_importance: Sequence[str] = ()
    earlier: Sequence[Term] = ()
    """Programs to start from, which the same rows or a part of them gave."""
    effort: float = 1.0
    """The share of the task's budget of steps."""
    most: int | None = None
    """How many formulas to give, if not the budget's share."""
    is_rounded: bool = True
    straight: frozenset[str] = frozenset()
    """The variables that may enter only as lines."""
