"""Linear ICP (Peters, Bühlmann and Meinshausen, 2016), from one Gram matrix for each environment.

A set passes if its pooled least-squares residuals have the same mean (Welch's test) and variance
(the F test) in each environment as in the others. Sets are reached by Gram–Schmidt, doubling the
batch with each variable, so that no set needs a solve or a pass over the rows. That is why it does
not use `regression.fit`, which would take a million solves for 20 variables.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import fdtr, ndtri, stdtr

from houdini.causal.invariance.protocol import Departures, InvarianceTest, residual_departures
from houdini.causal.study import Study
from houdini.common.columns import Flags, Floats, Indices
from houdini.common.progress import Progress
from houdini.regression.basis import Subset

_BATCH = 2**12
_COLLINEAR = 1e-12
_EXACT_FIT = 1e-12


class _SetFits(NamedTuple):
    """Regressions on several sets. A combination of columns is a vector of their coefficients."""

    pending: Floats
    """`[sets, columns left, columns]`: later columns' and the outcome's residuals on each set."""
    inverse: Floats
    """`[sets, columns]`: the diagonal of the inverse of each set's Gram matrix."""
    codes: Indices
    """Each set as a bit mask."""
    dof: Indices


class LinearIcp:
    """Tests every subset of `pool`, which holds indices of the study's variables.

    The study must have no missing values, and at least three rows in each environment.
    """

    def __init__(self, study: Study, pool: Sequence[int]) -> None:
        self.study, self.pool = study, list(pool)
        self.names: list[str] = []
        self.widths: list[int] = []
        columns: list[Floats] = []
        for variable in (study.variables[index] for index in pool):
            if variable.kind == "Real":
                encoded = {variable.name: variable.values}
            else:
                codes = np.unique(variable.values).astype(int)[1:]
                encoded = {
                    f"{variable.name}={variable.levels[v]}": 1.0 * (variable.values == v)
                    for v in codes
                }
            self.names += encoded
            self.widths.append(len(encoded))
            columns += encoded.values()
        data = np.column_stack([*columns, study.outcome.values])
        self.scales = np.where(np.ptp(data, axis=0) > 0, data.std(axis=0), np.inf)
        data = self.data = (data - data.mean(axis=0)) / self.scales
        parts = [data[study.environments == code] for code in np.unique(study.environments)]
        self.counts = np.array([len(part) for part in parts], dtype=float)
        self.sums = np.array([part.sum(axis=0) for part in parts])
        self.grams = np.array([part.T @ part for part in parts])
        self.gram = self.grams.sum(axis=0)

    def all_p_values(self) -> Floats:
        """The p-value of each subset of the pool, at the position of its bit mask."""
        p_values = np.empty(2 ** len(self.pool))
        for batch in self._batches(self._empty_set(), 0):
            p_values[batch.codes] = self.p_values(batch.pending[:, 0])
        return p_values

    def intervals(self, passes: Flags, alpha: float) -> dict[str, tuple[float, float]]:
        """For each coefficient, the union of its intervals over the sets that pass."""
        low, high = np.full(len(self.gram), np.inf), np.full(len(self.gram), -np.inf)
        for batch in self._batches(self._empty_set(), 0):
            passed = passes[batch.codes]
            residuals = batch.pending[passed, 0]
            squares = np.vecdot(residuals @ self.gram, residuals).clip(min=0)
            variance = squares / batch.dof[passed].clip(min=1)
            margin = ndtri(1 - alpha / 4) * np.sqrt(variance[:, None] * batch.inverse[passed])
            low = np.minimum(low, (-residuals - margin).min(axis=0, initial=np.inf))
            high = np.maximum(high, (-residuals + margin).max(axis=0, initial=-np.inf))
        if np.isinf(low).any():
            return {}
        units = self.scales[-1] / self.scales
        bounds = zip((low * units + 0).tolist(), (high * units + 0).tolist(), strict=True)
        return dict(zip(self.names, bounds, strict=False))

    def residual(self) -> Floats:
        """`[1, columns]`: the outcome's residual on the whole pool, as coefficients of columns."""
        batch = self._empty_set()
        for _ in self.names:
            batch = self._sweep(batch)
        return batch.pending[:, 0]

    def _empty_set(self) -> _SetFits:
        width, none = len(self.gram), np.zeros(1, dtype=np.intp)
        return _SetFits(np.eye(width)[None], np.zeros((1, width)), none, none + len(self.study) - 1)

    def _batches(self, batch: _SetFits, depth: int) -> Iterator[_SetFits]:
        if depth == len(self.pool):
            yield batch
            return
        width = self.widths[depth]
        without = _SetFits(batch.pending[:, width:], batch.inverse, batch.codes, batch.dof)
        for _ in range(width):
            batch = self._sweep(batch)
        halves = [
            without,
            _SetFits(batch.pending, batch.inverse, batch.codes | 1 << depth, batch.dof),
        ]
        if len(batch.codes) < _BATCH:
            halves = [_SetFits(*(np.concatenate(pair) for pair in zip(*halves, strict=True)))]
        for half in halves:
            yield from self._batches(half, depth + 1)

    def _sweep(self, batch: _SetFits) -> _SetFits:
        """Add the next column to every set. One that a set already spans changes nothing."""
        pivot, rest = batch.pending[:, 0], batch.pending[:, 1:]
        image = pivot @ self.gram
        size = np.vecdot(image, pivot)
        adds = size > _COLLINEAR * len(self.study)
        unit = pivot / np.where(adds, size, np.inf)[:, None]
        rest = rest - np.vecdot(rest, image[:, None])[..., None] * unit[:, None]
        return _SetFits(rest, batch.inverse + pivot * unit, batch.codes, batch.dof - adds)

    def p_values(self, residuals: Floats) -> Floats:
        """The p-value of each set, from the coefficients of its residual: `[sets, columns]`."""
        sums = residuals @ self.sums.T
        squares = np.stack([np.vecdot(residuals @ gram, residuals) for gram in self.grams], axis=1)
        inside, outside = self.counts, self.counts.sum() - self.counts
        inside_mean, inside_var = _moments(inside, sums, squares)
        rest = (x.sum(axis=1, keepdims=True) - x for x in (sums, squares))
        outside_mean, outside_var = _moments(outside, *rest)
        errors = inside_var / inside, outside_var / outside
        t = np.abs(inside_mean - outside_mean) / np.sqrt(errors[0] + errors[1])
        dof = (errors[0] + errors[1]) ** 2 / (
            errors[0] ** 2 / (inside - 1) + errors[1] ** 2 / (outside - 1)
        )
        # Each tail is read on its own side, which keeps small p-values exact.
        larger = inside_var > outside_var
        first, second = np.where(larger, outside, inside) - 1, np.where(larger, inside, outside) - 1
        below = fdtr(
            first, second, np.minimum(inside_var, outside_var) / np.maximum(inside_var, outside_var)
        )
        least = 2 * np.minimum(stdtr(dof, -t), np.minimum(below, 1 - below)).min(axis=1)
        p_values: Floats = np.minimum(1, 2 * (len(inside) - 1) * least)
        return p_values


