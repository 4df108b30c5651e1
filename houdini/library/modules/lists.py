"""The torch module of a formula over lists, such as `sum(map(item^2, filter(item > a, xs)))`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from houdini.common.encoding import Encoding
from houdini.language import types
from houdini.language.lists.interpreter import Interpreter
from houdini.language.lists.terms import fused
from houdini.language.registry import Registry
from houdini.language.scope import Scalar
from houdini.language.terms import Term
from houdini.language.types import Type
from houdini.library.modules.formulas import Decoder, Leaf
from houdini.library.modules.predicates import without_dropped
from houdini.library.values import Batch, Items


@dataclass(frozen=True)
class Source:
    """A list that the formula reads: an input, or a network's outputs."""

    name: str
    module: nn.Module
    encodings: Mapping[str, Encoding]
    """That of its items or those of their fields, in the order of their features."""


class OverItems(Leaf):
    """Gives a row's number or condition, or a list for a network.

    `parts` compute the pieces of the formula that do not depend on the item.
    """

    def __init__(
        self,
        term: Term,
        result: Type,
        sources: Sequence[Source],
        parts: Mapping[Term, nn.Module],
        registry: Registry,
    ) -> None:
        super().__init__()
        self.term, self.result, self.sources, self.registry = term, result, sources, registry
        self.placeholders, self.parts = list(parts), nn.ModuleList(parts.values())
        self.arguments = nn.ModuleList(source.module for source in sources)
        self.encodings = {n: e for source in sources for n, e in source.encodings.items()}
        self.decoders = nn.ModuleList(map(Decoder, self.encodings.values()))

    def forward(self, inputs: Batch) -> Tensor | Items:
        lists = {
            s.name: module(inputs) for s, module in zip(self.sources, self.arguments, strict=True)
        }
        features, decoders = {}, dict(zip(self.encodings, self.decoders, strict=True))
        for source in self.sources:
            start = 0
            for name, encoding in source.encodings.items():
                features[name] = lists[source.name].values[..., start : start + encoding.width]
                start += encoding.width
        tensors = _Tensors(self, lists, features, decoders)
        tensors.given = {
            p: part(inputs) for p, part in zip(self.placeholders, self.parts, strict=True)
        }
        if not types.has_items(self.result):
            read = tensors.test if self.result == types.CONDITION else tensors.value
            return _for_rows(read(self.term), inputs)
        made = fused(self.term)
        items = lists[made.lists[0]]
        with tensors.over(made.lists, [made.value, *made.where]):
            weights = _Padded(items).weighted(tensors.where(made.where))
            if types.item_of(self.result) == types.NUMBER:
                numbers = torch.where(weights > 0, tensors.value(made.value), 0)
                items = replace(items, values=numbers[..., None].float())
        return without_dropped(replace(items, weights=weights))


def _for_rows(value: Tensor, inputs: Batch) -> Tensor:
    return value if value.ndim else value.expand(1, inputs.variables.shape[1], 1)


class _Tensors(Interpreter[Tensor]):
    """Items' values are `[members, rows, length]`, and rows' `[members, rows, 1]`."""

    def __init__(
        self,
        owner: OverItems,
        lists: Mapping[str, Items],
        features: Mapping[str, Tensor],
        decoders: Mapping[str, nn.Module],
    ) -> None:
        super().__init__(owner.encodings, owner.registry)
        self.encodings, self.features, self.decoders = owner.encodings, features, decoders
        self.padded = {name: _Padded(items) for name, items in lists.items()}
        self.like = next(iter(lists.values())).weights

    def literal(self, value: float) -> Tensor:
        return self.like.new_full((), value, dtype=torch.float64)

    def truth(self, value: bool) -> Tensor:
        return self.like.new_full((), value, dtype=torch.bool)

    def indicator(self, condition: Tensor) -> Tensor:
        return condition.double()

    def apply(self, name: str, *arguments: Tensor) -> Tensor:
        operation = self.registry[name].operation
        assert operation
        result: Tensor = operation.value(torch, *arguments)
        return result

    def number(self, name: str) -> Tensor:
        encoding, decoded = self.encodings[name], self._decoded(name)
        if not encoding.levels:
            return decoded
        numbers = Scalar(encoding.kind, encoding.levels).numbers or ()
        tests = (
            number * (decoded == index) for index, number in enumerate(map(self.literal, numbers))
        )
        return sum(tests, self.literal(0))

    def is_among(self, name: str, levels: Sequence[str]) -> Tensor:
        known, decoded = self.encodings[name].levels, self._decoded(name)
        members = [known.index(n) for n in levels if n in known] if known else map(float, levels)
        return torch.stack([decoded == member for member in members]).any(0)

    def is_missing(self, name: str) -> Tensor:
        return self.features[name][..., -1] > 0.5

    def lists(self, name: str) -> "_Padded":
        return self.padded[name]

    def _decoded(self, name: str) -> Tensor:
        encoding, features = self.encodings[name], self.features[name]
        if not encoding.name:  # a network's output keeps its gradient
            return encoding.mean + encoding.scale * features[..., 0].double()
        decoded: Tensor = self.decoders[name](features)[..., 0]
        return decoded


