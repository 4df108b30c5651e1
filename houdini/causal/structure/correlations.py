"""Tests by partial correlation: Fisher's z, and its extension to mixed columns."""

from collections.abc import Sequence
from functools import lru_cache
from typing import final

import numpy as np
from scipy.special import betainc, chdtrc, ndtr, ndtri

from houdini.causal.structure.independence import UNKNOWN, IndependenceTest
from houdini.causal.structure.records import Strength
from houdini.common.columns import Column, Floats, Indices
from houdini.regression.basis import Expansion, knots_for

_DETERMINED = 1e-10  # a set determines a variable if it leaves this share of its variance


class _Correlations:
    """Correlation matrices of the variables' functions, for each pattern of missing values."""

    def __init__(self, variables: Sequence[Column], functions: Floats) -> None:
        self.variables, self.functions = variables, functions
        self.incomplete = np.array([column.missing.any() for column in variables])
        self._on_rows_with = lru_cache(maxsize=64)(self._compute)

    def among(self, indices: Sequence[int]) -> tuple[Floats, int]:
        """The matrix, and how many rows have all of these variables."""
        return self._on_rows_with(frozenset(index for index in indices if self.incomplete[index]))

    def _compute(self, incomplete: frozenset[int]) -> tuple[Floats, int]:
        rows = np.ones(self.functions.shape[1], dtype=bool)
        for index in incomplete:
            rows &= self.variables[index].known
        values = self.functions[:, rows]
        centred = values - values.sum(axis=1, keepdims=True) / max(values.shape[1], 1)
        norms = np.linalg.norm(centred, axis=1, keepdims=True)
        is_constant = norms <= 1e-13 * np.linalg.norm(values, axis=1, keepdims=True)
        unit = centred / np.where(is_constant, np.inf, norms)
        return unit @ unit.T, values.shape[1]


def _swept(matrices: Floats, count: int) -> tuple[Floats, Indices]:
    """The covariances after partialling out the first `count` functions, and the rank of those.

    A batch of matrices runs along the last axis.
    """
    rank = np.zeros(matrices.shape[2:], np.intp)
    for _ in range(count):
        pivot, column = matrices[0, 0], matrices[0, 1:]
        is_new = pivot > _DETERMINED
        matrices = matrices[1:, 1:] - column[:, None] * (column / np.where(is_new, pivot, np.inf))
        rank += is_new
    return matrices, rank


def _correlation(residual: Floats) -> Floats:
    """The partial correlation of the first and last functions. NaN if the set determines either."""
    first, last = residual[0, 0], residual[-1, -1]
    product = np.where(np.minimum(first, last) > _DETERMINED, first * last, np.nan)
    correlation: Floats = residual[0, -1] / np.sqrt(product)
    return correlation.clip(-1 + 1e-15, 1 - 1e-15)


def _with_interval(correlation: float, dof: int) -> Strength:
    if np.isnan(correlation) or dof <= 0:
        return UNKNOWN
    low, high = np.tanh(np.arctanh(correlation) + ndtri([0.025, 0.975]) / dof**0.5)
    return Strength(strength=correlation, low=low, high=high)


@final
class FisherZ(IndependenceTest):
    """Fisher's z test of a partial correlation."""

    measure = "partial correlation"
    assumption = "Relations are linear, and the noise is about Gaussian."
    batch_size = 2048

    def __init__(self, variables: Sequence[Column]) -> None:
        super().__init__(variables)
        values = np.array([np.nan_to_num(column.values) for column in variables])
        self.correlations = _Correlations(variables, values)
        self.cost = 50 if self.correlations.incomplete.any() else 1

    def p_values(self, x: int, y: int, sets: Indices) -> Floats:
        correlations, dof = self._partial(x, y, sets)
        z_scores = np.arctanh(correlations) * np.sqrt(np.where(dof > 0, dof, np.nan))
        p_values: Floats = 2 * ndtr(-np.abs(z_scores))
        return p_values

    def strength(self, x: int, y: int, given: Sequence[int]) -> Strength:
        correlations, dof = self._partial(x, y, np.array([given], np.intp))
        return _with_interval(correlations[0], dof[0])

    def _partial(self, x: int, y: int, sets: Indices) -> tuple[Floats, Indices]:
        index = np.empty((sets.shape[1] + 2, len(sets)), np.intp)
        index[:-2], index[-2], index[-1] = sets.T, x, y
        if self.correlations.incomplete[sets].any():
            per_set = [(members, *self.correlations.among(members)) for members in index.T.tolist()]
            matrices = np.stack(
                [matrix[np.ix_(members, members)] for members, matrix, _ in per_set], axis=-1
            )
            rows = np.array([count for _, _, count in per_set])
        else:
            matrix, count = self.correlations.among((x, y))
            matrices, rows = matrix.take(index[:, None] * len(matrix) + index), np.array(count)
        residual, rank = _swept(matrices, sets.shape[1])
        return _correlation(residual), rows - rank - 3


