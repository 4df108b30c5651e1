"""Which variables are adjacent: the first stage of PC, in its order-independent form."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, combinations, count, filterfalse, islice

import numpy as np

from houdini.causal.structure.independence import IndependenceTest
from houdini.common.columns import Flags, Floats, Indices
from houdini.common.progress import SILENT, Progress
from houdini.errors import HoudiniError, counted

_MOST_WORK = 200e6  # at one depth, in the unit of a test's cost
_WORK_SAMPLED = 1e6  # before the rest is estimated, since most pairs need few of their tests


@dataclass(frozen=True)
class Knowledge:
    """Background knowledge about edges, as two Boolean matrices indexed `[source, target]`."""

    forbidden: Flags
    required: Flags


class Skeleton:
    """PC's undirected graph, learnt on construction, as the Boolean matrix `adjacent`.

    `max_depth` is the size of the largest conditioning set, or None for no limit. Without one, a
    depth that would take many minutes is refused.
    """

    def __init__(
        self,
        test: IndependenceTest,
        knowledge: Knowledge,
        alpha: float,
        max_depth: int | None,
        progress: Progress = SILENT,
    ) -> None:
        self.test, self.knowledge, self.alpha = test, knowledge, alpha
        self.adjacent = ~(knowledge.forbidden & knowledge.forbidden.T)
        np.fill_diagonal(self.adjacent, False)
        self.weakest: dict[tuple[int, int], tuple[float, tuple[int, ...]]] = {}
        """For each tested pair, its largest p-value and the set that gave it."""
        self.untestable: list[tuple[int, int]] = []
        self.is_cut_short = False
        self._work = 0
        for self.depth in count():
            # All of one depth's tests see the same neighbours, so their order cannot matter.
            parents = self._last_parents = self._possible_parents()
            if self.depth and max(map(len, parents), default=0) < self.depth:
                break
            if max_depth is not None and self.depth > max_depth:
                self.is_cut_short = max(map(len, parents)) > self.depth
                break
            self._remove_edges(parents, _MOST_WORK if max_depth is None else math.inf, progress)

    def separating_sets(self, x: int, y: int) -> list[list[int]]:
        """All the sets among the remaining neighbours of x and y that make them independent."""
        parents = self._last_parents
        batches = (b for depth in range(self.depth) for b in self._tested(x, y, parents, depth))
        return [
            given for sets, p_values in batches for given in sets[p_values > self.alpha].tolist()
        ]

    def _remove_edges(self, parents: list[list[int]], most_work: float, progress: Progress) -> None:
        pairs = np.argwhere(np.triu(self.adjacent)).tolist()
        sets = [math.comb(max(len(each) - 1, 0), self.depth) for each in parents]
        sizes = [1 + sets[x] + sets[y] for x, y in pairs]
        total, done, self._work = sum(sizes), 0, 0
        progress.start(f"Testing pairs, given {counted(self.depth, 'other')}", total)
        required = self.knowledge.required | self.knowledge.required.T
        for (x, y), size in zip(pairs, sizes, strict=True):
            if self._are_separated(x, y, parents) and not required[x, y]:
                self.adjacent[x, y] = self.adjacent[y, x] = False
            progress.advance(size)
            done += size
            if self._work > _WORK_SAMPLED and (work := self._work * total / done) > most_work:
                raise HoudiniError(
                    f"The columns are so correlated that one still has {max(map(len, parents))} "
                    f"neighbours. Testing each pair given {counted(self.depth, 'other')} would "
                    f"take about {work / 60e6:,.0f} minutes, and more may follow. Choose fewer "
                    f"columns, or give --max-depth {max(self.depth - 1, 0)} (from Python, "
                    "max_depth). With a larger depth it runs however long that takes."
                )

    def _possible_parents(self) -> list[list[int]]:
        return [
            np.flatnonzero(column).tolist()
            for column in (self.adjacent & ~self.knowledge.forbidden).T
        ]

    def _are_separated(self, x: int, y: int, parents: list[list[int]]) -> bool:
        for sets, p_values in self._tested(x, y, parents, self.depth):
            if np.isnan(largest := np.fmax.reduce(p_values)):
                if not self.depth:
                    self.untestable.append((x, y))
                    return True
                continue
            best = int((p_values == largest).argmax())
            if p_values[best] >= self.weakest.get((x, y), (0,))[0]:
                self.weakest[x, y] = float(p_values[best]), tuple(sets[best].tolist())
            if p_values[best] > self.alpha:
                return True
        return False

    def _tested(
        self, x: int, y: int, parents: list[list[int]], depth: int
    ) -> Iterator[tuple[Indices, Floats]]:
        def candidates() -> Iterator[tuple[int, ...]]:
            first, second = ([p for p in parents[node] if p not in (x, y)] for node in (x, y))
            others = filterfalse(set(first).issuperset, combinations(second, depth))
            return chain(combinations(first, depth), others)

        waiting = candidates()
        while batch := list(islice(waiting, self.test.batch_size)):
            sets = np.fromiter(chain(*batch), np.intp).reshape(len(batch), depth)
            self._work += len(batch) * self.test.cost
            yield sets, self.test.p_values(x, y, sets)
