"""Tests on tables of counts: G², Fisher's exact test and I²."""

from abc import abstractmethod
from collections.abc import Sequence
from itertools import product
from typing import final

import numpy as np
from scipy.special import chdtrc, softmax, xlogy

from houdini.causal.structure.independence import IndependenceTest
from houdini.causal.structure.interaction import Margins, Posterior
from houdini.causal.structure.records import Strength
from houdini.common.columns import Column, Floats, Indices

MOST_VALUES = 10
QUANTILES = 4


def classes_of(column: Column) -> Indices:
    """Its values as classes, and −1 for a gap. Numbers with many values are cut at quartiles."""
    known = column.values[column.known]
    cuts = np.unique(known)
    if column.kind == "Real" and len(cuts) > MOST_VALUES:
        cuts = np.unique(np.quantile(known, np.arange(1, QUANTILES) / QUANTILES, method="lower"))
        cuts = cuts if cuts[0] < known.max() else np.unique(known)[-2:-1]
    return np.where(column.known, np.searchsorted(cuts, column.values), -1)


def halves_of(column: Column) -> list[Indices]:
    """Its ways of being binary: cut nearest to its median, or each level against the others."""
    values, counts = np.unique(column.values[column.known], return_counts=True)
    if column.kind == "Category" and len(values) > 2:
        return [1 * (column.values == value) for value in values]
    cut = np.abs(np.cumsum(counts) - counts.sum() / 2).argmin() if len(values) else None
    return [1 * (column.values > (0 if cut is None else values[cut]))]


class Counts(IndependenceTest):
    measure = "S of I²"

    def __init__(self, variables: Sequence[Column]) -> None:
        super().__init__(variables)
        self.classes = np.array(list(map(classes_of, variables)))
        self.halves = list(map(halves_of, variables))

    def p_values(self, x: int, y: int, sets: Indices) -> Floats:
        return np.array([self.p_value((x, y), given) for given in sets.tolist()])

    def p_value(self, members: Sequence[int], given: Sequence[int]) -> float:
        """The smallest among the members' ways of being binary, with Bonferroni's correction."""
        found = [p for p in map(self._of_tables, self.tables(members, given)) if not np.isnan(p)]
        return min(1.0, len(found) * min(found)) if found else np.nan

    def strength(self, x: int, y: int, given: Sequence[int]) -> Strength:
        return self.posterior((x, y), given).strength()

    def posterior(self, members: Sequence[int], given: Sequence[int]) -> Posterior:
        return min(map(Posterior, self.tables(members, given)), key=lambda own: own.tail_mass)

    def tables(self, members: Sequence[int], given: Sequence[int]) -> list[Indices]:
        """`[strata, cells]`, for each way of making the members binary."""
        rows, strata = self._strata(members, given)
        count, cells, found = strata.max(initial=0) + 1, 2 ** len(members), []
        for halves in product(*(self.halves[member] for member in members)):
            cell = sum(half[rows] << bit for bit, half in enumerate(halves))
            found.append(
                np.bincount(strata * cells + cell, minlength=count * cells).reshape(-1, cells)
            )
        return found

    def _strata(self, members: Sequence[int], given: Sequence[int]) -> tuple[Indices, Indices]:
        rows = np.flatnonzero((self.classes[[*members, *given]] >= 0).all(axis=0))
        strata = np.zeros(len(rows), np.intp)
        for classes in self.classes[list(given)][:, rows]:
            strata = strata * (classes.max(initial=0) + 1) + classes
            if strata.max(initial=0) > len(rows) // 8:
                strata = np.unique(strata, return_inverse=True)[1]
        return rows, strata

    @abstractmethod
    def _of_tables(self, tables: Indices) -> float: ...


@final
class InvariantInteraction(Counts):
    assumption = "An association has about the same odds ratio in every stratum."

    def _of_tables(self, tables: Indices) -> float:
        posterior = Posterior(tables)
        return posterior.p_value if posterior.is_informed else np.nan


@final
class Exact(Counts):
    """Over several strata, the exact test of the sum of their first cells."""

    assumption = "An association has the same sign in most strata."

    def _of_tables(self, tables: Indices) -> float:
        margins, chances, observed = Margins(tables, thinned=False), np.ones(1), 0
        for start, size in zip(margins.starts, margins.sizes, strict=True):
            own = softmax(margins.log_weights[start : start + size])
            first, last = np.flatnonzero(own > 1e-150)[[0, -1]]
            chances = np.convolve(chances, own[first : last + 1])
            observed -= margins.shifts[start + first]
        seen = chances[observed] if 0 <= observed < len(chances) else 0.0
        return (
            min(1.0, chances[chances <= seen * (1 + 1e-7)].sum()) if len(margins.sizes) else np.nan
        )


@final
class GSquared(Counts):
    assumption = "Most strata have several rows in each cell."

    def p_value(self, members: Sequence[int], given: Sequence[int]) -> float:
        rows, strata = self._strata(members, given)
        first, second = self.classes[list(members)][:, rows]
        shape = [own.max(initial=0) + 1 for own in (strata, first, second)]
        cells = np.ravel_multi_index((strata, first, second), shape)
        return self._of_tables(np.bincount(cells, minlength=int(np.prod(shape))).reshape(shape))

    def _of_tables(self, tables: Indices) -> float:
        """They are `[strata, levels, levels]` here. Empty rows and columns give no freedom."""
        across, down = tables.sum(axis=2), tables.sum(axis=1)
        parts = ((tables, 1), (across, -1), (down, -1), (across.sum(axis=1), 1))
        statistic = 2 * sum(sign * xlogy(own, own).sum() for own, sign in parts)
        filled = ((np.count_nonzero(own, axis=1) - 1).clip(min=0) for own in (across, down))
        dof = np.dot(*filled)
        return float(chdtrc(dof, max(statistic, 0))) if dof else np.nan
