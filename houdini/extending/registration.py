"""Adding a user's objective or strategy to the choices that a task has."""

from __future__ import annotations

import inspect
import re
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from houdini.common.choices import OBJECTIVES, ROBUST_PENALTIES, STRATEGIES, Implementation, accepts
from houdini.errors import HoudiniError, listing
from houdini.language.registry import Node
from houdini.synthesis.search.proposals import SearchStats
from houdini.synthesis.search.space import SearchSpace
from houdini.synthesis.search.strategies import ScoredProgram, Strategy

if TYPE_CHECKING:
    from houdini.synthesis.training.objectives import Objective


def register_objective(name: str, cls: type[Objective]) -> None:
    """Let tasks choose a subclass of `Objective`, as `objective = "name"` under `[training]`."""
    from houdini.synthesis.training.objectives import Objective

    _check(f"register_objective({name!r})", name, OBJECTIVES, cls, Objective)
    OBJECTIVES[name] = cls


def register_strategy(name: str, cls: type[Strategy]) -> None:
    """Let tasks choose a subclass of `Strategy`, as `strategy = "name"` under `[search]`."""
    _check(f"register_strategy({name!r})", name, STRATEGIES, cls, Strategy)
    STRATEGIES[name] = partial(_CheckedStrategy, cls)


def _check(
    location: str, name: str, table: dict[str, Implementation], cls: object, base: type
) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name)):
        raise HoudiniError(f"{location}: that is no name. Use letters, digits, _ and -.")
    # Users could take the robust objectives' names before those were built in.
    if isinstance(table.get(name), str) and name not in ROBUST_PENALTIES:
        raise HoudiniError(f"{location}: the name is that of a built-in one. Choose another.")
    if not (isinstance(cls, type) and issubclass(cls, base)):
        raise HoudiniError(
            f"{location}: {cls!r} is no subclass of houdini.{base.__name__}. Give such a class, "
            "and not an instance of it."
        )
    if lacking := sorted(getattr(cls, "__abstractmethods__", ())):
        raise HoudiniError(f"{location}: {cls.__name__} lacks {listing(lacking)}. Define it.")
    if not accepts(cls, len(parameters := inspect.signature(base).parameters)):
        raise HoudiniError(
            f"{location}: it is called as {cls.__name__}({listing(parameters)}), which its "
            "__init__ refuses. Take those arguments, and pass them to super().__init__."
        )


class _CheckedStrategy(Strategy):
    """A user's strategy, held to the contract that the scheduler relies on."""

    def __init__(self, cls: type[Strategy], space: SearchSpace, seed: int) -> None:
        super().__init__(space, seed)
        self._strategy, self._proposed = cls(space, seed), 0

    def ask(self) -> list[Node]:
        if self._proposed >= self.space.settings.programs:
            return []
        programs = self._strategy.ask()
        if not (isinstance(programs, list) and all(isinstance(p, Node) for p in programs)):
            raise self._error(
                f"returned {programs!r:.80}. Return a list of what self.programs() or "
                "self.check(text) gives."
            )
        if not (programs or self._proposed):
            raise self._error("returned no program at first. Return at least one.")
        self._proposed += len(programs)
        return programs

    def tell(self, scored: Sequence[ScoredProgram]) -> None:
        self._strategy.tell(scored)

    def stats(self) -> SearchStats:
        return self._strategy.stats()

    def _error(self, message: str) -> HoudiniError:
        return self.space.error(f"strategy: {type(self._strategy).__name__}.ask {message}")
