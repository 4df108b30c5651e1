"""Rows that are not independent, though no group says so: duplicates and time series."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from houdini.causal.study import Study
from houdini.common.columns import Floats, Indices
from houdini.errors import counted

_SLIGHT = 0.1  # as a correlation between neighbours, or as a share of what chance would give
_FEWEST_BLOCKS = 20
_MOST_INPUTS_COMPARED = 20


def with_dependent_rows_grouped(study: Study) -> tuple[Study, list[str]]:
    """The study with such rows in groups, and a note on each kind that was found."""
    notes = []
    for groups, note in _duplicates(study):
        study = joined(study, groups)
        notes.append(note)
    for groups, note in _series(study) if len(np.unique(study.groups)) == len(study) else ():
        study = joined(study, groups)
        notes.append(note)
    return study, notes


def codes_of(*columns: NDArray[Any]) -> Indices:
    """An index for each distinct combination of values."""
    codes = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        own = np.unique(column, return_inverse=True)[1]
        codes = np.unique(codes * (own.max() + 1) + own, return_inverse=True)[1]
    return codes


def joined(study: Study, groups: Indices) -> Study:
    """The study in which rows that share either kind of group are one."""
    rows, others = len(study), study.groups.max() + 1 + groups
    graph = coo_array((np.ones(rows), (study.groups, others)), shape=(others.max() + 1,) * 2)
    return replace(study, groups=codes_of(connected_components(graph)[1][study.groups]))


def _duplicates(study: Study) -> Iterator[tuple[Indices, str]]:
    """Identical rows, if they are far more than the columns' few values would give by chance."""
    if not study.variables:
        return
    distinct = [len(np.unique(variable.values)) for variable in study.variables]
    if max(distinct) == len(study):
        return
    inputs = [study.variables[index].values for index in np.argsort(distinct, kind="stable")]
    outcome = [column.values for column in (study.outcome.column, *study.outcome.others)]
    rest = codes_of(study.environments, *outcome, *inputs[:-1])
    copies = codes_of(rest, inputs[-1])
    by_chance = codes_of(rest, np.random.default_rng(0).permutation(inputs[-1]))
    count = int(codes_of(copies, study.groups).max() - copies.max())
    if len(study) - by_chance.max() < _SLIGHT * count:
        yield copies, f"{counted(count, 'row')} repeat others exactly, and count as one with them."


def _series(study: Study) -> Iterator[tuple[Indices, str]]:
    """Blocks of neighbouring rows, if both the outcome and most inputs follow the row before."""
    order = np.argsort(study.environments, kind="stable")
    study = study.take(order)
    columns = [v.values for v in study.variables[:_MOST_INPUTS_COMPARED] if study.varies_within(v)]
    if (
        not columns
        or _is_sorted(study.outcome.values)
        or len(study) < _FEWEST_BLOCKS * len(columns)
    ):
        return
    filled = np.array([np.where(np.isnan(c), np.nanmean(c), c) / np.nanstd(c) for c in columns])
    centred = study.within(np.vstack([filled, study.outcome_scores()[:1]]))
    *inputs, noise = np.linalg.solve(centred @ centred.T + np.eye(len(centred)), centred)
    unsorted = [own for own, column in zip(inputs, columns, strict=True) if not _is_sorted(column)]
    if not unsorted or _follows(noise) * np.median([*map(_follows, unsorted)]) < _SLIGHT:
        return
    sizes, length = np.bincount(study.environments), 2
    positions = np.arange(len(study)) - np.repeat(sizes.cumsum() - sizes, sizes)
    blocks = codes_of(study.environments, positions // length)
    while _follows(np.bincount(blocks, noise)) > _SLIGHT and blocks.max() >= 2 * _FEWEST_BLOCKS:
        length *= 2
        blocks = codes_of(study.environments, positions // length)
    yield (
        blocks[np.argsort(order)],
        f"Neighbouring rows resemble each other, as in a time series, so each {length} in a row "
        "count as one. If they share a patient or a ward, name that column as the group.",
    )


def _is_sorted(values: Floats) -> bool:
    """Whether it nearly always moves one way, or hardly ever moves, as a key of the table does."""
    shuffled = np.random.default_rng(0).permutation(values)
    turns, by_chance = (min((s > 0).sum(), (s < 0).sum()) for s in map(np.diff, (values, shuffled)))
    return bool(turns < _SLIGHT * by_chance)


def _follows(values: NDArray[Any]) -> float:
    return max(0.0, float(values[1:] @ values[:-1] / (values @ values + 1e-300)))
