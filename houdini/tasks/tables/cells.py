"""One column of a table, with the types that its source gave it."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence, Sized
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from numbers import Real
from pathlib import PurePath
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from houdini.common.columns import Floats
from houdini.tasks.tables.numbers import format_number, read_number, read_numbers, without_unit

Storage: TypeAlias = Literal[
    "text", "string", "number", "days", "category", "ordered", "order lost"
]
"""What the source knows of a column. A delimited file knows nothing, so its columns are `text`."""

_SCALARS = (str, int, float, PurePath, type(None))
LARGEST_EXACT = 2**53


@dataclass(frozen=True, eq=False)
class Cells:
    """A column's cells. All can be read as `text`, and a typed source's also as `numbers`."""

    written: Sequence[str] | None = None
    """The text of each cell, or None if that is just its number."""
    numbers: Floats | None = None
    """The source's numbers, or the codes of its labels. NaN is missing."""
    storage: Storage = "text"
    categories: tuple[str, ...] = ()
    """Those of an ordered column without codes, lowest first."""
    objects: Sequence[object] | None = None
    """The lists, arrays, images or graphs in the cells, with None for any other cell."""

    @staticmethod
    def of_numbers(values: NDArray[Any], storage: Storage = "number") -> Cells:
        if values.dtype.kind == "f" and values.itemsize < 8:
            values = values.astype(str)  # a float32's 1.2 must not become 1.2000000477
        numbers = values.astype(float)
        is_inexact = values.dtype.kind in "iuO" and (np.abs(numbers) >= LARGEST_EXACT).any()
        return Cells(list(map(_as_text, values.tolist())) if is_inexact else None, numbers, storage)

    @staticmethod
    def of_values(values: Sequence[object], strings: Storage = "text") -> Cells:
        """From Python values, where None is missing. A column of strings is stored as `strings`."""
        kinds = set(map(type, values)) - {type(None)}
        if kinds and all(issubclass(kind, Real) and not issubclass(kind, bool) for kind in kinds):
            return Cells.of_numbers(np.array(values, dtype=object))
        if kinds and all(issubclass(kind, timedelta) for kind in kinds):
            days = [v / timedelta(days=1) if isinstance(v, timedelta) else None for v in values]
            return Cells.of_numbers(np.array(days, dtype=float), "days")
        objects = None
        if not all(issubclass(kind, _SCALARS) for kind in kinds):
            objects = [None if isinstance(value, _SCALARS) else value for value in values]
        storage: Storage = strings if kinds == {str} else "text"
        return Cells(list(map(_as_text, values)), None, storage, objects=objects)

    @staticmethod
    def concatenate(parts: Sequence[Cells]) -> Cells:
        """The cells of several files. A type that only some of them know holds for all."""
        typed = [part for part in parts if part.storage != "text"]
        numbers = [part.numbers for part in parts]
        if any(part.numbers is not None for part in typed):
            numbers = [part._plain_numbers() for part in parts]
        known = [part for part in numbers if part is not None]
        objects = [o for part in parts for o in part.objects or [None] * len(part.text)]
        return Cells(
            [cell for part in parts for cell in part.text],
            np.concatenate(known) if len(known) == len(parts) else None,
            typed[0].storage if len({part.storage for part in typed}) == 1 else "text",
            max((part.categories for part in parts), key=len),
            objects if any(part.objects for part in parts) else None,
        )

    def labelled(self, labels: Mapping[Any, str], is_ordinal: bool) -> Cells:
        """With value labels as its text. It is categorical if most of its values have one."""
        if self.numbers is None:
            return replace(self, written=[labels.get(cell, cell).strip() for cell in self.text])
        pairs = zip(self.numbers.tolist(), self.text, strict=True)
        written = [labels.get(code, "").strip() or cell for code, cell in pairs]
        codes = np.unique(self.numbers[~np.isnan(self.numbers)]).tolist()
        storage = self.storage
        if sum(code in labels for code in codes) > len(codes) / 2:
            storage = "ordered" if is_ordinal else "category"
        return replace(self, written=written, storage=storage)

    @cached_property
    def text(self) -> Sequence[str]:
        """Each cell as the user sees it, without surrounding spaces. A missing one is empty."""
        if self.written is not None:
            return self.written
        assert self.numbers is not None
        return [_number_text(number) for number in self.numbers.tolist()]

    @cached_property
    def codes(self) -> dict[str, float]:
        """The number behind each distinct text, lowest first. It is empty without `numbers`."""
        if self.numbers is None:
            return {}
        values, rows = np.unique(self.numbers, return_index=True)
        pairs = zip(rows.tolist(), values.tolist(), strict=True)
        return {self.text[row]: value for row, value in pairs if not math.isnan(value)}

    @property
    def labels(self) -> dict[str, float]:
        """The `codes` whose text is a label, and not the number itself."""
        codes = {} if self.written is None else self.codes
        return {text: code for text, code in codes.items() if read_number(text, ".") != code}

    @cached_property
    def unit(self) -> str:
        """The unit that its numbers are written with, if any."""
        if self.numbers is not None:
            return "days" if self.storage == "days" else ""
        return without_unit(self.text)[1]

    @property
    def order(self) -> tuple[str, ...]:
        """Its values from the lowest up, if the source knows their order."""
        return self.categories or tuple(self.codes)

    def spellings(self, text: str) -> tuple[str, ...]:
        """The ways in which a task may name a value: by its text, or by its code."""
        return (text, format_number(self.codes[text])) if text in self.codes else (text,)

    def take(self, rows: Sequence[int]) -> Cells:
        return replace(
            self,
            written=self.written and [self.written[row] for row in rows],
            numbers=None if self.numbers is None else self.numbers[list(rows)],
            objects=self.objects and [self.objects[row] for row in rows],
        )

    def without(self, texts: Collection[str]) -> Cells:
        """With the cells that hold one of these texts made missing."""
        emptied = np.array([cell in texts for cell in self.text], dtype=bool)
        return replace(
            self,
            written=self.written and ["" if cell in texts else cell for cell in self.written],
            numbers=None if self.numbers is None else np.where(emptied, np.nan, self.numbers),
            categories=tuple(level for level in self.categories if level not in texts),
        )

    def _plain_numbers(self) -> Floats | None:
        if self.numbers is not None or any("," in cell for cell in self.text):
            return self.numbers
        numbers = read_numbers(self.text, ".")
        return None if numbers is None else np.array(numbers)


def _number_text(number: float) -> str:
    return "" if math.isnan(number) else str(number).removesuffix(".0")


def _as_text(value: object) -> str:
    if getattr(value, "ndim", None) == 0 and hasattr(value, "item"):
        value = value.item()
    if isinstance(value, float):
        return _number_text(value)
    if isinstance(value, _SCALARS):
        return "" if value is None else str(value).strip()
    # Printing an array is slow, and its text is never read.
    return f"a {type(value).__name__}" if isinstance(value, Sized) else str(value).strip()
