"""Columns and lists as arrays, and the values of formulas on them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from houdini.common.columns import Floats, Indices
from houdini.common.encoding import Encoding
from houdini.common.ragged import Lists, item_indices
from houdini.language import types
from houdini.language.arithmetic import CONSTANT, is_call
from houdini.language.lists.interpreter import As, Interpreter, Reading
from houdini.language.lists.terms import bound, fused, has_item_formula
from houdini.language.operators import OPERATORS
from houdini.language.primitives import BUILT_IN
from houdini.language.registry import Registry
from houdini.language.scope import Scalar
from houdini.language.terms import Call, Quoted, Term, subterms
from houdini.language.types import Type


@dataclass(frozen=True)
class Frame:
    """Values are numbers or indices of levels, with NaN for a missing one."""

    rows: int
    encodings: Mapping[str, Encoding]
    values: Mapping[str, Floats]
    """Those of each variable, and by `item_name` those of items."""
    lengths: Mapping[str, Indices]
    paths: Mapping[str, tuple[str, ...]]
    """For each name of items, that of its list and of any field."""

    def take(self, rows: Indices) -> Self:
        items = {name: item_indices(lengths, rows) for name, lengths in self.lengths.items()}
        values = {
            name: own[items[self.paths[name][0]] if name in self.paths else rows]
            for name, own in self.values.items()
        }
        lengths = {name: own[rows] for name, own in self.lengths.items()}
        return replace(self, rows=len(rows), values=values, lengths=lengths)

    @cached_property
    def lists(self) -> dict[str, Lists]:
        return {name: Lists(lengths) for name, lengths in self.lengths.items()}

    @cached_property
    def filled(self) -> dict[str, Floats]:
        return {
            name: np.where(np.isnan(own), self.encodings[name].fill, own)
            for name, own in self.values.items()
        }

    @cached_property
    def plain(self) -> dict[tuple[Call, Reading], Any]:
        """The values of plain summaries, as far as they have been computed."""
        return {}

    def can_compute(self, term: Term, registry: Registry) -> bool:
        """Whether it reads only what is here, and holds no network."""

        def is_known(part: Term) -> bool:
            if isinstance(part, Call) and part.args:
                is_operator = registry[part.name] is OPERATORS.get(part.name)
                return is_operator or has_item_formula(part) or bool(registry[part.name].operation)
            names = (*self.values, *self.lengths, "item", "acc")
            return not isinstance(part, Call | Quoted) or (
                part.name in names and part.name != CONSTANT
            )

        return all(map(is_known, subterms(term)))

    def compute(self, term: Term, type_: Type, registry: Registry = BUILT_IN) -> Floats:
        arrays = Arrays(self, registry)
        values = arrays.test(term) if type_ == types.CONDITION else arrays.value(term)
        return np.broadcast_to(values, self.rows)

    def compared(self, summary: Term, path: tuple[int, ...], registry: Registry) -> Floats:
        """The distinct values that the threshold at this path is compared with, lowest first."""
        arrays, use, comparison = Arrays(self, registry), None, summary
        for index in path[:-1]:
            assert isinstance(comparison, Call)
            use = comparison if has_item_formula(comparison) and index == 0 else use
            comparison = comparison.args[index]
        assert isinstance(comparison, Call)
        if use is None or is_call(use, "fold"):
            return np.zeros(0)
        source = fused(use.args[-1])
        subject = bound(comparison.args[0], source.value)
        with arrays.over(source.lists, [subject, *source.where]):
            values, where = np.atleast_1d(arrays.value(subject)), arrays.where(source.where)
        values = values if where is None else np.where(where, values, np.nan)
        return np.unique(values[np.isfinite(values)])


class Arrays(Interpreter[Any]):
    """Gives arrays, or a single value where all rows or items have the same."""

    def __init__(self, frame: Frame, registry: Registry) -> None:
        super().__init__(frame.encodings, registry)
        self.frame = frame

    def summary(self, term: Call, reading: Reading = As.NUMBER) -> Any:
        """Those that read an input as it is, such as `last(ts)`, recur in many others."""
        if any(has_item_formula(part) for part in subterms(term)):
            return super().summary(term, reading)
        if (term, reading) not in self.frame.plain:
            self.frame.plain[term, reading] = super().summary(term, reading)
        return self.frame.plain[term, reading]

    def literal(self, value: float) -> Any:
        return np.float64(value)

    def truth(self, value: bool) -> Any:
        return np.bool_(value)

    def indicator(self, condition: Any) -> Any:
        return condition * 1.0

    def apply(self, name: str, *arguments: Any) -> Any:
        operation = self.registry[name].operation
        assert operation
        return operation.value(np, *arguments)

    def number(self, name: str) -> Any:
        encoding, values = self.frame.encodings[name], self.frame.filled[name]
        if encoding.kind == "Real":
            return values
        return np.array(Scalar(encoding.kind, encoding.levels).numbers)[values.astype(np.intp)]

    def is_among(self, name: str, levels: Sequence[str]) -> Any:
        known = self.frame.encodings[name].levels
        members = [known.index(n) for n in levels if n in known] if known else map(float, levels)
        return np.isin(self.frame.filled[name], list(members))

    def is_missing(self, name: str) -> Any:
        return np.isnan(self.frame.values[name])

    def lists(self, name: str) -> Lists:
        return self.frame.lists[name]
