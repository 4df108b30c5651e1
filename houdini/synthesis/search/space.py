"""What a search may build with."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from houdini.language.primitives import PRIMITIVES
from houdini.language.registry import Node, Registry
from houdini.language.scope import Scope
from houdini.language.terms import MODULE, Term
from houdini.synthesis.search.enumeration import ANYTHING, REPEAT_COUNTS, Space
from houdini.synthesis.search.prefixes import Prefix
from houdini.tasks.spec.task import Task


@dataclass(frozen=True)
class SearchSpace:
    task: Task
    scope: Scope
    input_sets: Sequence[frozenset[str]] = ()
    registry: Registry = field(default_factory=lambda: PRIMITIVES)
    prefixes: Sequence[Prefix] = ()
    """Those that a library gives."""
    counts: Sequence[int] = REPEAT_COUNTS
    rows: int = 0
    """How many it trains on, if that is known."""
    library_patterns: Collection[frozenset[str]] = ()
    fault: Callable[[Node], str | None] = lambda program: None
    """Why a well-typed program misuses a module, if it does."""

    @cached_property
    def sketch(self) -> Term:
        return self.task.sketch(self.scope, self.registry)

    @cached_property
    def allowed(self) -> set[str]:
        listed = self.task.spec.search.primitives
        if listed is None:
            return {
                n for n, p in self.registry.items() if p.searched and self.rows >= p.fewest_rows
            }
        return {*listed, *(name for name in self.registry if name.startswith(MODULE))}

    def space(self, scope: Scope, sketch: Term = ANYTHING) -> Space:
        size = self.task.spec.search.max_size
        return Space(scope, size, sketch, self.input_sets, self.allowed, counts=self.counts)
