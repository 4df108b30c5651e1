"""The basis functions that a regression on a set of variables may use.

Blocks are `[functions, rows]`, and zero in the rows where a variable is missing.
"""

from collections.abc import Sequence
from copy import copy
from functools import cached_property, reduce
from itertools import combinations
from typing import Any, Literal, NamedTuple, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.typing import NDArray

from houdini.common.columns import Column, Floats, Indices

Subset: TypeAlias = frozenset[int]
"""A set of variables, as indices into the list of all of them."""

BasisTerm: TypeAlias = tuple[
    Literal["line", "curve", "detail", "product", "surface", "held"], tuple[int, ...]
]

_MOST_VALUES_OF_A_FACTOR = 5
_MOST_ORDINAL_LEVELS = 8
_ROWS_PER_FUNCTION = 8
_ROWS_PER_DETAIL_KNOT = 40
_FEWEST_ROWS_HELD = 20
_MOST_BYTES_KEPT = 2**26
_MOST_VARIABLES_FOR_SHARED_GRAM = 64
_FEWEST_FUNCTIONS_FOR_SHARED_GRAM = 30  # fewer are as quick to multiply out


class BasisLimits(NamedTuple):
    """Limits on the size of a basis. Each limit counts basis functions."""

    with_curves: int
    with_pairs: int
    with_everything: int
    in_one_product: int
    chosen: Sequence[BasisTerm] | None = None
    """The only terms to use beside lines, in order of preference. By default, all that fit."""


DEFAULT_LIMITS = BasisLimits(with_curves=256, with_pairs=128, with_everything=64, in_one_product=40)
ADDITIVE_LIMITS = DEFAULT_LIMITS._replace(with_pairs=0, with_everything=0)
LINEAR_LIMITS = ADDITIVE_LIMITS._replace(with_curves=0)


def limits_for(chosen: Sequence[BasisTerm]) -> BasisLimits:
    """Terms that have earned their place may be larger than those that are taken on trust."""
    return BasisLimits(256, 256, 256, in_one_product=200, chosen=chosen)


