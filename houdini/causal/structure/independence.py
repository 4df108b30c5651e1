"""What PC asks of a test of conditional independence."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from houdini.causal.structure.records import Strength
from houdini.common.columns import Column, Floats, Indices

UNKNOWN = Strength(strength=0, low=-1, high=1)


class IndependenceTest(ABC):
    """Each test uses the rows that have all of its variables."""

    measure: ClassVar[str]
    assumption: ClassVar[str]
    at_once: ClassVar[int] = 1
    """How many sets it is worth asking about together."""

    def __init__(self, variables: Sequence[Column]) -> None:
        self.variables = variables

    @abstractmethod
    def p_values(self, x: int, y: int, sets: Indices) -> Floats:
        """One for each row of `sets`: NaN where the rows cannot tell."""

    @abstractmethod
    def strength(self, x: int, y: int, given: Sequence[int]) -> Strength: ...
