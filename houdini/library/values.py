"""What flows between modules.

A value is a tensor `[members, rows, ..., width]`, or `Items` for a list or a graph. The first axis
has length 1 while all members of a population see the same value. Images and tuples are flat.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any, TypeAlias

import torch
from torch import Tensor

from houdini.language import types
from houdini.language.types import Type

if TYPE_CHECKING:
    import networkx as nx


@dataclass(frozen=True)
class Items:
    """Lists or graphs, padded to one length."""

    values: Tensor
    """`[members, rows, ..., length, width]`"""
    weights: Tensor
    """`[members, rows, ..., length]`: 1 for an item, 0 for padding, between under a soft PRED."""
    neighbours: Tensor | None = None
    """`[1, rows, length, degree]` for graphs, padded with -1."""

    @staticmethod
    def of_lists(lists: Sequence[Tensor]) -> Items:
        """Batch tensors of shape `[length, ...]`."""
        longest = max(1, *(len(items) for items in lists))
        values = lists[0].new_zeros(len(lists), longest, math.prod(lists[0].shape[1:]))
        for row, items in zip(values, lists, strict=True):
            if len(items):
                # Padding with real items keeps it from skewing a CNN's batch statistics.
                row.copy_(items.reshape(len(items), -1)[torch.arange(longest) % len(items)])
        lengths = torch.tensor([len(items) for items in lists])
        return Items(values[None], (torch.arange(longest) < lengths[:, None]).float()[None])

    @staticmethod
    def of_graphs(graphs: Sequence[nx.Graph[Any]], values: Sequence[Tensor]) -> Items:
        """Batch graphs, each with one value for each node in the order of `graph.nodes`."""
        items = Items.of_lists(values)
        degree = max([1, *(len(graph[node]) for graph in graphs for node in graph)])
        neighbours = torch.full((*items.weights.shape, degree), -1)
        for row, graph in zip(neighbours[0], graphs, strict=True):
            place = {node: index for index, node in enumerate(graph)}
            for node in graph:
                adjacent = sorted(place[other] for other in graph[node])
                row[place[node], : len(adjacent)] = torch.tensor(adjacent, dtype=torch.long)
        return replace(items, neighbours=neighbours)

    def pick(self, index: Tensor) -> Items:
        """The items at `index`, `[members, rows, ..., count]`, as lists. -1 gives padding."""
        members = max(len(self.values), len(self.weights), len(index))
        place = for_members(index, members).clamp(min=0)
        values = for_members(self.values, members).take_along_dim(place[..., None], dim=-2)
        weights = for_members(self.weights, members).take_along_dim(place, dim=-1)
        return Items(values, weights * (index >= 0))


Value: TypeAlias = Tensor | Items


def for_members(tensor: Tensor, members: int) -> Tensor:
    return tensor.expand(members, *tensor.shape[1:])


def take_rows(value: Value, rows: Tensor) -> Value:
    if isinstance(value, Tensor):
        return value.index_select(1, rows)
    neighbours = None if value.neighbours is None else value.neighbours[:, rows]
    return Items(value.values[:, rows], value.weights[:, rows], neighbours)


@dataclass(frozen=True)
class Inputs:
    """What a program reads."""

    variables: Tensor
    """`[members, rows, width]`: every variable, encoded and placed as the `Layout` says."""
    opaque: Mapping[str, Value]
    """The lists, graphs and images that the program's own networks read."""

    def __len__(self) -> int:
        return self.variables.shape[1]

    def take(self, rows: Tensor) -> Inputs:
        opaque = {name: take_rows(value, rows) for name, value in self.opaque.items()}
        return Inputs(self.variables.index_select(1, rows), opaque)


@dataclass(frozen=True)
class Layout:
    """Where each variable lies in a row.

    Every value of type `Variables` spans the whole row, with zeros for the variables that it lacks.
    Programs that differ only in what they select thus have weights of the same shapes.
    """

    widths: Mapping[str, int]

    @cached_property
    def places(self) -> dict[str, slice]:
        ends = accumulate(self.widths.values())
        pairs = zip(self.widths.items(), ends, strict=True)
        return {name: slice(end - width, end) for (name, width), end in pairs}

    @cached_property
    def owners(self) -> Tensor:
        """For each place in the row, the number of its variable."""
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
        return math.prod(types.dimensions(type_))
