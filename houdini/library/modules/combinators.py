"""The torch modules of the combinators. None has weights of its own."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from houdini.language import types
from houdini.library.modules.context import BuildContext
from houdini.library.values import Items, Value, broadcast_members

_REPEAT_MAX_LR = 0.03


class Compose(nn.Sequential):
    """`compose(f, g)`: applies `g` and then `f`."""

    def __init__(self, context: BuildContext) -> None:
        super().__init__(*reversed(context.parts))


class Repeat(nn.Module):
    """`repeat(n, f)`: applies `f` to a value `n` times, with shared weights."""

    def __init__(self, context: BuildContext) -> None:
        super().__init__()
        self.count: int = context.parts[0]
        self.body: nn.Module = context.parts[1]
        self.max_lr = _REPEAT_MAX_LR / self.count  # each weight update acts `count` times

    def forward(self, value: Value) -> Value:
        for _ in range(self.count):
            value = self.body(value)
        return value


class Concat(nn.Module):
    """`concat`: joins two operands into `Variables`, `[members, rows, width]`.

    Each is padded to a whole row, which is zero where it lacks a variable, so joining is adding.
    """

    def __init__(self, context: BuildContext) -> None:
        super().__init__()
        width = context.layout.width(types.VARIABLES)
        self.margins = []
        for operand in context.nodes[0].children:
            is_whole_row = operand.type == types.VARIABLES
            span = slice(0, width) if is_whole_row else context.layout.slices[min(operand.reads)]
            # A computed operand takes the place of one of the variables that it reads.
            stop = span.start + context.layout.width(operand.type)
            self.margins.append((span.start, width - stop))

    def forward(self, left: Tensor, right: Tensor) -> Tensor:
        pad = nn.functional.pad
        return pad(left, self.margins[0]) + pad(right, self.margins[1])


class Map(nn.Module):
    """`map(f)`: applies `f` to each item, from `Items` to `Items`."""

    def __init__(self, context: BuildContext) -> None:
        super().__init__()
        (self.function,) = context.parts

    def forward(self, items: Items) -> Items:
        return replace(items, values=self.function(items.values))


class Conv(nn.Module):
    """`conv(kernel)`: applies the kernel to each item's neighbourhood, from `Items` to `Items`.

    A neighbourhood is a list of the item and then its neighbours.
    """

    def __init__(self, context: BuildContext) -> None:
        super().__init__()
        (self.kernel,) = context.parts

    def forward(self, items: Items) -> Items:
        shape = (1, *items.weights.shape[1:])
        itself = torch.arange(shape[-1], device=items.weights.device).expand(shape)[..., None]
        neighbours = items.neighbours
        if neighbours is None:
            after = (itself + 1).masked_fill(itself + 1 == shape[-1], -1)
            neighbours = torch.cat([itself - 1, after], dim=-1)
        index = torch.cat([itself, neighbours], dim=-1)
        flat = items.gather(index.flatten(-2))
        sizes = index.shape[-2:]
        neighbourhoods = Items(
            torch.unflatten(flat.values, -2, sizes), torch.unflatten(flat.weights, -1, sizes)
        )
        return replace(items, values=self.kernel(neighbourhoods))


class Zeros(nn.Module):
    """`zeros`: a fold's initial accumulator, from `Items` to `[members, rows, ..., width]`."""

    def __init__(self, context: BuildContext) -> None:
        super().__init__()
        assert types.is_a(context.result, "Initial")
        self.members = len(context.nodes)
        self.width = context.layout.width(context.result.args[0])

    def forward(self, items: Items) -> Tensor:
        return items.weights.new_zeros(self.members, *items.weights.shape[1:-1], self.width)


class Add(nn.Module):
    """`add(g)`: the fold step `acc + g(item)`. It takes the two concatenated on the last axis."""

    def __init__(self, context: BuildContext) -> None:
        super().__init__()
        (self.term,) = context.parts
        self.width = context.layout.width(context.result)

    def forward(self, pair: Tensor) -> Tensor:
        term: Tensor = self.term(pair[..., self.width :])
        return pair[..., : self.width] + term


class FoldItems(nn.Module):
    """`fold(step, initial)`: reduces `Items` to `[members, rows, ..., width]`.

    Each item's update is scaled by its weight, so padding changes nothing.
    """

    def __init__(self, context: BuildContext) -> None:
        super().__init__()
        self.step, self.initial = context.parts

    def forward(self, items: Items) -> Tensor:
        total: Tensor = self.initial(items)
        weights = items.weights[..., None]
        if isinstance(self.step, Add):  # a sum needs no loop
            terms: Tensor = self.step.term(items.values)
            return total + (weights * terms).sum(-2)
        for item, weight in zip(items.values.unbind(-2), weights.unbind(-2), strict=True):
            pair = torch.cat([total, broadcast_members(item, len(total))], dim=-1)
            total = total + weight * (self.step(pair) - total)
        return total


class MeanPool(nn.Module):
    """`mean_pool(f)`: the weighted mean of `f` over a bag, or zeros for an empty one."""

    def __init__(self, context: BuildContext) -> None:
        super().__init__()
        (self.function,) = context.parts

    def forward(self, items: Items) -> Tensor:
        weights = items.weights[..., None]
        total: Tensor = (weights * self.function(items.values)).sum(-2)
        return total / weights.sum(-2).clamp(min=1e-12)


class MaxPool(MeanPool):
    """`max_pool(f)`: the largest of each of `f`'s outputs over a bag, or zeros for an empty one."""

    def forward(self, items: Items) -> Tensor:
        weights = items.weights[..., None]
        counts, values = weights > 0, weights * self.function(items.values)
        largest = torch.where(counts, values, -torch.inf).amax(-2)
        return torch.where(counts.any(-2), largest, 0)
