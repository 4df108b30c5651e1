"""The torch modules of formulas.

A Number is `[members, rows, 1]`, in the data's units and in double precision. A Condition is a
Boolean tensor of that shape, and a Level holds indices into a variable's levels.
"""

import torch
from torch import Tensor, nn

from houdini.common.encoding import Encoding
from houdini.errors import HoudiniError
from houdini.language import types
from houdini.language.registry import Node, Role
from houdini.language.scope import Scalar
from houdini.library.modules.context import BuildContext
from houdini.library.modules.layers import NoWeightDecay
from houdini.library.values import Batch, Layout

_LEAST_PROBABILITY = 1e-7


class Leaf(nn.Module):
    """A module that takes a `Batch`, and not the values of its arguments."""


class Literal(Leaf):
    def __init__(self, value: float) -> None:
        super().__init__()
        self.value = float(value)

    def forward(self, inputs: Batch) -> Tensor:
        shape = (1, inputs.variables.shape[1], 1)
        return inputs.variables.new_full(shape, self.value, dtype=torch.float64)


class LearntConstant(Leaf, NoWeightDecay):
    """`const`: one weight, which starts at 1."""

    def __init__(self, context: BuildContext) -> None:
        super().__init__()
        self.value = context.parameter(lambda _: torch.ones(1, 1))

    def forward(self, inputs: Batch) -> Tensor:
        return self.value.double().expand(-1, inputs.variables.shape[1], -1)


