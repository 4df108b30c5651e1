"""Simpson's reversal: an association that changes its sign inside every stratum."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import ndtr

from houdini.causal.structure.counts import classes_of
from houdini.causal.structure.records import Reversal
from houdini.common.columns import Column, Flags, Floats, Indices

# Where two variables are independent in two strata, both signs flip by chance in one case of four.
_REPORTING_LEVEL = 0.2
_FEWEST_ROWS = 4


def find_reversals(variables: Sequence[Column], adjacent: Flags) -> Iterator[Reversal]:
    """Check each pair with a common neighbour, within that neighbour's levels or quartiles."""
    has_sign = np.array([v.kind != "Category" or len(v.levels) == 2 for v in variables])
    for z, strata in enumerate(map(classes_of, variables)):
        neighbours = adjacent[z] & has_sign
        for x, y in np.argwhere(np.triu(np.outer(neighbours, neighbours), 1)).tolist():
            first, second = variables[x], variables[y]
            rows = first.known & second.known & (strata >= 0)
            if not rows.any():
                continue
            pair = np.array([first.values[rows], second.values[rows]])
            overall, _ = _correlations(pair, np.zeros(rows.sum(), np.intp))
            inside, sizes = _correlations(pair, strata[rows])
            if len(inside) < 2 or not (inside * overall < 0).all():
                continue
            p_value = _p_value(inside, sizes)
            if max(p_value, _p_value(overall, sizes.sum(keepdims=True))) < _REPORTING_LEVEL:
                yield Reversal(
                    variables=(first.name, second.name),
                    within=variables[z].name,
                    overall=overall[0],
                    in_strata=inside.tolist(),
                    p_value=p_value,
                )


def _correlations(pair: Floats, strata: Indices) -> tuple[Floats, Indices]:
    """The correlation and the size of each stratum in which both variables vary."""
    sizes = np.bincount(strata)
    means = np.array([np.bincount(strata, values) for values in pair]) / sizes.clip(min=1)
    x, y = pair - means.take(strata, axis=1)
    xx, yy, xy = (np.bincount(strata, values) for values in (x * x, y * y, x * y))
    usable = (sizes >= _FEWEST_ROWS) & (xx > 1e-12 * xx.sum()) & (yy > 1e-12 * yy.sum())
    return xy[usable] / np.sqrt(xx * yy)[usable], sizes[usable]


def _p_value(correlations: Floats, sizes: Indices) -> float:
    return float(2 * ndtr(-abs(correlations @ (sizes - 1)) / np.sqrt((sizes - 1).sum())))
