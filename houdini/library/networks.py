"""Fresh networks, whose architecture follows from their type."""

from functools import partial

import torch
from torch import Tensor, nn

from houdini.language import types
from houdini.library.backbones import FRESH_RATE, Backbone
from houdini.library.blueprint import Blueprint
from houdini.library.layers import BrokenLines, Coefficients, Dense, OneByOne, head
from houdini.library.values import Items, for_members

# A network that starts near a constant has no chance slopes to unlearn.
_LAST_LAYER_GAIN = 0.1
_FAR = 1e30


def linear(plan: Blueprint) -> nn.Module:
    scores, finish = head(plan)
    return nn.Sequential(
        Coefficients(plan, plan.layout.width(plan.argument), scores, _gain(plan)), finish
    )


def mlp(plan: Blueprint) -> nn.Module:
    return _perceptron(plan, plan.layout.width(plan.argument), _gain(plan))


def spline(plan: Blueprint) -> nn.Module:
    return nn.Sequential(BrokenLines(plan, plan.layout.width(plan.argument)), mlp(plan))


def cnn(plan: Blueprint) -> nn.Module:
    if plan.result == types.VARIABLES:
        return nn.Identity()  # the frozen reader's outputs are already in the row
    layout, (scores, finish) = plan.layout, head(plan)
    shape = types.dimensions(plan.argument)
    build = partial(Backbone, layout.backbone, shape, scores, layout.pretrained)
    return nn.Sequential(OneByOne(plan, build, FRESH_RATE), finish)


class Pool(nn.Module):
    """An MLP on the first item and on the sum, minimum and maximum of the others.

    Where it returns the items' own type it starts by passing the first on, through a linear path
    beside the MLP. Without that, a kernel that is repeated many times does not train.
    """

    def __init__(self, plan: Blueprint) -> None:
        super().__init__()
        item = types.item_of(plan.argument)
        width = plan.layout.width(item)
        self.direct = None
        if item == plan.result and types.is_additive(item):
            self.direct = _Passage(plan, 4 * width, width)
        self.network = _perceptron(
            plan, 4 * width, _LAST_LAYER_GAIN if self.direct else _gain(plan)
        )

    def forward(self, items: Items) -> Tensor:
        members = max(len(items.values), len(items.weights))
        values, weights = for_members(items.values, members), items.weights[..., None]
        length = values.shape[-2]
        first, others = values.split([1, length - 1], dim=-2) if length > 1 else (values, values)
        shares = weights[..., 1:, :] if length > 1 else torch.zeros_like(weights)
        barrier = _FAR * (shares == 0)
        has_others = (shares > 0).any(-2).float()
        summary = torch.cat(
            [
                (first * weights[..., :1, :])[..., 0, :],
                (others * shares).sum(-2),
                (others + barrier).min(-2).values * has_others,
                (others - barrier).max(-2).values * has_others,
            ],
            dim=-1,
        )
        result: Tensor = self.network(summary)
        return result + self.direct(summary) if self.direct else result


class _Passage(Coefficients):
    def __init__(self, plan: Blueprint, inputs: int, outputs: int) -> None:
        super().__init__(plan, inputs, outputs, gain=0.0)
        self.weight = plan.parameter(lambda _: torch.eye(inputs, outputs))


def _perceptron(plan: Blueprint, inputs: int, gain: float) -> nn.Module:
    width = types.HIDDEN_WIDTH
    scores, finish = head(plan)
    return nn.Sequential(
        Dense(plan, inputs, width),
        nn.SiLU(),
        Dense(plan, width, width),
        nn.SiLU(),
        Dense(plan, width, scores, gain),
        finish,
    )


def _gain(plan: Blueprint) -> float:
    return 1.0 if types.is_a(plan.result, "Tensor") else _LAST_LAYER_GAIN
