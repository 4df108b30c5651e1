"""What an executor needs to know of the work that it shares out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn, Protocol, Self

from houdini.common.progress import Progress
from houdini.errors import HoudiniError


class Piece(Protocol):
    """One job."""

    @property
    def key(self) -> str: ...
    @property
    def cost(self) -> float: ...
    @property
    def steps(self) -> int: ...

    def failed(self, reason: str) -> Any:
        """Its result if no worker could do it."""


class Work(Protocol):
    """What some jobs share. Each worker gets it once."""

    def on(self, device: str) -> Self: ...

    def run(self, job: Any, progress: Progress) -> Any: ...


@dataclass(frozen=True)
class Argument:
    """An item for `Calls`. Its caller reports the progress."""

    item: Any
    key: str
    cost: float = 0.0
    steps: int = 0

    def failed(self, reason: str) -> NoReturn:
        raise HoudiniError(f"A part of the run failed, as {reason}. Use fewer workers.")


@dataclass(frozen=True)
class Calls:
    """A function, for `Workers.each`."""

    function: Callable[[Any], Any]

    def on(self, device: str) -> Self:
        return self

    def run(self, job: Argument, progress: Progress) -> Any:
        return self.function(job.item)
