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
    """Class codes, with −1 for a missing value. Numbers with many values are cut at quartiles."""
    known = column.values[column.known]
    cuts = np.unique(known)
    if column.kind == "Real" and len(cuts) > MOST_VALUES:
        cuts = np.unique(np.quantile(known, np.arange(1, QUANTILES) / QUANTILES, method="lower"))
        cuts = cuts if cuts[0] < known.max() else np.unique(known)[-2:-1]
    return np.where(column.known, np.searchsorted(cuts, column.values), -1)


def halves_of(column: Column) -> list[Indices]:
    """Binary versions of a column: a cut nearest its median, or each level against the others."""
    values, counts = np.unique(column.values[column.known], return_counts=True)
    if column.kind == "Category" and len(values) > 2:
        return [1 * (column.values == value) for value in values]
    cut = np.abs(np.cumsum(counts) - counts.sum() / 2).argmin() if len(values) else None
    return [1 * (column.values > (0 if cut is None else values[cut]))]


class Counts(IndependenceTest):
    """The base class of tests on contingency tables, with a stratum for each value of the set."""

    measure = "S of I²"

    def __init__(self, variables: Sequence[Column]) -> None:
        super().__init__(variables)
        self.classes = np.array(list(map(classes_of, variables)))
        self.halves = list(map(halves_of, variables))

    def p_values(self, x: int, y: int, sets: Indices) -> Floats:
        return np.array([self.p_value((x, y), given) for given in sets.tolist()])

    def p_value(self, members: Sequence[int], given: Sequence[int]) -> float:
        """The smallest p-value over the members' binary versions, with Bonferroni's correction."""
        p_values = [p for p in map(self._of_tables, self.tables(members, given)) if not np.isnan(p)]
        return min(1.0, len(p_values) * min(p_values)) if p_values else np.nan

    def strength(self, x: int, y: int, given: Sequence[int]) -> Strength:
        return self.posterior((x, y), given).strength()

    def posterior(self, members: Sequence[int], given: Sequence[int]) -> Posterior:
        """I²'s posterior, for the binary version of the members that has the smallest tail mass."""
        return min(
            map(Posterior, self.tables(members, given)), key=lambda posterior: posterior.tail_mass
        )

    def tables(self, members: Sequence[int], given: Sequence[int]) -> list[Indices]:
        """`[strata, cells]`, for each way of making the members binary."""
        rows, strata = self._strata(members, given)
        count, cells, tables = strata.max(initial=0) + 1, 2 ** len(members), []
        for halves in product(*(self.halves[member] for member in members)):
            cell = sum(half[rows] << bit for bit, half in enumerate(halves))
            tables.append(
                np.bincount(strata * cells + cell, minlength=count * cells).reshape(-1, cells)
            )
        return tables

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
    """I², the invariant interaction test: a Bayesian test of an odds ratio shared by all strata."""

    assumption = "An association has about the same odds ratio in every stratum."

    def _of_tables(self, tables: Indices) -> float:
        posterior = Posterior(tables)
        return posterior.p_value if posterior.is_informed else np.nan


@final
class Exact(Counts):
    """Fisher's exact test. Over several strata, it tests the sum of their first cells."""

    assumption = "An association has the same sign in most strata."

    def _of_tables(self, tables: Indices) -> float:
        margins, pmf, observed = Margins(tables, thinned=False), np.ones(1), 0
        for start, size in zip(margins.starts, margins.sizes, strict=True):
            stratum_pmf = softmax(margins.log_weights[start : start + size])
            first, last = np.flatnonzero(stratum_pmf > 1e-150)[[0, -1]]
            pmf = np.convolve(pmf, stratum_pmf[first : last + 1])
            observed -= margins.shifts[start + first]
        observed_mass = pmf[observed] if 0 <= observed < len(pmf) else 0.0
        return (
            min(1.0, pmf[pmf <= observed_mass * (1 + 1e-7)].sum()) if len(margins.sizes) else np.nan
        )


@final
class GSquared(Counts):
    """The G² (likelihood-ratio) test of conditional independence."""

    assumption = "Most strata have several rows in each cell."

    def p_value(self, members: Sequence[int], given: Sequence[int]) -> float:
        rows, strata = self._strata(members, given)
        first, second = self.classes[list(members)][:, rows]
        shape = [codes.max(initial=0) + 1 for codes in (strata, first, second)]
        cells = np.ravel_multi_index((strata, first, second), shape)
        return self._of_tables(np.bincount(cells, minlength=int(np.prod(shape))).reshape(shape))

    def _of_tables(self, tables: Indices) -> float:
        """`tables` is `[strata, levels, levels]`. Empty levels add no degrees of freedom."""
        across, down = tables.sum(axis=2), tables.sum(axis=1)
        parts = ((tables, 1), (across, -1), (down, -1), (across.sum(axis=1), 1))
        statistic = 2 * sum(sign * xlogy(counts, counts).sum() for counts, sign in parts)
        filled = ((np.count_nonzero(counts, axis=1) - 1).clip(min=0) for counts in (across, down))
        dof = np.dot(*filled)
        return float(chdtrc(dof, max(statistic, 0))) if dof else np.nan
