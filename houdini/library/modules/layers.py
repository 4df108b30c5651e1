"""Layers that hold a whole population's weights in one stack."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor, nn
from torch.func import functional_call, stack_module_state

from houdini.language import types
from houdini.library.devices import seeded
from houdini.library.modules.batch_norm import allow_batch_of_one
from houdini.library.modules.context import BuildContext
from houdini.library.values import Items, broadcast_members


class NoWeightDecay(nn.Module):
    """Marks a module with few weights as exempt from weight decay, which would cap their size."""


class Dense(nn.Module):
    """One linear layer per member, from `[members, ..., inputs]` to `[members, ..., outputs]`.

    An input with a first axis of length 1 is shared by all. `gain` scales the initial weights.
    """

    def __init__(self, context: BuildContext, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__()
        std = gain / inputs**0.5
        self.weight = context.parameter(lambda g: std * torch.randn(inputs, outputs, generator=g))
        self.bias = context.parameter(lambda g: 0.1 * gain * torch.randn(1, outputs, generator=g))

    def forward(self, x: Tensor) -> Tensor:
        if x.ndim > 3:
            return self.forward(x.flatten(1, -2)).reshape(len(self.weight), *x.shape[1:-1], -1)
        if len(x) != len(self.weight):
            x = broadcast_members(x, len(self.weight))
        return torch.baddbmm(self.bias, x, self.weight)


class Coefficients(Dense, NoWeightDecay):
    """The one layer of a linear model."""


class PiecewiseLinear(nn.Module):
    """A learnt piecewise-linear function of each standardised input, `[members, rows, inputs]`.

    The weights are the rises of the pieces, so that one weight can make a sharp step. It starts as
    the identity.
    """

    PIECES, REACH = 128, 4.0

    def __init__(self, context: BuildContext, inputs: int) -> None:
        super().__init__()
        self.rises = context.parameter(lambda _: torch.zeros(self.PIECES, inputs))

    def forward(self, x: Tensor) -> Tensor:
        ends = self.rises.cumsum(dim=1)
        ends = ends - ends[:, self.PIECES // 2 - 1, None]  # so that zero stays zero
        position = (x.clamp(-self.REACH, self.REACH) / self.REACH + 1) * (self.PIECES / 2)
        piece = position.detach().nan_to_num().long().clamp(max=self.PIECES - 1)
        index = broadcast_members(piece, len(ends))
        return x + ends.gather(1, index) + (position - piece - 1) * self.rises.gather(1, index)


class ModuleStack(nn.Module):
    """One copy of an ordinary torch module per member, run in turn, which suits convolutions.

    It maps a value to `[members, rows, ..., outputs]`. `build` makes one copy, and `max_lr` caps
    the learning rate unless the module states its own cap.
    """

    def __init__(
        self, context: BuildContext, build: Callable[[], nn.Module], max_lr: float
    ) -> None:
        super().__init__()
        copies = []
        for generator in context.generators:
            with seeded(int(torch.randint(2**62, (), generator=generator))):
                copies.append(build())
        self.item_shape = types.dimensions(types.item_of(context.argument)) or (1,)
        self.image_bank = context.layout.image_banks.get(context.argument)
        self.max_lr = getattr(copies[0], "max_lr", max_lr)  # a user's network may set its own
        self.copies = tuple(copies[:1])  # in a tuple, so that its own weights are not registered
        self.members = len(copies)
        self.is_recurrent = any(isinstance(part, nn.RNNBase) for part in copies[0].modules())
        parameters, buffers = stack_module_state(copies)
        self.names = {name: stacked_name(name) for name in (*parameters, *buffers)}
        for name, stack in parameters.items():
            parameter = nn.Parameter(stack.detach(), stack.requires_grad)
            self.register_parameter(self.names[name], parameter)
        for name, stack in buffers.items():
            self.register_buffer(self.names[name], stack)

    def member(self, index: int) -> dict[str, Tensor]:
        """One member's state, under the ordinary module's names."""
        return {name: getattr(self, stored)[index] for name, stored in self.names.items()}

    def forward(self, x: Tensor | Items) -> Tensor:
        self.copies[0].train(self.training)
        return torch.stack([self._run(member, x) for member in range(self.members)])

    def call(self, member: int, *batch: Tensor) -> Tensor:
        """`[batch, outputs]`: what one member's module returns."""
        # Gradients pass through a frozen module, and cuDNN has none for a recurrence in eval mode.
        avoids_cudnn = self.is_recurrent and batch[0].is_cuda and not self.training
        backend = torch.backends.cudnn.flags(enabled=False) if avoids_cudnn else nullcontext()
        with backend, allow_batch_of_one(self, batch[0]):
            output: Tensor = functional_call(self.copies[0], self.member(member), batch)
        return output.reshape(batch[0].shape[0], -1)

    def _run(self, member: int, x: Tensor | Items) -> Tensor:
        network = partial(self.call, member)

        def member_slice(tensor: Tensor) -> Tensor:
            return broadcast_members(tensor, self.members)[member]

        if isinstance(x, Items):
            weights = member_slice(x.weights)
            values = member_slice(x.values).reshape(-1, weights.shape[-1], *self.item_shape)
            return network(values, weights.flatten(0, -2)).reshape(*weights.shape[:-1], -1)
        if self.image_bank:
            return self.image_bank.apply(network, member_slice(x))
        return network(member_slice(x).reshape(-1, *self.item_shape)).reshape(*x.shape[1:-1], -1)


def stacked_name(name: str) -> str:
    """The name of a weight in a `ModuleStack`. The slash avoids clashes with attributes."""
    return "/" + name.replace(".", "/")


class CumulativeLink(NoWeightDecay):
    """Ordinal class probabilities from one score and learnt, ordered thresholds.

    It maps `[members, ..., 1]` to `[members, ..., levels]`.
    """

    def __init__(self, context: BuildContext, levels: int) -> None:
        super().__init__()
        even = torch.logit(torch.arange(1, levels) / levels)
        self.steps = context.parameter(lambda _: torch.cat([even[:1], even.diff().log()]))

    def forward(self, score: Tensor) -> Tensor:
        thresholds = torch.cat([self.steps[:, :1], self.steps[:, 1:].exp()], dim=1).cumsum(1)
        below = torch.sigmoid(thresholds.reshape(len(score), *[1] * (score.ndim - 2), -1) - score)
        return below.diff(prepend=torch.zeros_like(score), append=torch.ones_like(score))


def head(context: BuildContext) -> tuple[int, nn.Module]:
    """How many scores the result type needs, and what turns them into a value of that type."""
    width = context.layout.width(context.result)
    if types.is_a(context.result, "Ordinal"):
        return 1, CumulativeLink(context, width)
    return width, output_activation(context.result)


def output_activation(type_: types.Type) -> nn.Module:
    """The activation that turns one score for each of the type's components into a value."""
    if types.is_a(type_, "Category", "Ordinal"):
        return nn.Softmax(dim=-1)
    return nn.Sigmoid() if type_ == types.BOOL else nn.Identity()