@final
class Mixed(IndependenceTest):
    """Wilks' test between two variables' values or levels, after an additive fit on the set."""

    measure = "partial correlation"
    assumption = "Direct effects show as a trend or between levels, and a set's effects add up."

    def __init__(self, variables: Sequence[Column]) -> None:
        super().__init__(variables)
        rows = len(variables[0].values)
        expansions = [Expansion(v, knots_for(rows), np.zeros(rows, np.intp)) for v in variables]
        tested = list(map(_tested, variables))
        held = [np.vstack([expansion.line, expansion.curve]) for expansion in expansions]
        ends = np.cumsum([0, *map(len, [*tested, *held])])
        positions = list(map(np.arange, ends, ends[1:]))
        self.tested, self.held = positions[: len(variables)], positions[len(variables) :]
        self.correlations = _Correlations(variables, np.vstack([*tested, *held]))

    def p_values(self, x: int, y: int, sets: Indices) -> Floats:
        return np.array([self._p_value(x, y, given) for given in sets.tolist()])

    def strength(self, x: int, y: int, given: Sequence[int]) -> Strength:
        """The partial correlation. A Category uses the level that gives the strongest one."""
        residual, dof = self._residual_covariance(x, y, given)
        width = len(self.tested[x])
        pairs = np.array([(a, b) for a in range(width) for b in range(width, len(residual))])
        correlations = _correlation(residual[pairs.T[:, None], pairs.T])
        return _with_interval(
            correlations[np.nan_to_num(np.abs(correlations), nan=-1).argmax()], dof - 2
        )

    def _residual_covariance(self, x: int, y: int, given: Sequence[int]) -> tuple[Floats, int]:
        matrix, rows = self.correlations.among((x, y, *given))
        index = np.concatenate([*(self.held[i] for i in given), self.tested[x], self.tested[y]])
        residual, rank = _swept(matrix[np.ix_(index, index)], sum(len(self.held[i]) for i in given))
        return residual, rows - 1 - int(rank)

    def _p_value(self, x: int, y: int, given: Sequence[int]) -> float:
        residual, dof = self._residual_covariance(x, y, given)
        width = len(self.tested[x])
        first, second = _whitening(residual[:width, :width]), _whitening(residual[width:, width:])
        sizes = first.shape[1], second.shape[1]
        if not min(sizes) or dof <= sum(sizes):
            return np.nan
        shared = np.linalg.svd(first.T @ residual[:width, width:] @ second, compute_uv=False) ** 2
        unshared = (1 - shared).clip(1e-15, 1)
        if min(sizes) == 1:  # the F test, and otherwise Bartlett's approximation
            return float(betainc((dof - max(sizes)) / 2, max(sizes) / 2, unshared[0]))
        statistic = -(dof - (sum(sizes) + 1) / 2) * np.log(unshared).sum()
        return float(chdtrc(sizes[0] * sizes[1], statistic))


def _tested(column: Column) -> Floats:
    if column.kind == "Category":
        return np.array([column.values == v for v in np.unique(column.values[column.known])], float)
    return np.nan_to_num(column.values)[None]


def _whitening(covariance: Floats) -> Floats:
    values, vectors = np.linalg.eigh(covariance)
    kept: Floats = vectors[:, values > _DETERMINED] / np.sqrt(values[values > _DETERMINED])
    return kept
