"""Checking a declared randomisation against the table: what decides each row's arm."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from houdini.causal.design.dependence import codes_of, joined, with_dependent_rows_grouped
from houdini.causal.regressions import Regressions
from houdini.causal.rules import TERM_LEVEL
from houdini.causal.study import Study
from houdini.common.columns import Column, Indices
from houdini.outcomes.classes import Category
from houdini.outcomes.real import Real
from houdini.regression.basis import LINEAR_LIMITS
from houdini.regression.score_tests import Evidence

_ROWS_PER_STRATUM = 20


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
            if column.name not in arms:
                design = _with_column(design, arm, column, column.name in precede)
    study, notes = with_dependent_rows_grouped(design.study)
    return replace(design, study=study, notes=[*design.notes, *notes])


def role_in_assignment(
    arm: Column, column: Column, environments: Indices, groups: Indices
) -> Literal["clusters", "periods", "time", "unknown", "none"]:
    """How the column decides the arm: by its levels, by those within environments, or by a step.

    It has no role if it only renames the arm, as a dose does, and an unknown one otherwise.
    """
    rows = np.flatnonzero(arm.known & column.known)
    if not arm.take(rows).varies or not column.take(rows).varies:
        return "none"
    # The rows of one group may share an arm anyway.
    rows = rows[np.unique(codes_of(groups[rows], column.values[rows]), return_index=True)[1]]
    sites, arms, values = environments[rows], codes_of(arm.values[rows]), column.values[rows]
    levels, cells, options = codes_of(values), codes_of(sites, values), codes_of(sites, arms)
    if codes_of(cells, arms).max() > cells.max():
        return "unknown"
    decides_alone = codes_of(levels, arms).max() == levels.max()
    if decides_alone and np.bincount(arms[np.unique(levels, return_index=True)[1]]).min() < 2:
        return "none"
    # Under randomisation, each further row of a cell repeats its arm only by chance.
    chances = np.log(np.bincount(options)[options] / np.bincount(sites)[sites])
    if chances.sum() - chances[np.unique(cells, return_index=True)[1]].sum() < np.log(TERM_LEVEL):
        return "clusters" if decides_alone else "periods"
    steps = np.count_nonzero(np.diff(options[np.lexsort((values, sites))]))
    is_stepped = steps == options.max() and len(rows) > _ROWS_PER_STRATUM * steps
    is_staggered = np.count_nonzero(np.diff(arms[np.argsort(values)])) > arms.max()
    return "time" if is_stepped and is_staggered else "unknown"


def _with_column(design: StudyDesign, arm: Column, column: Column, is_earlier: bool) -> StudyDesign:
    study, name = design.study, column.name
    role = role_in_assignment(arm, column, study.environments, study.groups)
    if role in ("none", "unknown"):
        is_discrete = len(study) >= _ROWS_PER_STRATUM * len(np.unique(column.values))
        if role == "unknown" and is_discrete and not is_earlier and _depends_on(study, arm, column):
            return replace(design, doubtful=[*design.doubtful, name])
        return design
    if role == "time":
        note = f"'{name}' decides '{arm.name}' within environments, so it is adjusted for."
        return replace(design, strata=[*design.strata, name], notes=[*design.notes, note])
    units = codes_of(column.values, np.arange(len(study)) * column.missing, column.missing)
    where, clusters, strata = "", [*design.clusters, name], design.strata
    if role == "periods":
        units = codes_of(study.environments, units)
        where, clusters, strata = " within environments", design.clusters, [*design.strata, name]
    note = (
        f"'{arm.name}' was assigned to each '{name}' as a whole{where}, so those are the units of "
        f"the analysis: {units.max() + 1:,} of them."
    )
    return StudyDesign(
        joined(study, units), clusters, strata, design.doubtful, [*design.notes, note]
    )


def _depends_on(study: Study, arm: Column, column: Column) -> bool:
    """Whether the arm's shares differ with the column, within environments."""
    study = replace(study, variables=(column,), outcome=Category(arm))
    study = study.take(np.flatnonzero(arm.known & column.known))
    if arm.kind == "Real":
        study = replace(study, outcome=Real(study.outcome.column))
    fits = Regressions(study, LINEAR_LIMITS, stratified=True).fits(frozenset())
    tests = (fit.test(sample.basis.block(("line", (0,)))) for sample, fit in fits)
    return Evidence.among(tests).p_value < TERM_LEVEL
