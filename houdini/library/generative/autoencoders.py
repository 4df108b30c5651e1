"""Autoencoders: of images, to generate them, and of a network's feature maps."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from houdini.common.pixels import working_size

MOST_PIXELS = 64 * 64
_THRESHOLD = 1.0  # in standard deviations, below which a concept is absent


def shrunk(pixels: Tensor, size: tuple[int, int]) -> Tensor:
    return pixels if pixels.shape[2:] == size else functional.adaptive_avg_pool2d(pixels, size)


class Autoencoder(nn.Module):
    """Two layers into a code, and two out of it. `layer` makes one from its two widths."""

    def __init__(
        self, layer: Callable[[int, int], nn.Module], width: int, hidden: int, code: tuple[int, int]
    ) -> None:
        """`code` has the widths that the encoder gives and that the decoder takes."""
        super().__init__()
        self.encoder = nn.Sequential(layer(width, hidden), nn.ReLU(), layer(hidden, code[0]))
        self.hidden = nn.Sequential(layer(code[1], hidden), nn.ReLU())
        self.output = layer(hidden, width)

    def render(self, hidden: Tensor) -> Tensor:
        """The decoder's last step, from its hidden channels."""
        rendered: Tensor = self.output(hidden)
        return rendered

    def decode(self, code: Tensor) -> Tensor:
        return self.render(self.hidden(code))


class Generator(Autoencoder):
    """A variational autoencoder of images, which it holds flat and at `size`.

    `precision` weighs the squared error against the prior.
    """

    precision: Tensor
    mean: Tensor

    def __init__(self, shape: tuple[int, ...], latents: int, hidden: int) -> None:
        size = working_size(shape, MOST_PIXELS)
        super().__init__(nn.Linear, shape[0] * size[0] * size[1], hidden, (2 * latents, latents))
        self.shape, self.size, self.latents = shape, size, latents
        self.register_buffer("precision", torch.ones(()))
        self.register_buffer("mean", torch.zeros(shape[0] * size[0] * size[1]))

    def flat(self, pixels: Tensor) -> Tensor:
        """From `[images, *shape]`, between 0 and 1, to `[images, width]`."""
        return shrunk(pixels, self.size).flatten(1)

    def pixels(self, flat: Tensor) -> Tensor:
        """The inverse of `flat`, as far as there is one."""
        small = flat.unflatten(1, (self.shape[0], *self.size))
        return functional.interpolate(small, self.shape[1:], mode="bilinear")

    def encode(self, flat: Tensor) -> Tensor:
        """The mean latents."""
        means: Tensor = self.encoder(flat - self.mean)[:, : self.latents]
        return means

    def render(self, hidden: Tensor) -> Tensor:
        return super().render(hidden).sigmoid()

    def cost(self, flat: Tensor, latents: Tensor) -> Tensor:
        """`[images]`: the negative log density of images and their latents, less a constant."""
        return self._error(self.decode(latents), flat) + latents.square().sum(dim=1) / 2

    def loss(self, flat: Tensor, sparsity: float) -> Tensor:
        """The negative evidence lower bound, plus `sparsity` times the hidden channels' norms."""
        means, logs = self.encoder(flat - self.mean).chunk(2, dim=1)
        hidden = self.hidden(means + (logs / 2).exp() * torch.randn_like(means))
        divergence = (means.square() + logs.exp() - logs - 1).sum(dim=1) / 2
        loss: Tensor = (self._error(self.render(hidden), flat) + divergence).mean()
        if sparsity:
            weights = self.output.get_parameter("weight")
            loss = loss + sparsity * weights.abs().sum(dim=0) @ hidden.mean(dim=0)
        return loss

    def _error(self, rendered: Tensor, flat: Tensor) -> Tensor:
        return self.precision * (rendered - flat).square().sum(dim=1)

    @torch.no_grad()
    def adapt(self, flat: Tensor, precision: float) -> None:
        """Start from the mean of these images, and count errors in units of their variance."""
        self.precision.fill_(precision / float(flat.var(dim=0).sum().clamp(min=1e-6)))
        self.mean.copy_(flat.mean(dim=0))
        self.output.get_parameter("bias").copy_(self.mean.logit(0.01))


class ConceptCoder(Autoencoder):
    """An autoencoder of feature maps. A channel of its code is a concept, which zero turns off."""

    typical: Tensor
    scale: Tensor

    def __init__(self, maps: Tensor, concepts: int) -> None:
        """`maps` are some examples, `[images, channels, height, width]`."""
        width, layer = maps.shape[1], partial(nn.Conv2d, kernel_size=3, padding=1)
        super().__init__(layer, width, 2 * concepts, (concepts, concepts))
        # A fixed scale stops codes from shrinking to escape the sparsity penalty, or falling to 0.
        self.standardise = nn.BatchNorm2d(concepts, affine=False)
        # What all images share, such as the effect of the borders, needs no concept.
        self.register_buffer("typical", maps.median(dim=0).values)
        self.register_buffer("scale", (maps - self.typical).square().mean().sqrt() + 1e-6)

    def encode(self, maps: Tensor) -> Tensor:
        scores: Tensor = self.standardise(self.encoder((maps - self.typical) / self.scale))
        return (scores - _THRESHOLD).relu()

    def render(self, hidden: Tensor) -> Tensor:
        return self.typical + self.scale * super().render(hidden)
