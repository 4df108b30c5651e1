"""Dividing rows into training, validation and test."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from houdini.common.columns import Indices
from houdini.errors import HoudiniError, counted
from houdini.tasks.data.cohort import Cohort
from houdini.tasks.tables.table import normalise_name

NAMES = ("train", "validation", "test")
_SPLIT_CODES = {"train": 0, "training": 0, "validation": 1, "valid": 1, "val": 1, "test": 2}
_FEWEST_ROWS = 4
"""Of the training and the validation set, unless the table is tiny."""
_TINY = range(5, 20)  # groups


@dataclass(frozen=True)
class Split:
    """The row indices of the training, validation and test sets."""

    train: Indices
    validation: Indices
    test: Indices

    def items(self) -> list[tuple[str, Indices]]:
        return list(zip(NAMES, (self.train, self.validation, self.test), strict=True))

    @cached_property
    def non_test(self) -> Indices:
        """The training and validation rows, which alone may influence a choice."""
        return np.union1d(self.train, self.validation)


def split_rows(cohort: Cohort, seed: int) -> Split:
    """Split the rows as the task says, and check that enough remain to train and validate."""
    rule, spec = cohort.task.spec.data.split, cohort.task.spec
    groups = len(np.unique(cohort.groups))
    # A formula for a number needs no test set: it is chosen on all rows, and judged in folds.
    is_table = spec.scalars.keys() == spec.inputs.keys() and spec.target.kind == "Real"
    is_tiny = is_table and groups in _TINY and "split" not in spec.data.model_fields_set
    if is_tiny:
        rule = (1 - 2 / groups, 2 / groups, 0)
    parts = _from_column(cohort, rule) if isinstance(rule, str) else _at_random(cohort, rule, seed)
    split = Split(*(np.flatnonzero(parts == part) for part in range(3)))
    for name, rows in split.items()[:2]:
        shortfall, outcome = None, cohort.outcome_in(rows)
        if len(rows) < _FEWEST_ROWS and not is_tiny:
            shortfall = f"{counted(len(rows), 'row')}, and needs {_FEWEST_ROWS}"
        elif not outcome.information:
            shortfall = f"no {outcome.information_unit}"
        elif name == "train" and np.ptp(outcome.values) == 0:
            shortfall = "only one value of the outcome"
        if shortfall:
            remedy = cohort.table.route.to_set("split", [0.5, 0.5, 0.0], "use another seed")
            if len(cohort) < 2 * _FEWEST_ROWS:
                raise HoudiniError(
                    f"{cohort.table.source}: {counted(len(cohort), 'row')} are too few. A Real "
                    f"outcome needs {_TINY.start}, with columns as its inputs and no split given. "
                    f"Any other needs {2 * _FEWEST_ROWS}. Add rows."
                )
            raise HoudiniError(
                f"{cohort.table.source}: the {name} split has {shortfall}. Add rows or groups, or "
                f"change the split: for example, {remedy}."
            )
    return split


def _at_random(cohort: Cohort, shares: tuple[float, ...], seed: int) -> Indices:
    """Assign whole groups at random, stratified by environment, ignoring inputs and outcome."""
    rng = np.random.default_rng(seed)
    _, first_rows = np.unique(cohort.groups, return_index=True)
    strata = cohort.environment.values[first_rows] if cohort.environment else 0 * first_rows
    position = np.empty(len(first_rows))
    for stratum in np.unique(strata):
        inside = np.flatnonzero(strata == stratum)
        position[inside] = (rng.permutation(len(inside)) + rng.random()) / len(inside)
    ranks = np.argsort(np.argsort(position))
    ends = np.round(np.cumsum(shares[:2]) * len(ranks))
    return np.searchsorted(ends, ranks, side="right")[cohort.groups]


def _from_column(cohort: Cohort, name: str) -> Indices:
    table = cohort.table
    split_of_group: dict[int, int] = {}
    for row, (cell, group) in enumerate(
        zip(table.cells[name], cohort.groups.tolist(), strict=True)
    ):
        if (part := _SPLIT_CODES.get(normalise_name(cell))) is None:
            problem = f"expected train, validation or test, found '{cell}'. Correct the cell."
            raise table.error(name, row, problem)
        if split_of_group.setdefault(group, part) != part:
            problem = "another row of this group is in a different split. Keep a group in one."
            raise table.error(name, row, problem)
    return np.array([split_of_group[group] for group in cohort.groups.tolist()])