class _Padded:
    """`houdini.common.ragged.Lists` for padded tensors, whose items may have soft weights."""

    def __init__(self, items: Items) -> None:
        self.weights = items.weights
        self.places = torch.arange(items.weights.shape[-1], device=items.weights.device)

    def weighted(self, where: Tensor | None) -> Tensor:
        return self.weights if where is None else self.weights * where

    def each(self, values: Tensor) -> Tensor:
        return values

    def reaches(self, other: "_Padded") -> Tensor:
        return self.places < (other.weights > 0).sum(-1, keepdim=True)

    def beside(self, other: "_Padded", values: Tensor) -> Tensor:
        if not values.ndim:
            return values
        return values.index_select(-1, self.places.minimum(other.places[-1]))

    def previous(self, values: Tensor, where: Tensor | None) -> Tensor:
        return self._at(values, self._before(where))

    def follows(self, where: Tensor | None) -> Tensor:
        return self._before(where) >= 0

    def sum(self, values: Tensor, where: Tensor | None) -> Tensor:
        weights = self.weighted(where)
        values = values if where is None else torch.where(where, values, 0)
        # A hard PRED's dropped items have a weight of 0, and still need their gradient.
        values = torch.where((weights > 0) | values.isfinite(), values, 0)
        return (weights.double() * values).sum(-1, keepdim=True)

    def count(self, where: Tensor | None) -> Tensor:
        return self.weighted(where).double().sum(-1, keepdim=True)

    def mean(self, values: Tensor, where: Tensor | None, otherwise: Any = 0.0) -> Tensor:
        count, total = self.count(where), self.sum(values, where)
        return total / count.masked_fill(count == 0, 1) + torch.where(count == 0, otherwise, 0.0)

    def max(self, values: Tensor, where: Tensor | None, otherwise: Any = 0.0) -> Tensor:
        counts = self.weighted(where) > 0
        largest = torch.where(counts, values, -torch.inf).amax(-1, keepdim=True)
        return torch.where(counts.any(-1, keepdim=True), largest, otherwise)

    def min(self, values: Tensor, where: Tensor | None, otherwise: Any = 0.0) -> Tensor:
        return -self.max(-values, where, -otherwise)

    def first(self, values: Tensor, where: Tensor | None, otherwise: Tensor) -> Tensor:
        index = self.min(self.places.double(), where, -1.0).long()
        return torch.where(index >= 0, self._at(values, index), otherwise)

    def last(self, values: Tensor, where: Tensor | None, otherwise: Tensor) -> Tensor:
        index = self.max(self.places.double(), where, -1.0).long()
        return torch.where(index >= 0, self._at(values, index), otherwise)

    def spread(self, values: Tensor, where: Tensor | None) -> Tensor:
        variance = self.mean((values - self.mean(values, where)) ** 2, where)
        # The root has no slope at 0.
        return variance.masked_fill(variance == 0, 1).sqrt() * (variance != 0)

    def slope(self, values: Tensor, times: Tensor, where: Tensor | None) -> Tensor:
        centred = times - self.mean(times, where)
        varies = self.max(times, where) > self.min(times, where)
        squares = torch.where(varies, self.sum(centred**2, where), 1.0)
        return torch.where(varies, self.sum(centred * values, where) / squares, 0.0)

    def fold(
        self, step: Callable[..., Tensor], start: Tensor, *values: Tensor, where: Tensor | None
    ) -> Tensor:
        acc, columns = start, torch.broadcast_tensors(self.weighted(where) > 0, *values)
        for counts, *own in zip(*(column.split(1, dim=-1) for column in columns), strict=True):
            acc = torch.where(counts, step(acc, *own), acc)
        return acc

    def _before(self, where: Tensor | None) -> Tensor:
        kept = torch.where(self.weighted(where) > 0, self.places, -1).cummax(-1).values
        return torch.where(
            self.places > 0, kept.index_select(-1, (self.places - 1).clamp(min=0)), -1
        )

    def _at(self, values: Tensor, index: Tensor) -> Tensor:
        values = torch.where(self.weights >= 0, values, values)  # which gives a constant its axes
        members = max(len(values), len(index))
        return values.expand(members, -1, -1).gather(-1, index.clamp(min=0).expand(members, -1, -1))
