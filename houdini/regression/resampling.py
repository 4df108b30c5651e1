"""Resampling rows by group, since the rows of one patient are not independent."""

from collections.abc import Iterator

import numpy as np

from houdini.common.columns import Floats, Indices


class Resampler:
    """Draws samples of rows, as positions in `groups`, that keep each group whole."""

    def __init__(self, groups: Indices, seed: int = 0) -> None:
        names, self._group_of_row = np.unique(groups, return_inverse=True)
        self.n_groups, self._seed = len(names), seed

    def bootstrap(self, samples: int) -> Iterator[Indices]:
        """Each sample draws as many groups as there are, with replacement."""
        rng, rows = np.random.default_rng(self._seed), np.arange(len(self._group_of_row))
        for _ in range(samples):
            drawn = rng.integers(self.n_groups, size=self.n_groups)
            yield rows.repeat(np.bincount(drawn, minlength=self.n_groups)[self._group_of_row])

    def jackknife(self, most_blocks: int) -> Iterator[Indices]:
        """Each sample leaves out one random block of groups."""
        blocks = min(most_blocks, self.n_groups)
        block_of_group = np.random.default_rng(self._seed).permutation(self.n_groups) % blocks
        for block in range(blocks):
            yield np.flatnonzero(block_of_group[self._group_of_row] != block)


def design_effect(scores: Floats, groups: Indices) -> float:
    """How many rows count as one, from `[rows, regressors]` scores: their median inflation."""
    if len(np.unique(groups)) == len(groups):
        return 1.0
    centred = scores - scores.mean(axis=0)
    ratios = [
        np.square(np.bincount(groups, column)).sum() / (column @ column)
        for column in centred.T
        if column.any()
    ]
    return max(1.0, float(np.median(ratios or [1])))
