"""Choosing a few of many regressors for a least-squares fit."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from houdini.common.columns import Floats
from houdini.formulas.structure.growing import orthonormal

Support: TypeAlias = tuple[int, ...]
_WIDTH, _KEPT, _ELIMINATED = 5, 2, 64


def supports(
    regressors: NDArray[Any],
    prices: Floats,
    target: Floats,
    held: Callable[[Support], Floats],
    most: int,
    groups: Sequence[int] = (),
) -> Iterator[Support]:
    """The best few sets of each size, by a beam search with swaps.

    `regressors` is `[count, rows]`, in single precision.
    A set's score is its negative log-likelihood, plus its members' `prices` in nats.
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
            explained = np.square(own[0]) / (novelty + 1e-30) / left(support)
            gains = -len(target) / 2 * np.log1p(-explained.clip(max=1 - 1e-6)) - prices
            best = [*np.argpartition(-gains, min(_KEPT, len(gains) - 1))[:_KEPT]]
            best += [a + gains[a:b].argmax() for a, b in pairwise(groups) if a < b and not support]
            extended[support] = [tuple(sorted({*support, int(index)})) for index in best]
        return {larger for support in chosen for larger in extended[support]}

    def left(support: Support) -> float:
        if support not in losses:
            basis = orthonormal(held(support))
            losses[support] = float(np.square(target - basis @ target @ basis).sum())
        return losses[support] + 1e-300

    def loss(support: Support) -> tuple[float, Support]:
        return len(target) / 2 * np.log(left(support)) + prices[list(support)].sum(), support

    level: list[Support] = [()]
    for size in range(1, most + 1):
        level = sorted(extend(level[: _WIDTH if size > 2 else 3 * _WIDTH]), key=loss)
        for _ in range(2 if size > 1 else 0):
            level = sorted(
                {*level, *extend([*combinations(level[0], len(level[0]) - 1)])}, key=loss
            )
        yield from level[: 2 * _WIDTH if size == 1 else _KEPT]


def eliminated(units: Floats, prices: Floats, target: Floats, most: int) -> Iterator[Support]:
    """The small sets that are left as the cheapest regressors are dropped, one at a time.

    It finds summands that fit only together, which a forward search passes by.
    """
    kept = np.argsort(prices, kind="stable")[: min(_ELIMINATED, len(target) // 3)]
    while len(kept) > 1:
        own = units[kept]
        inverse = np.linalg.inv(own @ own.T + 1e-12 * np.eye(len(kept)))
        beta = inverse @ (own @ target)
        noise = np.square(target - beta @ own).mean() + 1e-300
        kept = np.delete(kept, np.argmin(beta**2 / inverse.diagonal() / noise / 2 - prices[kept]))
        if len(kept) <= most:
            yield tuple(kept.tolist())
