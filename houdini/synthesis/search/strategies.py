"""How a search chooses its next programs, given how the earlier ones did."""

import random
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import final

from houdini.language import terms
from houdini.language.checker import check
from houdini.language.registry import Node
from houdini.language.terms import TUNED, Call, Hole, LanguageError, Term
from houdini.language.unification import unify
from houdini.synthesis.search.enumeration import Enumerator
from houdini.synthesis.search.prefixes import is_frozen, trains_images
from houdini.synthesis.search.proposals import Proposals, propose
from houdini.synthesis.search.space import SearchSpace

_GENERATIONS = 3
_CROSSOVER_SHARE = 0.3
_GROWTH = 3
_FILLINGS = 20
_ATTEMPTS = 30  # for each child


class Strategy(ABC):
    proposals: Proposals
    """All that it has proposed so far."""

    def __init__(self, space: SearchSpace) -> None:
        self.space, self.settings = space, space.task.spec.search

    @abstractmethod
    def generation(self, ranked: Sequence[Node]) -> list[Node]:
        """New programs to try, or none to end. `ranked` has those tried, best first."""

    def tuned(self, best: Node) -> Node | None:
        """The program with copies of its image modules in their place, if the sketch allows."""
        frozen = [(path, n) for path, n in _parts(best) if n.reads_images and is_frozen(n)]
        term = best.term
        for path, node in reversed(frozen):
            assert isinstance(node.term, Call)
            term = _replaced(term, path, replace(node.term, name=node.term.name + TUNED))
        program = check(term, self.space.scope, self.space.registry)
        is_allowed = _fills(self.space.sketch, program, self.space)
        return program if frozen and is_allowed and not self.space.fault(program) else None


def strategy_for(space: SearchSpace, seed: int) -> Strategy:
    if space.task.spec.search.strategy == "evolution":
        return Evolution(space, seed)
    return Enumeration(space)


@final
class Enumeration(Strategy):
    """One generation: the most promising programs, as many as the budget allows."""

    def __init__(self, space: SearchSpace) -> None:
        super().__init__(space)
        self.proposals = propose(space, self.settings.programs)
        self._waiting = self.proposals.programs

    def generation(self, ranked: Sequence[Node]) -> list[Node]:
        programs, self._waiting = self._waiting, []
        return programs


@final
class Evolution(Strategy):
    """Starts as enumeration does, and then breeds from the better programs, keeping types."""

    def __init__(self, space: SearchSpace, seed: int) -> None:
        super().__init__(space)
        self.rng = random.Random(seed)
        self.brood = -(-self.settings.programs // _GENERATIONS)
        self.proposals = propose(space, self.brood)
        self._waiting = self.proposals.programs
        written = sum(not isinstance(part, Hole) for part in terms.subterms(space.sketch))
        sizes = (terms.size(program.term) for program in self._waiting)
        self.largest = max(written + self.settings.max_size, *sizes)

    def generation(self, ranked: Sequence[Node]) -> list[Node]:
        children, self._waiting = self._waiting, []
        if children or not ranked or self.proposals.exhausted:
            return children
        tried = list(self.proposals.programs)
        wanted = min(self.brood, self.settings.programs - len(tried))
        for _ in range(_ATTEMPTS * wanted):
            child = self._child(ranked)
            if child and self._is_welcome(child, tried + children):
                children.append(child)
            if len(children) == wanted:
                break
        enumerated = self.proposals.enumerated + len(children)
        self.proposals = replace(self.proposals, programs=tried + children, enumerated=enumerated)
        return children

    def _child(self, ranked: Sequence[Node]) -> Node | None:
        parent = self._parent(ranked)
        path, part = self.rng.choice(list(_parts(parent)))
        if self.rng.random() < _CROSSOVER_SHARE:
            donors = [node for _, node in _parts(self._parent(ranked)) if node.type == part.type]
            options = [_replaced(parent.term, path, donor.term) for donor in donors]
        else:
            options = self._mutations(_replaced(parent.term, path, Hole()), terms.size(part.term))
        try:
            space = self.space
            return check(self.rng.choice(options), space.scope, space.registry) if options else None
        except LanguageError:
            return None

    def _parent(self, ranked: Sequence[Node]) -> Node:
        """The best of three that are drawn at random."""
        return ranked[min(self.rng.randrange(len(ranked)) for _ in range(3))]

    def _mutations(self, sketch: Term, size: int) -> list[Term]:
        space = self.space
        sets = [names | space.scope.structured for names in space.input_sets]
        largest = min(size + _GROWTH, self.settings.max_size)
        grammar = replace(space.space(space.scope, sketch), max_size=largest, selections=sets)
        return [node.term for node in islice(Enumerator(grammar, space.registry), _FILLINGS)]

    def _is_welcome(self, child: Node, tried: Sequence[Node]) -> bool:
        has_room = sum(map(trains_images, tried)) < self.settings.image_programs
        return (
            child.primitive is not None
            and all(child.term != program.term for program in tried)
            and terms.size(child.term) <= self.largest
            and _fills(self.space.sketch, child, self.space)
            and (has_room or not trains_images(child))
            and self.space.fault(child) is None
        )


def _parts(node: Node, path: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Node]]:
    yield path, node
    for place, child in enumerate(node.children):
        yield from _parts(child, (*path, place))


def _replaced(term: Term, path: tuple[int, ...], part: Term) -> Term:
    if not path:
        return part
    assert isinstance(term, Call)
    args = list(term.args)
    args[path[0]] = _replaced(args[path[0]], path[1:], part)
    return replace(term, args=tuple(args))


def _fills(sketch: Term, node: Node, space: SearchSpace) -> bool:
    if isinstance(sketch, Hole):
        is_typed = sketch.type is None or unify(sketch.type, node.type, {}) is not None
        return is_typed and all(part.name in space.allowed for part in node if part.name)
    if not isinstance(sketch, Call) or not node.primitive:
        return sketch == node.term
    is_typed = sketch.result is None or unify(sketch.result, node.result, {}) is not None
    return (
        is_typed
        and (sketch.name, len(sketch.args)) == (node.name, len(node.children))
        and all(_fills(*pair, space) for pair in zip(sketch.args, node.children, strict=True))
    )
