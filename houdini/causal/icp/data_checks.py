"""Checks for properties of a study that limit its verdict, each reported as a note."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from houdini.causal.invariance.relevance import relevance
from houdini.causal.regressions import Regressions
from houdini.causal.study import Study
from houdini.common.columns import Column
from houdini.errors import HoudiniError, counted, listing
from houdini.regression.basis import collinear

MOST_ROWS_TESTED = 100_000
_FEWEST_ROWS = 3
_SMALL_ENVIRONMENT = 10
_INFORMATIVE_MISSINGNESS = 0.001


def without_constants(study: Study, notes: list[str]) -> Study:
    """The study without its constant variables, which are reported in `notes`."""
    if constant := [variable.name for variable in study.variables if not variable.varies]:
        notes.append(f"Not tested, as they have one value throughout: {listing(constant)}.")
    return replace(study, variables=tuple(v for v in study.variables if v.varies))


def balanced_sample(study: Study, seed: int, notes: list[str]) -> Study:
    """At most so many rows, drawn at random. The largest environments give up theirs first.

    That many already measure a shift to about the least tolerance, and more cost gigabytes.
    """
    if len(study) <= MOST_ROWS_TESTED:
        return study
    turns = np.random.default_rng(seed).permutation(len(study))
    order, sizes = np.lexsort((turns, study.environments)), np.bincount(study.environments)
    positions = np.arange(len(study)) - np.repeat(sizes.cumsum() - sizes, sizes)
    notes.append(
        f"Invariance was tested on a random {MOST_ROWS_TESTED:,} of the {len(study):,} rows, as "
        "evenly from the environments as they allow."
    )
    return study.take(np.sort(order[np.argsort(positions, kind="stable")[:MOST_ROWS_TESTED]]))


def complete_independent_rows(study: Study, method: str, notes: list[str]) -> Study:
    """Keep the rows that the published methods can use: complete, and one for each group.

    Environments with too few such rows are dropped. `notes` gets a line for each omission.
    """
    rows = np.flatnonzero(study.complete(study.all_variables))
    if incomplete := len(study) - len(rows):
        notes.append(
            f"The {method} method left out {counted(incomplete, 'row')} with missing values."
        )
    firsts = np.sort(np.unique(study.groups[rows], return_index=True)[1])
    if len(firsts) < len(rows):
        notes.append(f"The {method} method needs independent rows, and used each group's first.")
    rows = rows[firsts]
    sizes = np.bincount(study.environments[rows], minlength=len(study.environment_names))
    if tiny := [
        n for n, size in zip(study.environment_names, sizes, strict=True) if size < _FEWEST_ROWS
    ]:
        notes.append(f"Left out, with fewer than {_FEWEST_ROWS} usable rows: {listing(tiny)}.")
    rows = rows[sizes[study.environments[rows]] >= _FEWEST_ROWS]
    if not len(rows) or np.ptp(study.outcome.values[rows]) == 0:
        raise HoudiniError(
            f"The {method} method has too few rows to work with. {' '.join(notes)} Use the default "
            "method, auto, or drop the inputs with the most missing values."
        )
    return study if len(rows) == len(study) else study.take(rows)


def caveats(study: Study) -> Iterator[str]:
    """Notes on small environments, collinear variables and missing values."""
    cells = np.unique(study.environments * (study.groups.max() + 1) + study.groups)
    sizes = np.bincount(cells // (study.groups.max() + 1), minlength=len(study.environment_names))
    pairs = zip(study.environment_names, sizes.tolist(), strict=True)
    if small := [f"{name} ({size})" for name, size in pairs if 0 < size < _SMALL_ENVIRONMENT]:
        yield f"These environments have too few independent rows to say much: {listing(small)}."
    if alike := collinear(study.variables):
        yield (
            f"These variables are duplicated or collinear: {listing(alike)}. One can stand in "
            "for another, which keeps it from being certified. Keep only those that you mean."
        )
    for variable in study.variables:
        if not variable.known.all():
            yield from _missing_caveats(study, variable)


def _missing_caveats(study: Study, variable: Column) -> Iterator[str]:
    name = variable.name
    yield f"Sets that hold '{name}' were tested on the {variable.known.sum():,} rows that have it."
    lacking = sorted(
        set(study.environments.tolist()) - set(study.environments[variable.known].tolist())
    )
    if lacking:
        names = listing(study.environment_names[code] for code in lacking)
        yield f"'{name}' is never recorded in {names}, so those cannot reject a set that holds it."
    indicator = Column("", "Bool", variable.missing.astype(float))
    regressions = Regressions(replace(study, variables=(indicator,)), stratified=True)
    evidence = relevance(regressions, 0, frozenset())
    if evidence.p_value < _INFORMATIVE_MISSINGNESS:
        yield (
            f"Within environments, whether '{name}' is recorded goes with the outcome "
            f"(p = {evidence.p_value:.1g}). If the outcome itself decides that, the causes can "
            "fail the test, and the error rate does not hold."
        )
