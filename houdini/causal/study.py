"""The plain arrays that every causal method works on."""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from houdini.common.columns import Column, Flags, Floats, Indices
from houdini.outcomes.protocol import OutcomeType
from houdini.regression.basis import Expansion, Subset, expansions_of


@dataclass(frozen=True)
class Study:
    """Variables, an outcome, and each row's environment and group."""

    variables: tuple[Column, ...]
    outcome: OutcomeType
    environments: Indices
    """Each row's index into `environment_names`."""
    environment_names: tuple[str, ...]
    groups: Indices

    def __len__(self) -> int:
        return len(self.environments)

    def take(self, rows: Indices) -> Self:
        return replace(
            self,
            variables=tuple(variable.take(rows) for variable in self.variables),
            outcome=self.outcome.take(rows),
            environments=self.environments[rows],
            groups=self.groups[rows],
        )

    def pooling(self, codes: Indices, name: str) -> Self:
        """Merge these environments into one called `name`. The causes stay invariant."""
        if len(codes) < 2:
            return self
        kept = np.setdiff1d(np.arange(len(self.environment_names)), codes)
        recoded = np.full(len(self.environment_names), len(kept))
        recoded[kept] = np.arange(len(kept))
        names = (*(self.environment_names[code] for code in kept), name)
        return replace(self, environments=recoded[self.environments], environment_names=names)

    @property
    def environment(self) -> Column:
        """The environment as a categorical variable."""
        return Column("", "Category", self.environments.astype(float), self.environment_names)

    @property
    def all_variables(self) -> Subset:
        """The set of all variables."""
        return frozenset(range(len(self.variables)))

    def expansions(self, smooth: Subset = frozenset()) -> list[Expansion]:
        units = len(np.unique(self.groups))
        return expansions_of(self.variables, self.environments, units, smooth)

    def keeping(self, subset: Subset) -> Self:
        """The study with only these variables."""
        return replace(self, variables=self.columns(subset))

    def within(self, values: Floats) -> Floats:
        """`[columns, rows]`: each column less its environment's mean."""
        sizes = np.bincount(self.environments).clip(min=1)
        means = np.array([np.bincount(self.environments, column) / sizes for column in values])
        centred: Floats = values - means.reshape(len(values), len(sizes))[:, self.environments]
        return centred

    def varies_within(self, variable: Column) -> bool:
        """Whether some environment has more than one value of the variable."""
        values, codes = variable.values[variable.known], self.environments[variable.known]
        one_of_each = np.zeros(len(self.environment_names))
        one_of_each[codes] = values
        return bool((values != one_of_each[codes]).any())

    def outcome_scores(self) -> Floats:
        """`[regressions, rows]`: the outcome as numbers, by its residuals from no inputs."""
        responses = self.outcome.regressions()
        scores = np.zeros((len(responses), len(self)))
        for own, response in zip(scores, responses, strict=True):
            rows = response.rows(np.arange(len(self)))
            likelihood = response.likelihood(rows)
            if likelihood.information:
                residuals = likelihood.at(np.zeros(len(rows))).residuals
                own[rows] = (residuals - residuals.mean()) / (residuals.std() or 1)
        return scores

    def names(self, subset: Subset) -> list[str]:
        return [self.variables[index].name for index in sorted(subset)]

    def columns(self, subset: Subset) -> tuple[Column, ...]:
        return tuple(self.variables[index] for index in sorted(subset))

    def without_environment(self, code: int) -> Self:
        return self.take(np.flatnonzero(self.environments != code))

    def subset(self, names: Container[str]) -> Subset:
        return frozenset(
            index for index, variable in enumerate(self.variables) if variable.name in names
        )

    def complete(self, subset: Subset) -> Flags:
        """The rows that have every variable of the set."""
        rows = np.ones(len(self), dtype=bool)
        for index in subset:
            rows &= self.variables[index].known
        return rows
