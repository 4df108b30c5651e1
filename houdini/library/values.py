"""The values that flow between modules, and the batches that programs read.

A value is a tensor `[members, rows, ..., width]`, or `Items` for a list or a graph. The first axis
has length 1 while all members of a population see the same value. Tuples are flat, and an image is
its index in an `ImageBank`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import TypeAlias

import torch
from torch import Tensor

from houdini.common.backbones import DEFAULT_BACKBONE
from houdini.common.encoding import Encoding
from houdini.language import types
from houdini.language.types import Type
from houdini.library.image_bank import ImageBank


@dataclass(frozen=True)
class Items:
    """Lists or graphs, padded to one length."""

    values: Tensor
    """`[members, rows, ..., length, width]`"""
    weights: Tensor
    """`[members, rows, ..., length]`: 1 for an item, 0 for padding, between if soft-filtered."""
    neighbours: Tensor | None = None
    """`[1, rows, length, degree]` for graphs, padded with -1."""

    def gather(self, index: Tensor) -> Items:
        """The items at `index`, `[members, rows, ..., count]`, as lists. -1 gives padding."""
        if len(index) == 1:  # one flat lookup is far quicker, above all in its gradient
            length = self.weights.shape[-1]
            starts = length * torch.arange(index[0, ..., 0].numel(), device=index.device)
            flat = (starts.view(*index.shape[1:-1], 1) + index[0].clamp(min=0)).flatten()
            values = self.values.flatten(1, -2).index_select(1, flat).unflatten(1, index.shape[1:])
            weights = self.weights.flatten(1).index_select(1, flat).unflatten(1, index.shape[1:])
            return Items(values, weights * (index >= 0))
        members = len(index)
        clamped = broadcast_members(index, members).clamp(min=0)
        values = broadcast_members(self.values, members).take_along_dim(clamped[..., None], dim=-2)
        weights = broadcast_members(self.weights, members).take_along_dim(clamped, dim=-1)
        return Items(values, weights * (index >= 0))


Value: TypeAlias = Tensor | Items


def broadcast_members(tensor: Tensor, members: int) -> Tensor:
    """Broadcast the first axis to `members`, without copying."""
    return tensor.expand(members, *tensor.shape[1:])


class Ragged:
    """A column of lists or graphs, stored without padding.

    `values` is `[items, width]` and `lengths` is `[rows]`. For graphs, `neighbours` gives each
    item's neighbours as indices within its graph.
    """

    def __init__(
        self, values: Tensor, lengths: Tensor, neighbours: Sequence[Sequence[int]] | None = None
    ) -> None:
        self.lengths = lengths
        self._items = _Segments(values, lengths, padding=0)
        self._neighbours = None
        if neighbours is not None:
            flat = torch.tensor([index for item in neighbours for index in item], dtype=torch.long)
            self._neighbours = _Segments(flat, torch.tensor([*map(len, neighbours), 0]), padding=-1)

    @property
    def values(self) -> Tensor:
        return self._items.values[:-1]

    def take(self, rows: Tensor) -> Items:
        """The given rows, padded to the longest among them."""
        indices = self._items.item_indices(rows)
        segments = self._neighbours
        neighbours = segments.values[segments.item_indices(indices)][None] if segments else None
        values = self._items.values[indices][None]
        return Items(values, (indices >= 0).to(values)[None], neighbours)

    def to(self, device: torch.device) -> Ragged:
        moved = copy(self)
        moved._items = self._items.to(device)
        moved._neighbours = self._neighbours and self._neighbours.to(device)
        return moved


class _Segments:
    """Segments of values, stored one after another. Index -1 holds the padding."""

    def __init__(self, values: Tensor, lengths: Tensor, padding: int) -> None:
        self.values = torch.cat([values, values.new_full((1, *values.shape[1:]), padding)])
        self.lengths, self.starts = lengths, lengths.cumsum(0) - lengths

    def to(self, device: torch.device) -> _Segments:
        moved = copy(self)
        moved.values = self.values.to(device)
        return moved

    def item_indices(self, segments: Tensor) -> Tensor:
        lengths = self.lengths[segments][..., None]
        offsets = torch.arange(max(1, int(lengths.max())))
        return (self.starts[segments][..., None] + offsets).masked_fill(offsets >= lengths, -1)


@dataclass(frozen=True)
class Batch:
    """The inputs of a program for a batch of rows."""

    variables: Tensor
    """`[members, rows, width]`: every variable, encoded and placed as the `Layout` says."""
    structured: Mapping[str, Value]
    """The lists, graphs, tensors and images that the program's own networks read."""
    raw: Tensor | None = None
    """`[1, rows, variables]`: for formulas, exact numbers or indices of levels, NaN if unknown."""

    def __len__(self) -> int:
        return self.variables.shape[1]


