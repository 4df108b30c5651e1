"""Which way edges point: knowledge, colliders by majority (Colombo and Maathuis), Meek's rules."""

import networkx as nx
import numpy as np

from houdini.causal.structure.skeleton import Skeleton
from houdini.common.columns import Flags


class Orientation:
    """The directions of a skeleton's edges, as the Boolean matrix `arrows[source, target]`.

    Each stage's arrows are drawn together, so their order cannot matter. An edge that the tests
    would turn both ways, or into a cycle, stays undirected and `disputed`.
    """

    def __init__(self, skeleton: Skeleton) -> None:
        self.adjacent, knowledge = skeleton.adjacent, skeleton.knowledge
        known = self.adjacent & (knowledge.required | knowledge.forbidden.T)
        self.arrows, self.disputed = known.copy(), np.zeros_like(known)
        self.passing: dict[int, list[tuple[int, int]]] = {z: [] for z in range(len(known))}
        """For each variable, the pairs between which it surely is no collider."""
        self._draw(self._colliders(skeleton))
        while self._draw(self._implied()):
            pass
        cycles = nx.strongly_connected_components(
            nx.from_numpy_array(self.arrows, create_using=nx.DiGraph)
        )
        for members in map(list, cycles):
            inside = np.ix_(members, members)
            self.disputed[inside] |= self.arrows[inside] & ~known[inside]
        self.disputed |= self.disputed.T
        self.arrows &= ~self.disputed

    @property
    def _undirected(self) -> Flags:
        return self.adjacent & ~(self.arrows | self.arrows.T | self.disputed)

    def _draw(self, proposed: Flags) -> bool:
        proposed = proposed & self._undirected
        self.disputed |= proposed & proposed.T
        self.arrows |= proposed & ~proposed.T
        return bool(proposed.any())

    def _colliders(self, skeleton: Skeleton) -> Flags:
        proposed, adjacent = np.zeros_like(self.arrows), self.adjacent
        for x, y in np.argwhere(np.triu(adjacent @ adjacent & ~adjacent, 1)).tolist():
            sets = skeleton.separating_sets(x, y)
            for z in np.flatnonzero(adjacent[x] & adjacent[y]).tolist():
                votes = sum(1 if z in given else -1 for given in sets)
                if votes < 0 and not (self.arrows[z, x] or self.arrows[z, y]):
                    proposed[[x, y], z] = True
                elif votes > 0:
                    self.passing[z] += [(x, y), (y, x)]
        return proposed

    def _implied(self) -> Flags:
        arrows, undirected = self.arrows, self._undirected
        proposed: Flags = arrows @ arrows  # or there would be a cycle
        for z, pairs in self.passing.items():
            for x, y in pairs:  # each rule keeps z from becoming a collider between x and y
                proposed[z, y] |= arrows[x, z]
                if undirected[x, z] and undirected[y, z]:
                    proposed[z] |= arrows[x] & arrows[y]
                if undirected[x, z]:
                    proposed[z, y] |= (arrows[x] & arrows[:, y] & self.adjacent[z]).any()
        return proposed
