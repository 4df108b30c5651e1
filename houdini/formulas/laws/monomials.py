"""Many products of powers of the inputs at once, alone or times a small term of one or two."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np

from houdini.common.columns import Floats, Indices
from houdini.formulas.algebra import call, free
from houdini.formulas.structure.features import Feature
from houdini.language.arithmetic import ONE, POWER, PRODUCT
from houdini.language.terms import Number, Term

_POWERS = np.array([0, 1, -1, 2, -2, 3, -3, 4, -4])
_MOST_PAIRED = 6


@dataclass(frozen=True)
class Monomials:
    """Each is the inputs to its row of `exponents`, times the `extras` entry that it names."""

    inputs: Sequence[Feature]
    extras: Sequence[Feature]
    exponents: Indices
    extra: Indices

    @staticmethod
    def of(
        inputs: Sequence[Feature], varied: Sequence[int], plain: int, with_extras: int
    ) -> "Monomials":
        """So many of the simplest in the `varied` inputs, and so many more that have an extra."""
        extras = [
            Feature(ONE, np.ones(len(inputs[0].values))),
            *_extras([inputs[i] for i in varied]),
        ]
        table = np.zeros((len(simplest := _exponents(len(varied), plain)), len(inputs)), np.intp)
        table[:, varied] = simplest
        table = table[(table[:, [x.least <= 0 for x in inputs]] >= 0).all(axis=1)]
        few = table[: max(1, with_extras // len(extras))]
        extra = np.r_[np.zeros(len(table), np.intp), np.arange(1, len(extras)).repeat(len(few))]
        return Monomials(inputs, extras, np.vstack([table, *[few] * (len(extras) - 1)]), extra)

    def take(self, indices: Indices) -> "Monomials":
        return Monomials(self.inputs, self.extras, self.exponents[indices], self.extra[indices])

    @property
    def prices(self) -> Floats:
        """Roughly, in nats."""
        prices: Floats = 2.0 * np.abs(self.exponents).sum(axis=1) + 6.0 * (self.extra > 0)
        return prices

    def values(self) -> Floats:
        """`[monomials, rows]`"""
        values: Floats = np.array([each.values for each in self.extras])[self.extra]
        for x, column in zip(self.inputs, self.exponents.T, strict=True):
            if column.any():
                powers, places = np.unique(column, return_inverse=True)
                values *= (x.values ** powers[:, None].astype(float))[places]
        return values

    def term(self, index: int, coefficient: float) -> Term:
        powers = product_of_powers(self.inputs, [Number(int(e)) for e in self.exponents[index]])
        return call(PRODUCT, free(coefficient), powers, self.extras[self.extra[index]].term)


def product_of_powers(inputs: Sequence[Feature], exponents: Sequence[Number]) -> Term:
    pairs = zip(inputs, exponents, strict=True)
    return call(PRODUCT, ONE, *(call(POWER, x.term, power) for x, power in pairs if power.value))


@cache
def _exponents(count: int, most: int) -> Indices:
    """The simplest vectors of whole exponents, from zero on."""
    vectors: Indices = np.zeros((1, 0), np.intp)
    for _ in range(count):
        vectors = np.column_stack([vectors.repeat(len(_POWERS), 0), np.tile(_POWERS, len(vectors))])
        costs = (np.abs(vectors) + 0.5 * (np.abs(vectors) > 2) + 0.2 * (vectors != 0)).sum(axis=1)
        vectors = vectors[np.argsort(costs, kind="stable")[:most]]
    return vectors


def _extras(inputs: Sequence[Feature]) -> Iterator[Feature]:
    """Differences of like quantities, and waves of angles. A fit frees their coefficients."""
    for x in inputs:
        yield from ((x * 1.0).apply(wave) for wave in ("cos", "sin"))
    for x, z in combinations(inputs[:_MOST_PAIRED], 2):
        difference = x + z * -1.0
        yield from (difference, difference**2, x + z * 1.0, difference.apply("cos"))