class Decoder(nn.Module):
    """From a variable's features, `[..., width]`, to its number or level index, `[..., 1]`."""

    codes: Tensor
    norms: Tensor

    def __init__(self, encoding: Encoding) -> None:
        super().__init__()
        self.encoding, codes = encoding, encoding.codes
        self.register_buffer("codes", torch.tensor(codes.T), persistent=False)
        self.register_buffer("norms", torch.tensor((codes**2).sum(axis=1)), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        encoding, features = self.encoding, features[..., : len(self.codes)].double()
        if encoding.levels:
            return (self.norms - 2 * features @ self.codes).argmin(-1, keepdim=True).double()
        # Rounding restores a number such as 3, which must not exceed a threshold of 3.
        steps = 10.0**encoding.decimals
        return ((encoding.mean + encoding.scale * features) * steps).round() / steps


class ReadVariable(Leaf):
    """A variable's exact value, or else what its features say: a CNN's reading, or the mean."""

    def __init__(self, name: str, layout: Layout) -> None:
        super().__init__()
        self.index, self.features = list(layout.widths).index(name), layout.slices[name]
        self.decoder = Decoder(layout.encodings[name])

    def forward(self, inputs: Batch) -> Tensor:
        decoded: Tensor = self.decoder(inputs.variables[:1, ..., self.features].detach())
        if inputs.raw is None:
            return decoded
        exact = inputs.raw[..., self.index, None]
        return torch.where(exact.isnan(), decoded, exact)


class Missing(ReadVariable):
    """`missing(x)`: whether the cell is empty, or holds a level that training never saw."""

    def __init__(self, context: BuildContext) -> None:
        super().__init__(min(context.nodes[0].reads), context.layout)

    def forward(self, inputs: Batch) -> Tensor:
        if inputs.raw is not None:
            return inputs.raw[..., self.index, None].isnan()
        flag = inputs.variables[:1, ..., self.features.stop - 1, None]
        return (flag > 0.5) & self.decoder.encoding.flags_gaps


class Operator(nn.Module):
    """Any primitive whose record has an `Operation`."""

    def __init__(self, context: BuildContext) -> None:
        super().__init__()
        primitive = context.nodes[0].primitive
        assert primitive
        assert primitive.operation
        self.compute = primitive.operation.value

    def forward(self, *arguments: Tensor) -> Tensor:
        result: Tensor = self.compute(torch, *arguments)
        return result


class Membership(nn.Module):
    """`x in {a, b}`."""

    members: Tensor

    def __init__(self, context: BuildContext) -> None:
        super().__init__()
        encoding, (names,) = context.layout.encodings[min(context.nodes[0].reads)], context.parts
        indices = [index for index, level in enumerate(encoding.levels) if level in names]
        members = list(map(float, names)) if encoding.kind == "Real" else indices
        self.register_buffer("members", torch.tensor(members, dtype=torch.float64), False)

    def forward(self, value: Tensor) -> Tensor:
        return (value == self.members).any(-1, keepdim=True)


class ClassScores(nn.Module):
    """`{a: x, b: y}`: probabilities from log odds, which are 0 for a class that is not named."""

    def __init__(self, context: BuildContext) -> None:
        super().__init__()
        assert context.layout.outcome
        self.levels, self.named = context.layout.outcome.levels, [name for (name,) in context.parts]

    def forward(self, *scores: Tensor) -> Tensor:
        given = dict(zip(self.named, torch.broadcast_tensors(*scores), strict=True))
        zero = torch.zeros_like(given[self.named[0]])
        return torch.cat([given.get(level, zero) for level in self.levels], -1).softmax(-1)


class ProportionalOdds(nn.Module):
    """`ordinal(score, t1, t2, …)`: the log odds of exceeding class k are `score - tk`."""

    def __init__(self, context: BuildContext) -> None:
        super().__init__()

    def forward(self, *arguments: Tensor) -> Tensor:
        score, *thresholds = torch.broadcast_tensors(*arguments)
        below = torch.sigmoid(torch.cat(thresholds, -1).sort(-1).values - score)
        return below.diff(prepend=torch.zeros_like(score), append=torch.ones_like(score))


def units_of(node: Node, layout: Layout) -> Encoding:
    """How the node's value or items are encoded. It has a name only if they are an input's."""
    if node.primitive is None:
        return layout.encodings.get(min(node.reads), Encoding(name="", kind="Real"))
    if node.name == "filter" and len(node.children) == 2:
        return units_of(node.children[1], layout)
    if node.role in (Role.MAP, Role.COMPOSITION):
        return units_of(node.children[0], layout)
    if node.role is Role.FILTER:
        raise HoudiniError("A filter within a formula needs its list, as in filter(hard(mlp), xs).")
    mean, scale = node.primitive.units or (0.0, 1.0)
    return Encoding(name="", kind="Real", mean=mean, scale=scale)


class SinglePrecision(nn.Module):
    """A Number as the argument of a combinator or a trained module."""

    def __init__(self, number: nn.Module) -> None:
        super().__init__()
        self.number = number

    def forward(self, inputs: Batch) -> Tensor:
        value: Tensor = self.number(inputs)
        return value.float()


class Standardised(nn.Module):
    """A number as a new network's input. The first training batch sets its mean and scale."""

    moments: Tensor

    def __init__(self, number: nn.Module, members: int) -> None:
        super().__init__()
        self.number = number
        self.register_buffer("moments", torch.zeros(members, 2, dtype=torch.float64))

    def forward(self, inputs: Batch) -> Tensor:
        value: Tensor = self.number(inputs).double()
        if self.training and not self.moments.any():
            scale, mean = torch.std_mean(value.detach().flatten(1), dim=1, correction=0)
            self.moments[:] = torch.stack([mean, scale], dim=1)
        mean, scale = self.moments[:, 0, None, None], self.moments[:, 1, None, None]
        return ((value - mean) / scale.masked_fill(scale == 0, 1)).float()


class _Affine(nn.Module):
    def __init__(self, shift: float = 0.0, scale: float = 1.0) -> None:
        super().__init__()
        self.shift, self.scale = shift, scale

    def forward(self, value: Tensor) -> Tensor:
        return self.shift + self.scale * value.double()


class _LogOdds(nn.Module):
    def forward(self, probability: Tensor) -> Tensor:
        return probability.double().logit(_LEAST_PROBABILITY)


class _Lookup(nn.Module):
    table: Tensor

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.register_buffer("table", table, persistent=False)

    def forward(self, level: Tensor) -> Tensor:
        return self.table[level.long()]


def conversion(context: BuildContext) -> nn.Module:
    """The module for a conversion that the checker inserted."""
    source, layout = context.nodes[0].children[0], context.layout
    if source.type == types.LEVEL:
        encoding = layout.encodings[min(source.reads)]
        if context.result == types.CONDITION:
            return _Lookup(torch.tensor([False, True]))
        if (numbers := Scalar(encoding.kind, encoding.levels).numbers) is None:
            raise HoudiniError("The items' levels are not numbers. Test them with = or in.")
        return _Lookup(torch.tensor(numbers or [0.0], dtype=torch.float64))
    if source.type == types.BOOL:
        return _LogOdds()
    if source.type == types.REAL:
        units = units_of(source, layout)
        return _Affine(units.mean, units.scale)
    if context.result == types.REAL and (outcome := layout.outcome):
        return _Affine(-outcome.mean / outcome.scale, 1 / outcome.scale)
    return nn.Sigmoid() if context.result == types.BOOL else _Affine()
