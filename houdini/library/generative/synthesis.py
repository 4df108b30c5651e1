"""Analysis by synthesis: which class's generator best explains an image? (Schott et al., 2019)"""

import torch
from torch import Tensor, nn

from houdini.library.generative.autoencoders import Generator

_LATENTS, _HIDDEN = 12, 128
_STARTS, _REFINED_CLASSES = 500, 4
_STEPS, _STEP_SIZE, _MOMENTUM = 16, 0.4, 0.5
_LARGEST_NORM = 5


class ClassCosts(nn.Module):
    """From `[images, *shape]` to `[images, classes]`: how badly each class explains each image.

    It never runs the generators' encoders, which could be fooled like any other network. It takes
    the best of many fixed latents, and refines those of the likeliest classes by gradient descent.
    """

    starts: Tensor
    limit: Tensor
    """The cost above which no class explains an image."""

    def __init__(self, shape: tuple[int, ...], classes: int) -> None:
        super().__init__()
        self.generators = nn.ModuleList(Generator(shape, _LATENTS, _HIDDEN) for _ in range(classes))
        self.register_buffer("starts", torch.randn(_STARTS, _LATENTS))
        self.register_buffer("limit", torch.tensor(torch.inf))

    def forward(self, pixels: Tensor) -> Tensor:
        # The search needs gradients, and full precision since the costs differ by little.
        with torch.inference_mode(False), torch.autocast(pixels.device.type, enabled=False):
            return self.search(pixels.clone())[0]

    def each(self) -> list[Generator]:
        return [generator for generator in self.generators if isinstance(generator, Generator)]

    @torch.no_grad()
    def search(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The costs, and the latents that reach them, `[images, classes, latents]`."""
        generators = self.each()
        flat = generators[0].flat(pixels.detach())
        prior = self.starts.square().sum(dim=1) / 2
        errors = [g.precision * torch.cdist(flat, g.decode(self.starts)) ** 2 for g in generators]
        costs, best = (torch.stack(errors, dim=1) + prior).min(dim=2)
        latents = self.starts[best]
        likeliest = costs.argsort(dim=1)[:, :_REFINED_CLASSES]
        for index, generator in enumerate(generators):
            if len(rows := (likeliest == index).any(dim=1).nonzero()[:, 0]):
                found = _refined(generator, flat[rows], latents[rows, index])
                costs[rows, index], latents[rows, index] = found
        return costs, latents


def _refined(generator: Generator, flat: Tensor, latents: Tensor) -> tuple[Tensor, Tensor]:
    """The lowest costs that normalised gradient steps reach, and their latents."""
    lowest, best = flat.new_full((len(flat),), torch.inf), latents
    velocity = torch.zeros_like(latents)
    for step in range(_STEPS):
        with torch.enable_grad():
            costs = generator.cost(flat, latents := latents.detach().requires_grad_())
            (gradient,) = torch.autograd.grad(costs.sum(), latents)
        lowest, best = lowest.minimum(costs), latents.where((costs < lowest)[:, None], best)
        velocity = _MOMENTUM * velocity + nn.functional.normalize(gradient)
        latents = (latents - _STEP_SIZE * (1 - step / _STEPS) * velocity).renorm(
            2, 0, _LARGEST_NORM
        )
    return lowest, best
