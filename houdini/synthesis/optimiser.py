"""AdamW, in torch's functional form: the class takes seconds to import and slows small steps."""

import math

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from houdini.library.layers import Undecayed


class Optimiser:
    def __init__(self, module: nn.Module, learning_rate: float, weight_decay: float) -> None:
        self.parameters: list[Tensor] = [p for p in module.parameters() if p.requires_grad]
        self.peak_rate = self.rate = learning_rate
        spared = {p for m in module.modules() if isinstance(m, Undecayed) for p in m.parameters()}
        self.decayed = [p for p in self.parameters if p not in spared]
        self.weight_decay = weight_decay
        self.means = [torch.zeros_like(p) for p in self.parameters]
        self.squares = [torch.zeros_like(p) for p in self.parameters]
        self.counts = [p.new_zeros(()) for p in self.parameters]

    def anneal(self, step: int, steps: int) -> None:
        """Follow a short warm-up and then a cosine decay."""
        warm_up = min(1, (step + 1) / (0.05 * steps + 1))
        self.rate = self.peak_rate * warm_up * (1 + math.cos(math.pi * step / steps)) / 2

    def minimise(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        with torch.no_grad():
            for parameter in self.decayed:
                parameter.mul_(1 - self.rate * self.weight_decay)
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
                lr=self.rate,
                weight_decay=0.0,
                eps=1e-8,
                maximize=False,
            )
