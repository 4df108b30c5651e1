"""The search space: what programs may read and be built from."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from houdini.errors import HoudiniError
from houdini.formulas.abstraction.known import Known
from houdini.language.primitives import PRIMITIVES
from houdini.language.registry import Node, Registry
from houdini.language.scope import Scope
from houdini.language.terms import Call, Hole, Term
from houdini.language.unification import unify
from houdini.synthesis.search.enumeration import ANYTHING, REPEAT_COUNTS, Grammar
from houdini.synthesis.search.prefixes import Prefix
from houdini.tasks.spec.settings import SearchSettings


@dataclass(frozen=True)
class LibraryComponents:
    """What a library adds to a search space. By default, nothing."""

    primitives: Registry = field(default_factory=dict)
    """The modules that programs may call, frozen and tuned."""
    prefixes: Sequence[Prefix] = ()
    patterns: Collection[frozenset[str]] = ()
    """The sets of combinators in the programs that filled the library."""
    dataflow_error: Callable[[Node], str | None] = lambda program: None
    """Why a well-typed program feeds a module what it was not trained on, if it does."""
    known: Sequence[Known] = ()
    """The terms that formulas may take from it."""
    hashes: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def registry(self) -> Registry:
        """All primitives, with the modules."""
        return {**PRIMITIVES, **self.primitives}


@dataclass(frozen=True)
class SearchSpace:
    """The programs that a strategy may propose. It holds types and settings, and no data."""

    settings: SearchSettings
    source: Path
    """The task file, for error messages."""
    scope: Scope
    sketch: Term = ANYTHING
    input_sets: Sequence[frozenset[str]] = ()
    """The sets of variables that programs may select."""
    library: LibraryComponents = field(default_factory=LibraryComponents)
    repeat_counts: Sequence[int] = REPEAT_COUNTS
    training_rows: int = 0
    """Zero if the data have not been read."""
    has_formulas: bool = False
    """Whether the run also ranks formulas, which are found apart from enumeration."""
    longest: int = 0
    """The most items in any row's list or graph."""

    @property
    def registry(self) -> Registry:
        return self.library.registry

    @cached_property
    def allowed(self) -> set[str]:
        """The names of the primitives that may fill a hole."""
        if self.settings.primitives is not None:
            return {*self.settings.primitives, *self.library.primitives}
        return {
            name
            for name, primitive in self.registry.items()
            if primitive.searched and self.training_rows >= primitive.fewest_rows
        }

    def beside_formulas(self, count: int) -> "SearchSpace":
        """What is left for a strategy once so many formulas have their share of the budget.

        Beside lists, graphs and pixels, whose programs are many and varied, formulas are extra.
        """
        left = self.settings.programs if self.scope.structured else self.settings.programs - count
        settings = self.settings.model_copy(update={"programs": left})
        return replace(self, settings=settings, has_formulas=count > 0)

    def grammar(self, scope: Scope, sketch: Term = ANYTHING) -> Grammar:
        """The grammar that fills a sketch within this space's limits."""
        size, counts = self.settings.max_size, self.repeat_counts
        return Grammar(scope, size, sketch, self.input_sets, self.allowed, counts=counts)

    def admits(self, program: Node) -> bool:
        """Whether a program fills the sketch with allowed primitives and has a valid dataflow."""
        return self._fills(self.sketch, program) and self.library.dataflow_error(program) is None

    def error(self, message: str) -> HoudiniError:
        return HoudiniError(f"{self.source}: [search] {message}")

    def _fills(self, sketch: Term, node: Node) -> bool:
        node = node.written
        if isinstance(sketch, Hole):
            is_typed = sketch.type is None or unify(sketch.type, node.type, {}) is not None
            return is_typed and all(part.name in self.allowed for part in node if part.name)
        if not isinstance(sketch, Call) or not node.primitive:
            return sketch == node.term
        is_typed = sketch.result is None or unify(sketch.result, node.result, {}) is not None
        return (
            is_typed
            and (sketch.name, len(sketch.args)) == (node.name, len(node.children))
            and all(map(self._fills, sketch.args, node.children))
        )
