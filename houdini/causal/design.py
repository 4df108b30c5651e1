"""What the table shows of a study's design: which rows belong together, and what decides an arm."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from houdini.causal.regressions import Regressions
from houdini.causal.rules import TERM_LEVEL
from houdini.causal.study import Study
from houdini.common.columns import Column, Floats, Indices
from houdini.errors import counted
from houdini.outcomes.classes import Category
from houdini.outcomes.real import Real
from houdini.regression.basis import LINEAR_LIMITS
from houdini.regression.score_tests import Evidence

_SLIGHT = 0.1  # as a correlation between neighbours, or as a share of what chance would give
_FEWEST_BLOCKS = 20
_ROWS_PER_STRATUM = 20
_MOST_INPUTS_COMPARED = 20


@dataclass(frozen=True)
class StudyDesign:
    """A study whose groups are its independent units, and the columns that its arms depend on."""

    study: Study
    clusters: list[str] = field(default_factory=list)
    """The columns whose levels were assigned to an arm as a whole."""
    strata: list[str] = field(default_factory=list)
    """The columns that decide an arm within environments, as a stepped wedge's periods do."""
    doubtful: list[str] = field(default_factory=list)
    """The columns that go with an arm: either its strata, or its consequences."""
    notes: list[str] = field(default_factory=list)


def design_of(study: Study, arms: Collection[str], precede: Collection[str]) -> StudyDesign:
    """Check the study's groups, and each of its randomised `arms`, against its rows."""
    design = StudyDesign(study)
    for arm in study.columns(study.subset(arms)):
        for column in study.variables:
            if column.name not in arms and arm.varies and column.varies:
                design = _with_column(design, arm, column, column.name in precede)
    study, notes = design.study, design.notes
    for groups, note in _duplicates(study):
        study, notes = _joined(study, groups), [*notes, note]
    if len(np.unique(study.groups)) == len(study):
        for groups, note in _series(study):
            study, notes = _joined(study, groups), [*notes, note]
    return replace(design, study=study, notes=notes)


def _codes(*columns: NDArray[Any]) -> Indices:
    """An index for each distinct combination of values."""
    codes = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        own = np.unique(column, return_inverse=True)[1]
        codes = np.unique(codes * (own.max() + 1) + own, return_inverse=True)[1]
    return codes


def _joined(study: Study, groups: Indices) -> Study:
    """The study in which rows that share either kind of group are one."""
    rows, others = len(study), study.groups.max() + 1 + groups
    graph = coo_array((np.ones(rows), (study.groups, others)), shape=(others.max() + 1,) * 2)
    return replace(study, groups=_codes(connected_components(graph)[1][study.groups]))


def _with_column(design: StudyDesign, arm: Column, column: Column, is_earlier: bool) -> StudyDesign:
    whole, name = design.study, column.name
    rows = np.flatnonzero(arm.known & column.known)
    # Rows of one patient share an arm anyway.
    rows = (
        rows[np.unique(_codes(whole.groups[rows], column.values[rows]), return_index=True)[1]]
        if len(rows)
        else rows
    )
    if not len(rows) or np.ptp(arm.values[rows]) == 0:
        return design
    sites, arms, values = whole.environments[rows], _codes(arm.values[rows]), column.values[rows]
    levels, cells, options = _codes(values), _codes(sites, values), _codes(sites, arms)
    is_fixed_in_cells = _codes(cells, arms).max() == cells.max()
    decides_alone = _codes(levels, arms).max() == levels.max()
    # Under randomisation, each further row of a cell repeats its arm only by chance.
    shares = np.bincount(options)[options] / np.bincount(sites)[sites]
    repeats = np.log(shares).sum() - np.log(shares[np.unique(cells, return_index=True)[1]]).sum()
    if decides_alone and min(len(np.unique(levels[arms == each])) for each in np.unique(arms)) < 2:
        return design  # it only renames the arm, as its dose does
    if is_fixed_in_cells and repeats < np.log(TERM_LEVEL):
        own = np.where(
            column.known, column.values, -1e300 * (1 + np.arange(len(whole)) / len(whole))
        )
        groups = _codes(own) if decides_alone else _codes(whole.environments, own)
        note = (
            f"'{arm.name}' was assigned to each '{name}' as a whole"
            f"{'' if decides_alone else ' within environments'}, so those are the units of the "
            f"analysis: {groups.max() + 1:,} of them."
        )
        design = replace(design, study=_joined(whole, groups), notes=[*design.notes, note])
        if decides_alone:
            return replace(design, clusters=[*design.clusters, name])
        return replace(design, strata=[*design.strata, name])
    order = np.lexsort((values, sites))
    steps = np.count_nonzero(np.diff(options[order]))
    is_stepped = (
        is_fixed_in_cells and steps == options.max() and len(rows) > _ROWS_PER_STRATUM * steps
    )
    if is_stepped and np.count_nonzero(np.diff(arms[np.argsort(values)])) > arms.max():
        note = f"'{name}' decides '{arm.name}' within environments, so it is adjusted for."
        return replace(design, strata=[*design.strata, name], notes=[*design.notes, note])
    is_discrete = len(rows) >= _ROWS_PER_STRATUM * (levels.max() + 1)
    if is_discrete and not is_earlier and _depends_on(whole, arm, column):
        return replace(design, doubtful=[*design.doubtful, name])
    return design


def _depends_on(study: Study, arm: Column, column: Column) -> bool:
    """Whether the arm's shares differ with the column, within environments."""
    study = replace(study, variables=(column,), outcome=Category(arm))
    study = study.take(np.flatnonzero(arm.known & column.known))
    if arm.kind == "Real":
        study = replace(study, outcome=Real(study.outcome.column))
    fits = Regressions(study, LINEAR_LIMITS, stratified=True).fits(frozenset())
    tests = (fit.test(sample.basis.block(("line", (0,)))) for sample, fit in fits)
    return Evidence.among(tests).p_value < TERM_LEVEL


def _duplicates(study: Study) -> Iterator[tuple[Indices, str]]:
    """Identical rows, if they are far more than the columns' few values would give by chance."""
    if not study.variables:
        return
    distinct = [len(np.unique(variable.values)) for variable in study.variables]
    if max(distinct) == len(study):
        return
    inputs = [study.variables[index].values for index in np.argsort(distinct, kind="stable")]
    outcome = [column.values for column in (study.outcome.column, *study.outcome.others)]
    rest = _codes(study.environments, *outcome, *inputs[:-1])
    copies = _codes(rest, inputs[-1])
    by_chance = _codes(rest, np.random.default_rng(0).permutation(inputs[-1]))
    count = int(_codes(copies, study.groups).max() - copies.max())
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
    blocks = _codes(study.environments, positions // length)
    while _follows(np.bincount(blocks, noise)) > _SLIGHT and blocks.max() >= 2 * _FEWEST_BLOCKS:
        length *= 2
        blocks = _codes(study.environments, positions // length)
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
