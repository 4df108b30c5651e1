"""Noticing a column that some environments record in another unit, or in other words."""

import numpy as np

from houdini.common.columns import Column
from houdini.errors import listing
from houdini.tasks.tables.table import Table

_FEWEST_ROWS = 10
_LEAST_FACTOR = 8  # the commonest changes of a laboratory's unit are by 10 or more
_MOST_STRETCH = 2  # another unit leaves the relative spread as it is


def check_across_sites(table: Table, column: Column, environment: Column) -> None:
    if column.levels:
        _check_levels(table, column, environment)
    elif column.name not in table.as_is and (column.values[column.known] >= 0).all():
        _check_scale(table, column, environment)


def _check_scale(table: Table, column: Column, environment: Column) -> None:
    is_positive = column.values > 0
    logs, sites = (
        np.log(column.values[is_positive]),
        environment.values[is_positive].astype(np.intp),
    )
    sizes = np.bincount(sites, minlength=len(environment.levels))
    codes = np.flatnonzero(sizes >= _FEWEST_ROWS)
    if len(codes) < 2:
        return
    centres = np.bincount(sites, logs)[codes] / sizes[codes]
    order = np.argsort(centres)
    gaps = np.diff(centres[order])
    if gaps.max() < np.log(_LEAST_FACTOR):
        return
    lower, upper = np.split(codes[order], [gaps.argmax() + 1])
    low, high = logs[np.isin(sites, lower)], logs[np.isin(sites, upper)]
    if max(low.std(), high.std()) >= _MOST_STRETCH * min(low.std(), high.std()):
        return
    factor = f"{np.exp(high.mean() - low.mean()):.2g}"
    odd, ratio = (
        (upper, f"{float(factor):g} times")
        if len(high) < len(low)
        else (lower, f"1/{float(factor):g} of")
    )
    names = listing((environment.levels[code] for code in odd), 5)
    finding = f"is on another scale in {names}, about {ratio} its values elsewhere"
    remedy = (
        f"Convert it to one unit. If the difference is real, {table.route.to_accept(column.name)}."
    )
    if np.quantile(low, 0.9) < np.quantile(high, 0.1):
        raise table.error(column.name, None, f"it {finding}. {remedy}")
    table.doubt(f"'{column.name}' {finding}. {remedy}")


def _check_levels(table: Table, column: Column, environment: Column) -> None:
    occurs = np.zeros((len(environment.levels), len(column.levels)), bool)
    occurs[
        environment.values[column.known].astype(np.intp),
        column.values[column.known].astype(np.intp),
    ] = True
    is_local = occurs.sum(axis=0) == 1
    is_apart = (occurs.sum(axis=1) > 1) & ~(occurs & ~is_local).any(axis=1)
    for site in np.flatnonzero(is_apart)[:1] if (occurs.any(axis=1).sum() > 1) else ():
        levels = listing(np.array(column.levels)[occurs[site]].tolist(), 5)
        table.doubt(
            f"'{column.name}': the levels {levels} occur only in {environment.levels[site]}, which "
            "has no others, so they cannot be compared with the rest. If they are other spellings, "
            "write them as the other environments do."
        )
