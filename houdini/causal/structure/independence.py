"""The interface of PC's conditional independence tests."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from houdini.causal.structure.records import Strength
from houdini.common.columns import Column, Floats, Indices

UNKNOWN = Strength(strength=0, low=-1, high=1)


class IndependenceTest(ABC):
    """A conditional independence test. Each call uses the rows that have all of its variables."""

    measure: ClassVar[str]
    assumption: ClassVar[str]
    batch_size: ClassVar[int] = 1
    """How many conditioning sets to pass to `p_values` in one batch."""
    cost = 200
    """About how many microseconds one test takes on a slow machine."""

    def __init__(self, variables: Sequence[Column]) -> None:
        self.variables = variables

    @abstractmethod
    def p_values(self, x: int, y: int, sets: Indices) -> Floats:
        """A p-value for each conditioning set (a row of `sets`), or NaN if it cannot be tested."""

    @abstractmethod
    def strength(self, x: int, y: int, given: Sequence[int]) -> Strength: ...
