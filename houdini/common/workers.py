"""Calling one function on many items, in this process or on a run's workers."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Value = TypeVar("Value")


class Workers:
    """This one does the work itself. The executors of `synthesis.scheduling` share it out."""

    def each(self, function: Callable[[Item], Value], items: Sequence[Item]) -> Iterator[Value]:
        """The function's values, in the items' order. It must change nothing but its own state."""
        return map(function, items)


THIS_PROCESS = Workers()
