"""I², the invariant interaction test (Holst and colleagues, 2018).

For k binary variables, Q is the product of the cells with an even number of zeros over that of the
others, and S = tanh(log Q / 2^k). All strata share S, whose prior is flat. Integrating a stratum's
margins out leaves, to Laplace's order, the likelihood of its table given those margins. That is
used in its exact form, which also holds in strata of a few rows.
"""

from functools import cached_property

import numpy as np
from scipy.special import gammaln, logsumexp

from houdini.causal.structure.records import Strength
from houdini.common.columns import Floats, Indices

_POINTS = 48
_NEGLIGIBLE = 18  # in the logarithm of the density
_MOST_ZOOMS = 8


def cell_signs(cells: int) -> Indices:
    """1 for a cell with an even number of zeros, and otherwise −1."""
    zeros = cells.bit_length() - 1 - np.bitwise_count(np.arange(cells)).astype(np.intp)
    return 1 - 2 * (zeros % 2)


class Margins:
    """The tables that share each stratum's margins. Each is the observed one, moved by a shift.

    `tables` is `[strata, cells]`, where a cell's index has the variables' values as its bits.
    """

    def __init__(self, tables: Indices, thinned: bool) -> None:
        signs = cell_signs(tables.shape[1])
        down, up = tables[:, signs > 0].min(axis=1), tables[:, signs < 0].min(axis=1)
        tables, down, up = (array[down + up > 0] for array in (tables, down, up))
        strides = np.ones(len(tables), np.intp)
        if thinned:  # a sum over a wide peak needs only a point or two per standard deviation
            strides = ((1 / (tables + 0.5)).sum(axis=1) ** -0.5 / 2).astype(np.intp).clip(min=1)
        self.sizes = down // strides + up // strides + 1
        self.starts = np.cumsum(self.sizes) - self.sizes
        owners = np.repeat(np.arange(len(tables)), self.sizes)
        steps = np.arange(len(owners)) - (self.starts + down // strides)[owners]
        self.shifts = steps * strides[owners]
        self.log_weights = -gammaln(1 + tables[owners] + np.outer(self.shifts, signs)).sum(axis=1)

    def log_likelihood(self, log_q: Floats) -> Floats:
        """The log-likelihood of the tables given their margins, up to a constant, at each log Q."""
        if not len(self.sizes):
            return np.zeros(len(log_q))
        terms = self.log_weights + np.outer(log_q, self.shifts)
        maxima = np.maximum.reduceat(terms, self.starts, axis=1)
        sums = np.add.reduceat(
            np.exp(terms - maxima.repeat(self.sizes, axis=1)), self.starts, axis=1
        )
        total: Floats = -(maxima + np.log(sums)).sum(axis=1)
        return total


class Posterior:
    """The posterior of S, from counts of shape `[strata, cells]`."""

    def __init__(self, tables: Indices) -> None:
        self.cells, self.margins = tables.shape[1], Margins(tables, thinned=True)

    @property
    def is_informed(self) -> bool:
        """Whether any stratum's margins allow more than one table."""
        return bool(len(self.margins.sizes))

    @cached_property
    def tail_mass(self) -> float:
        """The smaller of the masses below and above zero."""
        below, above = (float(logsumexp(masses)) for _, masses in self._sides)
        return float(np.exp(min(below, above) - np.logaddexp(below, above)))

    @property
    def p_value(self) -> float:
        return 2 * self.tail_mass

    def quantiles(self, shares: list[float]) -> list[float]:
        top = max(masses.max() for _, masses in self._sides)
        below, above = (np.exp(masses - top) for _, masses in self._sides)
        cumulative = np.cumsum(np.r_[0, below, 0, above])
        edges = np.concatenate([edges for edges, _ in self._sides])
        return list(map(float, np.interp(shares, cumulative / cumulative[-1], edges)))

    def strength(self, level: float = 0.95) -> Strength:
        low, median, high = self.quantiles([(1 - level) / 2, 0.5, (1 + level) / 2])
        return Strength(strength=median, low=low, high=high)

    @cached_property
    def _sides(self) -> list[tuple[Floats, Floats]]:
        return [self._bins(-1, 0), self._bins(0, 1)]

    def _bins(self, low: float, high: float) -> tuple[Floats, Floats]:
        """Bin edges and log masses, zoomed in on where the mass between `low` and `high` lies."""
        for _ in range(_MOST_ZOOMS):
            edges = np.linspace(low, high, _POINTS + 1)
            middles = ((edges[:-1] + edges[1:]) / 2).clip(-1 + 1e-15, 1 - 1e-15)
            density = self.margins.log_likelihood(self.cells * np.arctanh(middles))
            first, last = np.flatnonzero(density > density.max() - _NEGLIGIBLE)[[0, -1]]
            if last - first > _POINTS // 2:
                break
            low, high = edges[max(first - 1, 0)], edges[min(last + 2, _POINTS)]
        return edges, density + np.log(edges[1] - edges[0])
