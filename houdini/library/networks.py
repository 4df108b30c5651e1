"""Fresh networks, whose architecture follows from their type."""

import torch
from torch import Tensor, nn

from houdini.language import types
from houdini.library.backbones import SmallCnn
from houdini.library.blueprint import Blueprint
from houdini.library.layers import Coefficients, Dense, OneByOne, head
from houdini.library.values import Items, for_members

# A network that starts near a constant has no chance slopes to unlearn.
_LAST_LAYER_GAIN = 0.1


def linear(plan: Blueprint) -> nn.Module:
    scores, finish = head(plan)
    return nn.Sequential(
        Coefficients(plan, plan.layout.width(plan.argument), scores, _gain(plan)), finish
    )


def mlp(plan: Blueprint) -> nn.Module:
    return _perceptron(plan, plan.layout.width(plan.argument))


def cnn(plan: Blueprint) -> nn.Module:
    if plan.result == types.VARIABLES:
        return nn.Identity()  # the frozen reader's outputs are already in the row
    shape = types.dimensions(plan.argument)
    scores, finish = head(plan)
    return nn.Sequential(OneByOne(plan, lambda: SmallCnn(shape, scores), shape), finish)


class Pool(nn.Module):
    """An MLP on the first item and on the sum, minimum and maximum of the others."""

    def __init__(self, plan: Blueprint) -> None:
        super().__init__()
        assert types.is_list_or_graph(plan.argument)
        self.network = _perceptron(plan, 4 * plan.layout.width(plan.argument.args[1]))

    def forward(self, items: Items) -> Tensor:
        members = max(len(items.values), len(items.weights))
        values, weights = for_members(items.values, members), items.weights[..., None]
        weighted = values * weights
        absent = (weights == 0) | (torch.arange(values.shape[-2], device=values.device) == 0)[
            :, None
        ]
        alone = absent.all(-2)
        least = values.masked_fill(absent, torch.inf).amin(-2).masked_fill(alone, 0)
        most = values.masked_fill(absent, -torch.inf).amax(-2).masked_fill(alone, 0)
        summary = [weighted[..., 0, :], weighted[..., 1:, :].sum(-2), least, most]
        result: Tensor = self.network(torch.cat(summary, dim=-1))
        return result


def _perceptron(plan: Blueprint, inputs: int) -> nn.Module:
    width = types.HIDDEN_WIDTH
    scores, finish = head(plan)
    return nn.Sequential(
        Dense(plan, inputs, width),
        nn.SiLU(),
        Dense(plan, width, width),
        nn.SiLU(),
        Dense(plan, width, scores, _gain(plan)),
        finish,
    )


def _gain(plan: Blueprint) -> float:
    return 1.0 if types.is_a(plan.result, "Tensor") else _LAST_LAYER_GAIN