@dataclass(frozen=True)
class Rows:
    """The encoded inputs of a whole table. The fields are those of `Batch`, but unpadded."""

    variables: Tensor
    structured: Mapping[str, Tensor | Ragged]
    raw: Tensor | None = None

    def __len__(self) -> int:
        return self.variables.shape[1]

    @cached_property
    def items(self) -> Tensor:
        """How many items each row has, in its longest list or graph."""
        lengths = [v.lengths for v in self.structured.values() if isinstance(v, Ragged)]
        return torch.stack([torch.ones(len(self), dtype=torch.long), *lengths]).amax(0)

    def take(self, rows: Tensor) -> Batch:
        index = rows.to(self.variables.device)
        structured: dict[str, Value] = {
            name: value.index_select(1, index) if isinstance(value, Tensor) else value.take(rows)
            for name, value in self.structured.items()
        }
        raw = None if self.raw is None else self.raw.index_select(1, index)
        return Batch(self.variables.index_select(1, index), structured, raw)

    def to(self, device: torch.device) -> Rows:
        structured = {name: value.to(device) for name, value in self.structured.items()}
        raw = None if self.raw is None else self.raw.to(device)
        return Rows(self.variables.to(device), structured, raw)


@dataclass(frozen=True)
class Layout:
    """Where each variable lies in a row, and where the images are.

    Every value of type `Variables` spans the whole row, with zeros for the variables that it lacks.
    Programs that differ only in what they select thus have weights of the same shapes.
    """

    widths: Mapping[str, int]
    image_banks: Mapping[Type, ImageBank] = field(default_factory=dict)
    backbone: str = DEFAULT_BACKBONE
    """The name of the network that `cnn` builds."""
    pretrained: bool = True
    """False where stored weights are about to replace a backbone's published ones."""
    encodings: Mapping[str, Encoding] = field(default_factory=dict)
    """How each variable, and the items of each list or graph, were encoded. Formulas undo that."""
    outcome: Encoding | None = None
    freezes_backbone: bool = False
    """Whether a backbone's published weights stay as they are."""

    @cached_property
    def slices(self) -> dict[str, slice]:
        ends = accumulate(self.widths.values())
        pairs = zip(self.widths.items(), ends, strict=True)
        return {name: slice(end - width, end) for (name, width), end in pairs}

    @cached_property
    def variable_indices(self) -> Tensor:
        """For each position in the row, the index of the variable that it belongs to."""
        return torch.repeat_interleave(torch.tensor(list(self.widths.values())))

    def membership(self, sets: Sequence[frozenset[str]]) -> Tensor:
        """`[sets, variables]`: 1 where the set holds the variable."""
        return torch.tensor([[name in names for name in self.widths] for names in sets]).float()

    def width(self, type_: Type) -> int:
        assert isinstance(type_, types.Constructed)
        if type_ == types.VARIABLES:
            return sum(self.widths.values())
        if type_.name == types.TUPLE:
            return sum(map(self.width, type_.args))
        if type_.name == types.RECORD:  # each field also has a flag for a missing value
            return sum(self.width(field) + 1 for field in types.fields_of(type_).values())
        return 1 if type_.name == "Image" else math.prod(types.dimensions(type_))
