"""Genetic programming: a strategy that mutates and crosses the better programs, keeping types."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

from houdini.language import terms
from houdini.language.checker import check
from houdini.language.queries import nodes_with_paths, trains_images
from houdini.language.registry import Node
from houdini.language.terms import Hole, LanguageError, Term, replace_at
from houdini.synthesis.search.enumeration import Enumerator
from houdini.synthesis.search.proposals import SearchStats, propose
from houdini.synthesis.search.space import SearchSpace
from houdini.synthesis.search.strategies import ScoredProgram, Strategy

_GENERATIONS = 3
_TOURNAMENT_SIZE = 3
_CROSSOVER_SHARE = 0.3
_GROWTH = 3  # how much larger than the subtree that it replaces a mutation may be
_FILLINGS = 20  # how many of the smallest subtrees a mutation chooses among
_ATTEMPTS = 30  # for each child


class Evolution(Strategy):
    """Enumerates the first generation, and breeds the later ones."""

    def __init__(self, space: SearchSpace, seed: int) -> None:
        super().__init__(space, seed)
        self._rng, settings = random.Random(seed), space.settings
        self._generation_size = math.ceil(settings.programs / _GENERATIONS)
        self._first, self._stats = propose(space, self._generation_size)
        self._tried: list[Node] = []
        self._ranked: list[Node] = []
        fixed_size = sum(not isinstance(part, Hole) for part in terms.subterms(space.sketch))
        sizes = (terms.size(program.term) for program in self._first)
        self._largest = max(fixed_size + settings.max_size, *sizes)

    def ask(self) -> list[Node]:
        programs = self._children() if self._tried else self._first
        self._tried += programs
        return programs

    def tell(self, scored: Sequence[ScoredProgram]) -> None:
        self._ranked = [entry.program for entry in scored]

    def stats(self) -> SearchStats:
        bred = len(self._tried[len(self._first) :])
        return replace(self._stats, enumerated=self._stats.enumerated + bred)

    def _children(self) -> list[Node]:
        children: list[Node] = []
        if not self._ranked or self._stats.exhausted:
            return children
        wanted = min(self._generation_size, self.space.settings.programs - len(self._tried))
        for _ in range(_ATTEMPTS * wanted):
            child = self._child()
            if child and self._is_acceptable(child, self._tried + children):
                children.append(child)
            if len(children) == wanted:
                break
        return children

    def _child(self) -> Node | None:
        parent = self._parent()
        path, part = self._rng.choice(list(nodes_with_paths(parent)))
        if self._rng.random() < _CROSSOVER_SHARE:
            donors = [node for node in self._parent() if node.type == part.type]
            options = [replace_at(parent.term, path, donor.term) for donor in donors]
        else:
            options = self._mutations(replace_at(parent.term, path, Hole()), terms.size(part.term))
        if not options:
            return None
        try:
            return check(self._rng.choice(options), self.space.scope, self.space.registry)
        except LanguageError:
            return None

    def _parent(self) -> Node:
        """Tournament selection: the best of a few that are drawn at random."""
        draws = (self._rng.randrange(len(self._ranked)) for _ in range(_TOURNAMENT_SIZE))
        return self._ranked[min(draws)]

    def _mutations(self, sketch: Term, size: int) -> list[Term]:
        space = self.space
        sets = [names | space.scope.structured for names in space.input_sets]
        largest = min(size + _GROWTH, space.settings.max_size)
        grammar = replace(space.grammar(space.scope, sketch), max_size=largest, selections=sets)
        return [node.term for node in islice(Enumerator(grammar, space.registry), _FILLINGS)]

    def _is_acceptable(self, child: Node, tried: Sequence[Node]) -> bool:
        has_room = sum(map(trains_images, tried)) < self.space.settings.image_programs
        return (
            child.primitive is not None
            and all(child.term != program.term for program in tried)
            and terms.size(child.term) <= self._largest
            and (has_room or not trains_images(child))
            and self.space.admits(child)
        )
