"""Fresh networks, whose architecture follows from their type."""

from functools import partial

import torch
from torch import Tensor, nn

from houdini.language import types
from houdini.library.generative.experts import Harmoniser
from houdini.library.modules.backbones import FRESH_RATE, Backbone
from houdini.library.modules.context import BuildContext
from houdini.library.modules.layers import Coefficients, Dense, ModuleStack, PiecewiseLinear, head
from houdini.library.values import Items, broadcast_members

# Small last weights keep the first random slopes from lasting through a short training.
_LAST_LAYER_GAIN = 0.1
_MASK_OFFSET = 1e30


def linear(context: BuildContext) -> nn.Module:
    scores, activation = head(context)
    return nn.Sequential(
        Coefficients(context, context.layout.width(context.argument), scores, _gain(context)),
        activation,
    )


def mlp(context: BuildContext) -> nn.Module:
    return _perceptron(context, context.layout.width(context.argument), _gain(context))


def spline(context: BuildContext) -> nn.Module:
    """A piecewise-linear function of each input, followed by an MLP."""
    return nn.Sequential(
        PiecewiseLinear(context, context.layout.width(context.argument)), mlp(context)
    )


def cnn(context: BuildContext) -> nn.Module:
    if context.result == types.VARIABLES:
        return nn.Identity()  # the frozen image encoder's outputs are already in the row
    layout, (scores, activation) = context.layout, head(context)
    shape = types.dimensions(context.argument)
    is_frozen = layout.pretrained and layout.freezes_backbone
    build = partial(Backbone, layout.backbone, shape, scores, layout.pretrained, is_frozen)
    return nn.Sequential(ModuleStack(context, build, FRESH_RATE), activation)


def competing_experts(context: BuildContext) -> nn.Module:
    build = partial(Harmoniser, types.dimensions(context.argument), context.parts[0])
    return nn.Sequential(ModuleStack(context, build, FRESH_RATE))


class Pool(nn.Module):
    """An MLP on the first item and on the sum, minimum and maximum of the others.

    It maps `Items` to `[members, rows, ..., width]`. If it returns the items' type, a linear skip
    connection starts by passing the first item on. Without that, a kernel that is repeated many
    times does not train.
    """

    def __init__(self, context: BuildContext) -> None:
        super().__init__()
        item = types.item_of(context.argument)
        width = context.layout.width(item)
        self.direct = None
        if item == context.result and types.is_additive(item):
            self.direct = _Skip(context, 4 * width, width)
        self.network = _perceptron(
            context, 4 * width, _LAST_LAYER_GAIN if self.direct else _gain(context)
        )

    def forward(self, items: Items) -> Tensor:
        members = max(len(items.values), len(items.weights))
        values, weights = broadcast_members(items.values, members), items.weights[..., None]
        length = values.shape[-2]
        first, others = values.split([1, length - 1], dim=-2) if length > 1 else (values, values)
        other_weights = weights[..., 1:, :] if length > 1 else torch.zeros_like(weights)
        mask_offset = _MASK_OFFSET * (other_weights == 0)
        has_others = (other_weights > 0).any(-2).float()
        summary = torch.cat(
            [
                (first * weights[..., :1, :])[..., 0, :],
                (others * other_weights).sum(-2),
                (others + mask_offset).min(-2).values * has_others,
                (others - mask_offset).max(-2).values * has_others,
            ],
            dim=-1,
        )
        result: Tensor = self.network(summary)
        return result + self.direct(summary) if self.direct else result


class _Skip(Coefficients):
    def __init__(self, context: BuildContext, inputs: int, outputs: int) -> None:
        super().__init__(context, inputs, outputs, gain=0.0)
        self.weight = context.parameter(lambda _: torch.eye(inputs, outputs))


def _perceptron(context: BuildContext, inputs: int, gain: float) -> nn.Module:
    width = types.HIDDEN_WIDTH
    scores, activation = head(context)
    return nn.Sequential(
        Dense(context, inputs, width),
        nn.SiLU(),
        Dense(context, width, width),
        nn.SiLU(),
        Dense(context, width, scores, gain),
        activation,
    )


def _gain(context: BuildContext) -> float:
    return 1.0 if types.is_a(context.result, "Tensor") else _LAST_LAYER_GAIN
