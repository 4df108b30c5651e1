"""Which variables may stand in for something in an input that the tests cannot hold fixed."""

from collections.abc import Collection, Iterator

import numpy as np
from scipy.special import fdtrc

from houdini.causal.study import Study
from houdini.common.columns import Floats
from houdini.common.thinning import thinned

_MOST_ROWS, _MOST_DIRECTIONS, _ROWS_A_DIRECTION, _MOST_LEVELS = 5000, 40, 8, 20


def explained_by(
    descriptors: Floats, summaries: Collection[str], study: Study, level: float
) -> Iterator[str]:
    """The other variables that the descriptors predict, within environments and given summaries.

    `descriptors` is `[descriptors, rows]`. It is an F-test on their principal components.
    """
    own = study.subset(summaries)
    rows = thinned(np.flatnonzero(study.complete(own)), _MOST_ROWS)
    study = study.take(rows)
    known = np.vstack(
        [np.zeros((0, len(rows))), *(_numbers(c.values, c.levels) for c in study.columns(own))]
    )
    held = _directions(study.within(known), len(known))
    centred = study.within(descriptors[:, rows])
    scaled = centred / np.maximum(centred.std(axis=1, keepdims=True), 1e-12)
    count = min(_MOST_DIRECTIONS, len(rows) // _ROWS_A_DIRECTION)
    directions = _directions(scaled - scaled @ held.T @ held, count)
    freedom = len(rows) - len(np.unique(study.environments)) - len(held) - len(directions)
    if freedom < 1 or not len(directions):
        return
    for variable in study.columns(study.all_variables - own):
        values = study.within(_numbers(variable.values, variable.levels))
        total = np.square(values - values @ held.T @ held).sum(axis=1)
        explained = np.square(values @ directions.T).sum(axis=1)
        ratios = explained / len(directions) / np.maximum((total - explained) / freedom, 1e-300)
        p_values = fdtrc(len(directions), freedom, ratios[total > 1e-9].clip(min=0))
        if p_values.min(initial=1) * len(values) < level:
            yield variable.name


def _numbers(values: Floats, levels: tuple[str, ...]) -> Floats:
    """`[columns, rows]`, with the mean for a missing number."""
    if levels:
        return np.equal(values, np.arange(min(len(levels), _MOST_LEVELS))[:, None]).astype(float)
    known = values[~np.isnan(values)] if not np.isnan(values).all() else np.zeros(1)
    scores: Floats = np.nan_to_num(values - known.mean())[None] / (known.std() or 1)
    return scores


def _directions(rows: Floats, count: int) -> Floats:
    """An orthonormal basis of up to that many of the rows' principal components."""
    if not len(rows) or not count:
        return rows[:0]
    values, vectors = np.linalg.eigh(rows @ rows.T)
    kept = np.flatnonzero(values > 1e-8 * rows.shape[1])[-count:]
    directions: Floats = (vectors[:, kept] / np.sqrt(values[kept])).T @ rows
    return directions
