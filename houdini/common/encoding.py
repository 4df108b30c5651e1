"""How a variable becomes numbers. Every statistic comes from training rows."""

import math
from functools import lru_cache
from operator import not_
from typing import Self

import numpy as np
from pydantic import Field

from houdini.common.columns import Column, Floats, Indices
from houdini.common.files import Record
from houdini.common.privacy import FEWEST_SHOWN, patients_by_level
from houdini.common.scales import positions

_SURVIVING_DIGITS = 5


class Encoding(Record):
    """Encodes a variable as centred features of total variance 1, so no default depends on units.

    A missing value becomes the training mean. If training had missing values too (`flags_gaps`), an
    indicator feature marks them. `shares` holds the training frequency of each level.
    """

    name: str
    kind: str
    mean: float = 0.0
    scale: float = 1.0
    levels: tuple[str, ...] = ()
    shares: tuple[float, ...] = ()
    flags_gaps: bool = False
    as_probabilities: bool = False
    """Whether levels become 0/1 probabilities, as for outcomes and items, not centred codes."""
    stand_ins: dict[str, str] = Field(default_factory=dict, exclude_if=not_)
    """For each level of an Ordinal that training never saw, the nearest that it did."""

    @classmethod
    def fit(
        cls, column: Column, train: Indices, may_flag: bool = True, groups: Indices | None = None
    ) -> Self:
        """Modules and exports hold an encoding, so it keeps nothing of a single patient."""
        missing, patients = column.missing[train], train if groups is None else groups[train]
        values, flags = column.values[train][~missing], may_flag and bool(missing.any())
        if column.levels:
            is_shared = patients_by_level(column.take(train), patients) > 1
            values = values[is_shared[values.astype(np.intp)]]
        if column.kind == "Real" or not len(values):
            mean = float(values.mean()) if len(values) else 0.0
            scale = float(values.std()) if len(values) and np.ptp(values) > 0 else 1.0
            if len(np.unique(patients[~missing])) < FEWEST_SHOWN:
                mean, scale = float(f"{mean:.1g}"), float(f"{scale:.1g}")
            return cls(name=column.name, kind=column.kind, mean=mean, scale=scale, flags_gaps=flags)
        seen, counts = np.unique(values.astype(int), return_counts=True)
        return cls(
            name=column.name,
            kind=column.kind,
            levels=tuple(column.levels[index] for index in seen),
            shares=tuple((counts / counts.sum()).tolist()),
            flags_gaps=flags,
            stand_ins={
                level: column.levels[seen[np.abs(seen - index).argmin()]]
                for index, level in enumerate(column.levels)
                if column.kind == "Ordinal" and index not in seen
            },
        )

    def stand_in(self, level: str) -> str:
        """The level itself or, if it is an Ordinal's and new, the nearest that training saw."""
        if level in self.levels or self.kind != "Ordinal":
            return level
        if level in self.stand_ins:
            return self.stand_ins[level]
        place = positions([level, *self.levels])
        if not (place and self.levels):
            return level
        return min(self.levels, key=lambda seen: abs(place[seen] - place[level]))

    @classmethod
    def fit_items(
        cls, column: Column, train: Indices, groups: Indices | None = None, is_field: bool = False
    ) -> Self:
        """Fit to the items of a list or a graph, which are encoded like a network's outputs.

        A record's field always has the flag, by which formulas skip the records that lack it.
        """
        fitted = cls.fit(column, train, groups=groups).model_copy(update={"flags_gaps": is_field})
        if column.kind == "Real":
            return fitted
        levels = column.levels if column.kind == "Bool" else fitted.levels or column.levels
        shares = dict(zip(fitted.levels, fitted.shares, strict=True))
        update = {"levels": levels, "shares": tuple(shares.get(level, 0.0) for level in levels)}
        return fitted.model_copy(update={**update, "as_probabilities": True})

    @property
    def blank(self) -> Floats:
        """The features of a missing value, without the indicator."""
        if self.as_probabilities and self.shares:
            mean: Floats = np.array(self.shares) @ self.codes
            return mean
        return np.zeros(self.codes.shape[1])

    @property
    def codes(self) -> Floats:
        """`[levels, width]`: the features of each level, without the missing-value indicator."""
        return _codes(self.kind, len(self.levels), self.shares, self.as_probabilities).copy()

    @property
    def width(self) -> int:
        return int(self.codes.shape[1]) + self.flags_gaps

    @property
    def decimals(self) -> int:
        """The decimal places of a number that survive its encoding in single precision."""
        return _SURVIVING_DIGITS - math.floor(math.log10(self.scale))

    @property
    def fill(self) -> float:
        """What a formula reads for a missing value: the mean, or the index of the typical level."""
        if self.kind == "Real":
            return round(self.mean, self.decimals)
        return float(self.decode(self.blank[None])[0]) if self.levels else 0.0

    def raw(self, column: Column) -> Floats:
        """Numbers in their own units, or indices into `levels`. NaN where `numbers` has it."""
        return column.values if self.kind == "Real" else self.numbers(column)

    def numbers(self, column: Column) -> Floats:
        """Standard scores, or indices into `levels`. NaN for missing values and unseen levels."""
        if self.kind == "Real":
            return (column.values - self.mean) / self.scale
        index_of = {level: index for index, level in enumerate(self.levels)}
        lookup = np.array(
            [*(index_of.get(self.stand_in(level)) for level in column.levels), None], dtype=float
        )
        return lookup[np.nan_to_num(column.values, nan=-1).astype(np.intp)]

    def decode(self, features: Floats) -> Floats:
        """From `[rows, width]` features without the flag, what `numbers` would give."""
        if self.kind == "Real":
            return features[:, 0]
        distances = np.square(self.codes).sum(axis=1) - 2 * features @ self.codes.T
        nearest: Floats = distances.argmin(axis=1).astype(float)
        return nearest

    def encode(self, column: Column) -> Floats:
        """The column's features, `[rows, width]`."""
        numbers = self.numbers(column)
        missing = np.isnan(numbers)
        features = np.tile(self.blank, (len(numbers), 1))
        known = numbers[~missing]
        features[~missing] = (
            known[:, None] if self.kind == "Real" else self.codes[known.astype(int)]
        )
        return np.column_stack([features, missing]) if self.flags_gaps else features


@lru_cache(maxsize=64)  # with hundreds of levels, each table takes a while
def _codes(kind: str, count: int, shares: tuple[float, ...], as_probabilities: bool) -> Floats:
    if as_probabilities:
        return np.eye(count)[:, -1:] if kind == "Bool" else np.eye(count)
    if count < 2:
        return np.zeros((count, 1))
    raw = np.eye(count) if kind == "Category" and count > 2 else np.tri(count, count - 1, -1)
    centred = raw - np.array(shares) @ raw
    codes: Floats = centred / np.sqrt(np.array(shares) @ np.square(centred).sum(axis=1))
    return codes
