"""The p-values of the sets that were tested, and the causes that they certify (Theorem 1)."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from houdini.common.columns import Flags, Floats, Indices
from houdini.regression.basis import Subset

CLEARLY = 10
"""A set is clearly rejected if its p-value is under α divided by this."""


@dataclass(frozen=True)
class SubsetResults:
    """The tested sets of variables, one in each row, with their p-values and the level `alpha`."""

    members: Flags
    """`[sets, variables]`: whether the set contains the variable."""
    p_values: Floats
    alpha: float
    screened: Subset | None = None
    """If not every set was tested, the variables whose sets all were."""
    untestable: Flags | None = None
    """The sets that pass only for lack of evidence."""
    unlisted: Mapping[Subset, float] = field(default_factory=dict)
    """The p-values of further sets, which all fail and are not counted."""

    @staticmethod
    def of(
        p_values: Mapping[Subset, float],
        variables: int,
        alpha: float,
        screened: Subset | None = None,
    ) -> "SubsetResults":
        members = np.zeros((len(p_values), variables), dtype=bool)
        for row, subset in zip(members, p_values, strict=True):
            row[list(subset)] = True
        return SubsetResults(members, np.array(list(p_values.values())), alpha, screened)

    def subset(self, row: int) -> Subset:
        return frozenset(np.flatnonzero(self.members[row]).tolist())

    @cached_property
    def sets(self) -> list[Subset]:
        return list(map(self.subset, range(len(self.p_values))))

    @cached_property
    def passing(self) -> Indices:
        """The rows of the sets that pass, ordered by size and then by descending p-value."""
        rows = np.flatnonzero(self.p_values > self.alpha)
        return rows[np.lexsort((-self.p_values[rows], self.members[rows].sum(axis=1)))]

    @cached_property
    def informative(self) -> Indices:
        """The rows of `passing` that are not untestable."""
        return (
            self.passing
            if self.untestable is None
            else self.passing[~self.untestable[self.passing]]
        )

    @cached_property
    def variable_p_values(self) -> Floats:
        """For each variable, the largest p-value of a set without it; 1 if none is informative."""
        if not len(self.informative):
            return np.ones(self.members.shape[1])
        p_values = np.array([self.p_values[~has].max(initial=0) for has in self.members.T])
        for index in range(len(p_values)):
            unlisted = (p for subset, p in self.unlisted.items() if index not in subset)
            p_values[index] = max(p_values[index], max(unlisted, default=0))
        return p_values

    def unlisted_without(self, index: int) -> list[Subset]:
        """The unlisted sets that lack the variable, the nearest to passing first."""
        lacking = (subset for subset in self.unlisted if index not in subset)
        return sorted(lacking, key=self.unlisted.__getitem__, reverse=True)

    @property
    def certified(self) -> Subset:
        """The variables that are in every passing set. Empty if no set is informative."""
        return frozenset(np.flatnonzero(self.variable_p_values <= self.alpha).tolist())