class Expansion:
    """One variable's basis functions, in blocks of shape `[functions, rows]`.

    `environments` gives each row's environment. A `smooth` variable is never treated as a factor.
    """

    def __init__(
        self, variable: Column, knots: int, environments: Indices, smooth: bool = False
    ) -> None:
        self._sources = variable, environments  # kept, so that their ids stay theirs
        self.known, self.knots = variable.known, knots
        self.environments = environments[self.known]
        self.values = variable.values[self.known]
        self.distinct, self.value_indices, self.counts = np.unique(
            self.values, return_inverse=True, return_counts=True
        )
        most = {"Real": _MOST_VALUES_OF_A_FACTOR, "Ordinal": _MOST_ORDINAL_LEVELS}
        self.is_factor = not smooth and len(self.distinct) <= most.get(variable.kind, np.inf)

    @cached_property
    def line(self) -> Floats:
        """The value itself, or contrasts between a factor's levels."""
        if self.is_factor:
            return self._orthonormal(
                self.value_indices == np.arange(1, len(self.distinct))[:, None]
            )
        return self._orthonormal(self.values[None])

    @cached_property
    def curve(self) -> Floats:
        """A natural cubic spline with knots at quantiles, less its straight part."""
        return self._spline(self.knots, self.line)

    @cached_property
    def detail(self) -> Floats:
        """What a spline with up to three times as many knots adds to the curve."""
        knots = min(len(self.values) // _ROWS_PER_DETAIL_KNOT, 3 * self.knots)
        if knots <= self.knots:
            return self.line[:0]
        return self._spline(knots, np.vstack([self.line, self.curve]))

    def _spline(self, count: int, explained: Floats) -> Floats:
        if self.is_factor or len(self.distinct) <= max(
            _MOST_VALUES_OF_A_FACTOR, len(explained) + 1
        ):
            return self.line[:0]
        x, explained = self.line[0, self.known], explained[:, self.known]
        knots = np.unique(np.quantile(x, np.linspace(0.01, 0.99, count)))
        if len(knots) < count:  # most rows share one value
            knots = np.quantile(np.unique(x), np.linspace(0, 1, count))
        cubes = np.maximum(x - knots[:, None], 0) ** 3
        slopes = (cubes[:-1] - cubes[-1]) / (knots[-1] - knots[:-1, None])
        spline = slopes[:-1] - slopes[-1]
        functions = self._orthonormal(spline - spline @ explained.T / len(x) @ explained)
        return functions[: len(self.distinct) - 1 - len(explained)]

    @cached_property
    def bounded(self) -> Floats:
        """Polynomials of the rank, which no outlier can dominate. The first is monotone."""
        if self.is_factor:
            return self.line
        ranks = (np.cumsum(self.counts) - self.counts / 2)[self.value_indices] / len(self.values)
        block = np.zeros((3, len(self.known)))
        block[:, self.known] = legvander(2 * ranks - 1, 3).T[1:] * np.sqrt([[3], [5], [7]])
        return block

    @cached_property
    def holding_environments(self) -> Indices:
        """The environments that hold the variable at one value, if it varies in others."""
        seen = np.unique(self.environments * len(self.distinct) + self.value_indices)
        values = np.bincount(seen // len(self.distinct))
        is_large = np.bincount(self.environments) >= _FEWEST_ROWS_HELD
        return np.flatnonzero((values == 1) & is_large & (values > 1).any())

    @cached_property
    def held_indicators(self) -> Floats:
        """An indicator of each held value, which a smooth curve may miss."""
        held = np.unique(self.value_indices[np.isin(self.environments, self.holding_environments)])
        block = np.zeros((0 if self.is_factor else len(held), len(self.known)))
        block[:, self.known] = self.value_indices == held[: len(block), None]
        return block

    @property
    def monotone(self) -> Floats:
        """The rank of the value, or contrasts between a factor's levels."""
        return self.bounded if self.is_factor else self.bounded[:1]

    def at(self, rows: Indices) -> "Expansion":
        """The same basis functions, evaluated at the values of these rows."""
        taken = copy(self)
        taken.line, taken.curve = self.line[:, rows], self.curve[:, rows]
        taken.bounded = self.bounded[:, rows]
        return taken

    def _orthonormal(self, functions: NDArray[Any]) -> Floats:
        block = np.zeros((len(functions), len(self.known)))
        if not len(functions):
            return block
        centred = functions - functions.mean(axis=1, keepdims=True)
        _, strengths, directions = np.linalg.svd(centred, full_matrices=False)
        block[:, self.known] = directions * np.sqrt(len(self.values))
        return block[: np.count_nonzero(strengths > 1e-9 * strengths[0])]


# An analysis regresses on the same columns dozens of times, and each spline costs an SVD.
_IN_USE = WeakValueDictionary[tuple[int, int, int, bool], Expansion]()


def knots_for(units: int) -> int:
    """The number of spline knots for this many independent rows."""
    return int(np.clip(round(1.1 * units**0.25), 4, 10))


def expansions_of(
    variables: Sequence[Column],
    environments: Indices,
    units: int,
    smooth: Subset,
) -> list[Expansion]:
    """Each variable's expansion. A `smooth` variable is not a factor, however few its values."""
    knots = knots_for(units)

    def shared(variable: Column, is_smooth: bool) -> Expansion:
        key = id(variable), id(environments), knots, is_smooth
        if (expansion := _IN_USE.get(key)) is None:
            expansion = _IN_USE[key] = Expansion(variable, knots, environments, is_smooth)
        return expansion

    return [shared(variable, index in smooth) for index, variable in enumerate(variables)]


class Basis:
    """The basis functions of a study's variables, on some of its rows."""

    def __init__(
        self, expansions: Sequence[Expansion], rows: Indices, limits: BasisLimits = DEFAULT_LIMITS
    ) -> None:
        self.expansions, self.rows, self.limits = expansions, rows, limits
        self._blocks: dict[BasisTerm, Floats] = {}
        self._widths: dict[BasisTerm, int] = {}
        self._kept_bytes = 0

    def block(self, term: BasisTerm) -> Floats:
        """The term's functions, as `[functions, rows]`."""
        if (block := self._blocks.get(term)) is not None:
            return block
        block = self._block(term).take(self.rows, axis=1)
        if self._kept_bytes + block.nbytes <= _MOST_BYTES_KEPT:
            self._blocks[term] = block
            self._kept_bytes += block.nbytes
        return block

    def terms(self, subset: Subset, information: int, additive: bool = False) -> list[BasisTerm]:
        """The terms that `information` independent rows can support. Small sets get finer fits."""
        members = sorted(subset)
        chosen: list[BasisTerm] = [("line", (member,)) for member in members]
        width = self.width(chosen)
        if self.limits.chosen is not None:
            room = min(self.limits.with_everything, information / _ROWS_PER_FUNCTION)
            for term in self.limits.chosen:
                if subset.issuperset(term[1]) and width + self.width([term]) <= room:
                    chosen.append(term)
                    width += self.width([term])
            return chosen
        pairs = list(combinations(members, 2))
        tiers: list[tuple[list[BasisTerm], int]] = [
            ([("curve", (member,)) for member in members], self.limits.with_curves),
            ([("product", pair) for pair in pairs], self.limits.with_pairs),
            (
                [("product", triple) for triple in combinations(members, 3)],
                self.limits.with_everything,
            ),
            ([("surface", pair) for pair in pairs], self.limits.with_everything),
        ]
        for tier, most in tiers[: 1 if additive else None]:
            room = min(most, information / _ROWS_PER_FUNCTION)
            if width + len(tier) > room or (width := width + self.width(tier)) > room:
                break
            chosen += tier
        return chosen

    def gram(self, terms: list[BasisTerm]) -> Floats | None:
        """The Gram matrix of a constant and the terms, if it can be sliced from a shared one."""
        if (
            self.limits.chosen is None
            or len(self.expansions) > _MOST_VARIABLES_FOR_SHARED_GRAM
            or self.width(terms) < _FEWEST_FUNCTIONS_FOR_SHARED_GRAM
        ):
            return None
        positions, gram = self._shared_gram
        if any(term not in positions for term in terms):
            return None
        index = np.concatenate([[0], *(positions[term] for term in terms)])
        return gram.take(index, axis=0).take(index, axis=1)

    @cached_property
    def _shared_gram(self) -> tuple[dict[BasisTerm, Indices], Floats]:
        terms: list[BasisTerm] = [("line", (index,)) for index in range(len(self.expansions))]
        terms += self.limits.chosen or ()
        design = np.concatenate([np.ones((1, len(self.rows))), *map(self.block, terms)])
        ends = np.cumsum([1, *(self.width([term]) for term in terms)])
        return dict(zip(terms, map(np.arange, ends, ends[1:]), strict=True)), design @ design.T

    def width(self, terms: list[BasisTerm]) -> int:
        """How many functions the terms have."""
        for term in terms:
            if term not in self._widths:
                self._widths[term] = len(self.block(term))
        return sum(map(self._widths.__getitem__, terms))

    def _block(self, term: BasisTerm) -> Floats:
        kind, members = term
        parts = [self.expansions[member] for member in members]
        if kind in ("line", "curve", "detail"):
            block: Floats = getattr(parts[0], kind)
            return block
        if kind == "held":
            return _products([parts[0].held_indicators, *(part.line for part in parts[1:])])
        nothing, all_factors = parts[0].line[:0], all(part.is_factor for part in parts)
        if np.prod([len(part.line) for part in parts]) > self.limits.in_one_product:
            return nothing
        if kind == "surface":
            return nothing if all_factors else _products([part.bounded for part in parts])[1:]
        straight = _products([part.line for part in parts])
        if all_factors:
            return straight
        return np.concatenate([straight, _products([part.monotone for part in parts])])


def _products(blocks: list[Floats]) -> Floats:
    return reduce(lambda a, b: (a[:, None] * b).reshape(-1, b.shape[1]), blocks)


def collinear(variables: Sequence[Column]) -> list[str]:
    """The names of the variables that are linear functions of the others."""
    if not variables or len(variables) >= len(variables[0].values):
        return []
    lines = [
        Expansion(v, 0, np.zeros(len(v.values), np.intp)).line for v in variables if v.known.any()
    ]
    if len(lines) < len(variables) or sum(map(len, lines)) >= lines[0].shape[1]:
        return []
    stacked = np.vstack(lines)
    values, vectors = np.linalg.eigh(stacked @ stacked.T / stacked.shape[1])
    involved = np.square(vectors[:, values < 1e-8]).sum(axis=1) > 1e-4
    owners = np.repeat(np.arange(len(lines)), [len(line) for line in lines])
    return [variables[index].name for index in np.unique(owners[involved])]
