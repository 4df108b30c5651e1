"""Checks for properties of a study that limit its verdict, each reported as a note."""

from collections.abc import Collection, Iterator

import numpy as np
from scipy.special import ndtr

from houdini.causal.rules import TERM_LEVEL
from houdini.causal.study import Study
from houdini.common.columns import Column
from houdini.errors import HoudiniError, counted, listing
from houdini.regression.basis import Subset, collinear

_FEWEST_ROWS = 3
_SMALL_ENVIRONMENT = 10
_FEWEST_VALUES_TO_CUT = 3


def without_constants(study: Study, keeps_site_level: bool, notes: list[str]) -> Study:
    """The study without the variables that never vary, or only between environments."""
    if constant := [variable.name for variable in study.variables if not variable.varies]:
        notes.append(f"Not tested, as they have one value throughout: {listing(constant)}.")
    study = study.keeping(study.all_variables - study.subset(constant))
    site_level = [
        variable.name for variable in study.variables if not study.varies_within(variable)
    ]
    if keeps_site_level or not site_level:
        return study
    notes.append(
        f"Not tested, as they are constant within each environment: {listing(site_level)}. Their "
        "effect cannot be told from anything else in which the environments differ."
    )
    return study.keeping(study.all_variables - study.subset(site_level))


def cut_into_environments(study: Study) -> Subset:
    """The variables of which each environment holds a range of its own."""

    def is_cut(variable: Column) -> bool:
        values, codes = variable.values[variable.known], study.environments[variable.known]
        parts = [values[codes == code] for code in np.flatnonzero(np.bincount(codes))]
        lows, highs = np.array(sorted((part.min(), part.max()) for part in parts)).T
        if len(parts) < 2 or (highs[:-1] > lows[1:]).any():
            return False
        return bool(np.median([len(np.unique(part)) for part in parts]) >= _FEWEST_VALUES_TO_CUT)

    return frozenset(i for i, v in enumerate(study.variables) if v.kind != "Category" and is_cut(v))


def balanced_sample(study: Study, most: int, seed: int, notes: list[str]) -> Study:
    """At most so many rows, drawn at random.

    A rare outcome keeps all its events. Its other rows are then drawn at one rate everywhere, which
    changes every environment's odds alike. Otherwise the largest environments give up rows first.
    """
    if len(study) <= most:
        return study
    turns, cases = np.random.default_rng(seed).permutation(len(study)), study.outcome.cases()
    is_rare = np.zeros(len(study), bool) if cases is None else cases > 0
    if is_rare.mean() > 0.5 and study.outcome.column.levels:
        is_rare = ~is_rare
    if 0 < is_rare.sum() <= most / 4:
        order = np.lexsort((turns, ~is_rare))
        how = f"among them all {is_rare.sum():,} with the rarer outcome"
    else:
        order, sizes = np.lexsort((turns, study.environments)), np.bincount(study.environments)
        positions = np.arange(len(study)) - np.repeat(sizes.cumsum() - sizes, sizes)
        order = order[np.argsort(positions, kind="stable")]
        how = "as evenly from the environments as they allow"
    notes.append(f"Invariance was tested on a random {most:,} of the {len(study):,} rows, {how}.")
    return study.take(np.sort(order[:most]))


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


def caveats(study: Study, wholes: Collection[Collection[str]] = ()) -> Iterator[str]:
    """Notes on small environments, collinear variables and missing values."""
    cells = np.unique(study.environments * (study.groups.max() + 1) + study.groups)
    sizes = np.bincount(cells // (study.groups.max() + 1), minlength=len(study.environment_names))
    pairs = zip(study.environment_names, sizes.tolist(), strict=True)
    if small := [f"{name} ({size})" for name, size in pairs if 0 < size < _SMALL_ENVIRONMENT]:
        yield f"These environments have too few independent rows to say much: {listing(small)}."
    if alike := collinear([v for v in study.variables if v.name not in map(min, wholes)]):
        yield (
            f"These variables are duplicated or collinear: {listing(alike)}. One can stand in "
            "for another, which keeps it from being certified. Keep only those that you mean."
        )
    for variable in study.variables:
        if not variable.known.all():
            yield from _missing_caveats(study, variable)


def _missing_caveats(study: Study, variable: Column) -> Iterator[str]:
    name = variable.name
    note = f"Sets that hold '{name}' were tested on the {variable.known.sum():,} rows that have it."
    if variable.known.mean() < 0.5:
        note += " So they pass easily, which stops certificates. Drop it if it cannot be a cause."
    yield note
    lacking = sorted(
        set(study.environments.tolist()) - set(study.environments[variable.known].tolist())
    )
    if lacking:
        names = listing(study.environment_names[code] for code in lacking)
        yield f"'{name}' is never recorded in {names}, so those cannot reject a set that holds it."
    gaps, *scores = study.within(np.vstack([variable.missing, study.outcome_scores()]))
    products = gaps * np.array(scores)
    z_scores = products.sum(axis=1) / (np.linalg.norm(products, axis=1) + 1e-12)
    if (p_value := 2 * len(scores) * ndtr(-np.abs(z_scores).max())) < TERM_LEVEL:
        yield (
            f"Within environments, whether '{name}' is recorded goes with the outcome "
            f"(p = {p_value:.1g}). If the outcome itself decides that, the causes can "
            "fail the test, and the error rate does not hold."
        )
