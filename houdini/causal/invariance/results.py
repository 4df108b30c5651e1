"""The p-values of the sets that were tested, and what Theorem 1 makes of them."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from houdini.causal.study import Subset
from houdini.common.columns import Flags, Floats, Indices


@dataclass(frozen=True)
class SubsetResults:
    members: Flags
    """`[sets, variables]`"""
    p_values: Floats
    alpha: float
    screened: Subset | None = None
    """If not every set was tested, the variables whose sets all were."""
    untestable: Flags | None = None
    """The sets that pass only for lack of evidence."""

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
    def passing(self) -> Indices:
        """The rows of the sets that pass: the smallest first, and among those the likeliest."""
        rows = np.flatnonzero(self.p_values > self.alpha)
        return rows[np.lexsort((-self.p_values[rows], self.members[rows].sum(axis=1)))]

    @cached_property
    def informative(self) -> Indices:
        """The rows of `passing` that faced a real test."""
        return (
            self.passing
            if self.untestable is None
            else self.passing[~self.untestable[self.passing]]
        )

    @cached_property
    def variable_p_values(self) -> Floats:
        """The largest p-value of a set without the variable. With no solid set, all are 1."""
        if not len(self.informative):
            return np.ones(self.members.shape[1])
        return np.array([self.p_values[~held].max(initial=0) for held in self.members.T])

    @property
    def certified(self) -> Subset:
        return frozenset(np.flatnonzero(self.variable_p_values <= self.alpha).tolist())
