"""Choosing a few of many regressors for a least-squares fit, by a beam search with swaps."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from houdini.common.columns import Floats
from houdini.formulas.structure.growing import orthonormal

Support: TypeAlias = tuple[int, ...]
_WIDTH, _KEPT = 5, 2


def supports(
    regressors: NDArray[Any],
    target: Floats,
    held: Callable[[Support], Floats],
    most: int,
    groups: Sequence[int] = (),
) -> Iterator[Support]:
    """The best few sets of each size. `regressors` is `[count, rows]`, in single precision.

    `held` gives all the columns that a set brings into the fit. `groups` are the edges of
    groups of regressors, of which each gets its best into the first step.
    """
    squares = np.einsum("ij,ij->i", regressors, regressors)
    losses: dict[Support, float] = {}
    extended: dict[Support, list[Support]] = {}

    def extend(chosen: Sequence[Support]) -> set[Support]:
        new = [support for support in chosen if support not in extended]
        bases = [orthonormal(held(support)) for support in new]
        residuals = [target - basis @ target @ basis for basis in bases]
        blocks = [np.vstack(pair) for pair in zip(residuals, bases, strict=True)]
        # One product for all, since reading the regressors takes longer than multiplying them.
        products = np.vstack([target[None][:0], *blocks]).astype(np.float32) @ regressors.T
        ends = np.cumsum([len(block) for block in blocks], dtype=int)
        for support, own in zip(new, np.split(products, ends[:-1]), strict=False):
            novelty = np.maximum(squares - np.einsum("ij,ij->j", own[1:], own[1:]), 1e-5 * squares)
            gains = np.square(own[0]) / (novelty + 1e-30)
            best = [*np.argpartition(-gains, min(_KEPT, len(gains) - 1))[:_KEPT]]
            best += [a + gains[a:b].argmax() for a, b in pairwise(groups) if a < b and not support]
            extended[support] = [tuple(sorted({*support, int(index)})) for index in best]
        return {larger for support in chosen for larger in extended[support]}

    def loss(support: Support) -> tuple[float, Support]:
        if support not in losses:
            basis = orthonormal(held(support))
            losses[support] = float(np.square(target - basis @ target @ basis).sum())
        return losses[support], support

    level: list[Support] = [()]
    for size in range(1, most + 1):
        level = sorted(extend(level[:_WIDTH]), key=loss)
        for _ in range(2 if size > 1 else 0):
            level = sorted(
                {*level, *extend([*combinations(level[0], len(level[0]) - 1)])}, key=loss
            )
        yield from level if size == 1 else level[:_KEPT]
