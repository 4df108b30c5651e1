"""A user's function of numbers as a part of a formula, with or without weights.

Either kind sees one tensor `[batch, 1]` for each argument, in the data's own units.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from houdini.library.modules.context import BuildContext
from houdini.library.modules.layers import ModuleStack, NoWeightDecay
from houdini.library.values import broadcast_members


def elementwise(function: Callable[..., Tensor], xp: Any, *arguments: Any) -> Any:
    """The `Operation.value` of a function without weights. The arguments are broadcast."""
    if xp is not torch:
        tensors = (torch.from_numpy(np.array(a, dtype=np.float64, order="C")) for a in arguments)
        return elementwise(function, torch, *tensors).detach().numpy()
    broadcast = torch.broadcast_tensors(*arguments)
    return function(*map(_as_column, broadcast)).double().reshape(broadcast[0].shape)


class LearntFunction(ModuleStack, NoWeightDecay):
    """A function with weights, from Numbers to a Number.

    Its weights have the data's units, so decay towards zero would be no sensible prior.
    """

    def __init__(self, constructor: Callable[[], nn.Module], context: BuildContext) -> None:
        super().__init__(context, constructor, max_lr=math.inf)

    def forward(self, *arguments: Tensor) -> Tensor:  # type: ignore[override]
        self.copies[0].train(self.training)
        numbers = [broadcast_members(x, self.members) for x in torch.broadcast_tensors(*arguments)]
        outputs = [
            self.call(member, *(_as_column(x[member]) for x in numbers))
            for member in range(self.members)
        ]
        return torch.stack(outputs).double().reshape(numbers[0].shape)


def _as_column(values: Tensor) -> Tensor:
    return values.reshape(-1, 1).clone()  # a copy, since the function may write `x /= 100`
