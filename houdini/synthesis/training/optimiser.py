"""AdamW with a cap on each part's learning rate, and the schedule of that rate.

It calls torch's functional Adam, as `torch.optim.AdamW` takes seconds to import and slows small
steps.
"""

import math
from collections.abc import Container, Iterable, Sequence
from itertools import islice

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from houdini.library.modules.layers import NoWeightDecay

_MOMENTUM = 0.9
_MUON_STEP = 0.25  # a step's root mean square for each unit of rate, about that of Adam's
_NEWTON_SCHULZ, _NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 4


class Optimiser:
    """Updates the trainable weights of `module`.

    A part with an attribute `max_lr` caps the learning rate of all weights within it, and the
    weights of a `NoWeightDecay` part get no weight decay. With `muon`, that method trains the
    kernels of convolutions.
    """

    def __init__(
        self, module: nn.Module, learning_rate: float, weight_decay: float, muon: bool = False
    ) -> None:
        rates = {p: learning_rate for p in module.parameters() if p.requires_grad}
        for part in module.modules():
            for parameter in part.parameters() if hasattr(part, "max_lr") else ():
                if parameter in rates:
                    rates[parameter] = min(rates[parameter], getattr(part, "max_lr", math.inf))
        undecayed = {
            p for m in module.modules() if isinstance(m, NoWeightDecay) for p in m.parameters()
        }
        kernels = {m.weight for m in module.modules() if muon and isinstance(m, nn.Conv2d)}
        self.groups = [
            kind(parameters, rate, undecayed)
            for rate in sorted(set(rates.values()))
            for kind, is_kernel in ((_Group, False), (_MuonGroup, True))
            if (parameters := [p for p in rates if (rates[p], p in kernels) == (rate, is_kernel)])
        ]
        self.parameters = [parameter for group in self.groups for parameter in group.parameters]
        self.weight_decay = weight_decay
        self.lr_factor = 1.0

    def anneal(self, step: int, steps: int) -> None:
        """Set the learning rate for this step: a short warm-up, and then a cosine decay."""
        warm_up = min(1, (step + 1) / (0.05 * steps + 1))
        self.lr_factor = warm_up * (1 + math.cos(math.pi * step / steps)) / 2

    def state(self) -> list[Tensor]:
        """Adam's moments and counts themselves, and not copies."""
        return [t for group in self.groups for t in (*group.means, *group.squares, *group.counts)]

    def minimise(self, loss: Tensor) -> None:
        """Make one update along the gradient of a scalar loss."""
        gradients = iter(torch.autograd.grad(loss, self.parameters, materialize_grads=True))
        for group in self.groups:
            group.step(islice(gradients, len(group.parameters)), self.lr_factor, self.weight_decay)


class _Group:
    """The weights that share a peak learning rate, with their Adam state."""

    def __init__(
        self, parameters: Sequence[Tensor], rate: float, undecayed: Container[Tensor]
    ) -> None:
        self.parameters, self.peak_rate = list(parameters), rate
        self.decayed = [p for p in parameters if p not in undecayed]
        self.means = [torch.zeros_like(p) for p in parameters]
        self.squares = [torch.zeros_like(p) for p in parameters]
        self.counts = [
            p.new_zeros((), dtype=torch.float32) for p in parameters
        ]  # as fused Adam needs

    @torch.no_grad()
    def step(self, gradients: Iterable[Tensor], lr_factor: float, weight_decay: float) -> None:
        rate = self.peak_rate * lr_factor
        for parameter in self.decayed:
            parameter.mul_(1 - rate * weight_decay)
        self._descend(gradients, rate)

    def _descend(self, gradients: Iterable[Tensor], rate: float) -> None:
        adam(
            self.parameters,
            [gradient.contiguous() for gradient in gradients],  # as the fused kernel assumes
            self.means,
            self.squares,
            [],
            self.counts,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=rate,
            weight_decay=0.0,
            eps=1e-8,
            maximize=False,
        )


class _MuonGroup(_Group):
    """Muon (Jordan et al., 2024): Nesterov momentum, with its singular values all set near 1."""

    def _descend(self, gradients: Iterable[Tensor], rate: float) -> None:
        for kernel, gradient, momentum in zip(self.parameters, gradients, self.means, strict=True):
            momentum.mul_(_MOMENTUM).add_(gradient)
            direction = _orthogonalised((gradient + _MOMENTUM * momentum).flatten(1))
            scale = _MUON_STEP * max(direction.shape) ** 0.5
            kernel.sub_(direction.view_as(kernel), alpha=rate * scale)


def _orthogonalised(matrix: Tensor) -> Tensor:
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-9)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = a * matrix + (b * gram + c * gram @ gram) @ matrix
    return matrix
