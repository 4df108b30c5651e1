"""The `Strategy` interface, by which a search chooses programs, and plain enumeration."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from houdini.errors import HoudiniError
from houdini.language.checker import check
from houdini.language.queries import is_frozen, nodes_with_paths
from houdini.language.registry import Node
from houdini.language.terms import TUNED, Call, Term, replace_at
from houdini.synthesis.search.proposals import SearchStats, all_programs, propose
from houdini.synthesis.search.space import SearchSpace


class ScoredProgram(NamedTuple):
    """A program with its scores on validation rows, after the first round of training."""

    program: Node
    loss: float
    fid: float
    size: int


class Strategy(ABC):
    """Proposes programs from a search space, in generations. `seed` fixes any random choice.

    The scheduler calls `ask`, trains the programs briefly, calls `tell`, and repeats. A subclass
    implements `ask`, and gets its programs from `programs` or `check`.
    """

    def __init__(self, space: SearchSpace, seed: int) -> None:
        self.space, self.seed = space, seed
        self._visited: set[Term] = set()

    @abstractmethod
    def ask(self) -> list[Node]:
        """New programs to try, or none to end the search."""

    def tell(self, scored: Sequence[ScoredProgram]) -> None:
        """Receive all programs that have been trained so far, best first."""
        return

    def stats(self) -> SearchStats:
        """How much of the space it has visited."""
        return SearchStats(exhausted=False, enumerated=len(self._visited))

    def programs(self) -> Iterator[Node]:
        """The programs that the task's sketch and settings allow, lazily and smallest first."""
        for program in all_programs(self.space):
            if not self.space.library.dataflow_error(program):
                self._visited.add(program.term)
                yield program

    def check(self, text: str) -> Node:
        """Type-check any program for this task, or raise a `HoudiniError`."""
        program = check(text, self.space.scope, self.space.registry)
        if misuse := self.space.library.dataflow_error(program):
            raise HoudiniError(f"{text}: {misuse} Use another module.")
        self._visited.add(program.term)
        return program


class Enumeration(Strategy):
    """One generation: the most promising programs, as many as the budget allows."""

    def __init__(self, space: SearchSpace, seed: int) -> None:
        super().__init__(space, seed)
        self._waiting, self._stats = propose(space, space.settings.programs)

    def ask(self) -> list[Node]:
        programs, self._waiting = self._waiting, []
        return programs

    def stats(self) -> SearchStats:
        return self._stats


class Exhausted(Strategy):
    """Proposes nothing, for a sketch that formulas fill by themselves."""

    def ask(self) -> list[Node]:
        return []

    def stats(self) -> SearchStats:
        return SearchStats(exhausted=True, enumerated=0)


def with_tuned_modules(program: Node, space: SearchSpace) -> Node | None:
    """The program with its frozen image modules fine-tuned, if it has any and the space allows."""
    frozen = [(path, n) for path, n in nodes_with_paths(program) if n.reads_images and is_frozen(n)]
    tunable = {name for name, primitive in space.registry.items() if primitive.searched}
    frozen = [(path, n) for path, n in frozen if f"{n.name}{TUNED}" in tunable]
    term = program.term
    for path, node in reversed(frozen):
        assert isinstance(node.term, Call)
        term = replace_at(term, path, replace(node.term, name=node.term.name + TUNED))
    tuned = check(term, space.scope, space.registry)
    return tuned if frozen and space.admits(tuned) else None