class LinearTest(InvarianceTest):
    """The test of linear ICP."""

    most_for_all_sets = 20

    def p_values(self, pool: Sequence[int], progress: Progress) -> Floats:
        return LinearIcp(self.study, pool).all_p_values()

    def intervals(
        self, pool: Sequence[int], passes: Flags, alpha: float
    ) -> dict[str, tuple[float, float]]:
        return LinearIcp(self.study, pool).intervals(passes, alpha)

    @property
    def assumptions(self) -> list[str]:
        return [
            "The outcome is linear in its causes, with Gaussian noise of one variance. Past two "
            "environments, the published correction can exceed the error rate slightly."
        ]

    def p_value(self, subset: Subset) -> float:
        fit = LinearIcp(self.study, sorted(subset))
        return float(fit.p_values(fit.residual())[0])

    def departures(self, subset: Subset) -> Departures:
        study, fit = self.study, LinearIcp(self.study, sorted(subset))
        residuals = fit.data @ fit.residual()[0]
        return residual_departures(residuals, study.environments, len(study.environment_names))


def _moments(count: Floats, sums: Floats, squares: Floats) -> tuple[Floats, Floats]:
    variance = (squares - sums**2 / count) / (count - 1)
    return sums / count, variance.clip(min=_EXACT_FIT)
