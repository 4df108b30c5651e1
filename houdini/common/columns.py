"""A column of values."""

from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from houdini.errors import listing

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Flags: TypeAlias = NDArray[np.bool_]


@dataclass(frozen=True)
class Column:
    """One named variable, with a value for each row."""

    name: str
    kind: str
    """Real, Bool, Category, Ordinal or, for an outcome's time, Survival."""
    values: Floats
    """`[rows]`: numbers, or indices into `levels`. A missing value is NaN."""
    levels: tuple[str, ...] = ()

    @property
    def missing(self) -> Flags:
        return np.isnan(self.values)

    @property
    def known(self) -> Flags:
        return ~self.missing

    @property
    def varies(self) -> bool:
        known = self.values[self.known]
        return bool(len(known) and np.ptp(known) > 0)

    def take(self, rows: Indices) -> Self:
        return replace(self, values=self.values[rows])

    def summary(self) -> str:
        """Its levels, or its range."""
        known = self.values[self.known]
        return listing(self.levels, 8) or f"{known.min():g} to {known.max():g}"
