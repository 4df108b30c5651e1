"""Environments: from a column, or by holding one or two controls at their extremes."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from numpy.typing import NDArray

from houdini.common.columns import Column, Indices
from houdini.tasks.data.cohort import Cohort
from houdini.tasks.spec.schema import DataSection

_EXTREME_SHARE = 0.25


@dataclass(frozen=True)
class Environments:
    """The assignment of rows to environments. `withheld` has the codes of the unused ones."""

    names: tuple[str, ...]
    codes: Indices
    """`[rows]`: an index into `names`, or -1 for a row between a control's extremes."""
    withheld: tuple[int, ...] = ()

    @cached_property
    def usable(self) -> Indices:
        """The codes that may guide training and ranking, with -1 for withheld environments too."""
        return np.where(np.isin(self.codes, self.withheld), -1, self.codes)


def withheld(count: int, data: DataSection, seed: int) -> Indices:
    """The environments that `environment_share` leaves out. A smaller share leaves out more."""
    order = np.random.default_rng([seed, count]).permutation(count)
    return np.sort(order[round(data.environment_share * count) :])


def environments_of(cohort: Cohort, train: Indices, seed: int) -> Environments:
    found = _all_environments(cohort, train)
    unused = withheld(len(found.names), cohort.task.spec.data, seed)
    return replace(found, withheld=tuple(unused.tolist()))


def _all_environments(cohort: Cohort, train: Indices) -> Environments:
    if cohort.environment is not None:
        return Environments(cohort.environment.levels, cohort.environment.values.astype(np.intp))
    names: list[str] = []
    codes = np.full(len(cohort), -1)
    for combination in product(*(_strata(control, train).items() for control in cohort.controls)):
        inside = np.all(
            [np.ones(len(cohort), dtype=bool), *(rows for _, rows in combination)], axis=0
        )
        if inside[train].any():
            codes[inside] = len(names)
            names.append(", ".join(label for label, _ in combination) or "all rows")
    if not names:
        name = cohort.controls[0].name
        problem = "no training row is at an extreme of every control. Choose other controls."
        raise cohort.table.error(name, None, problem)
    return Environments(tuple(names), codes)


def _strata(control: Column, train: Indices) -> dict[str, NDArray[np.bool_]]:
    name, values = control.name, control.values
    seen = values[train][~control.missing[train]]
    if not len(seen):
        return {}
    if control.kind == "Real":
        low, high = np.quantile(seen, [_EXTREME_SHARE, 1 - _EXTREME_SHARE])
        if low == high:
            low, high = seen.min(), seen.max()
        return {f"{name} ≤ {low:.4g}": values <= low, f"{name} ≥ {high:.4g}": values >= high}
    codes = np.unique(seen).astype(int)
    # A category has no extremes, so each of its levels counts as one.
    held = codes[[0, -1]] if control.kind == "Ordinal" else codes
    return {f"{name} = {control.levels[code]}": values == code for code in held}
