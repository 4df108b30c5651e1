"""Storage for a task's images. Programs pass around indices into it, and never pixels."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from houdini.common.columns import Indices
from houdini.common.pixels import Bytes, ImageStack, images_per_batch

_LARGEST_FROZEN_BATCH = 64
_LARGEST_SHIFT = 1 / 14  # of a side


@dataclass(frozen=True)
class TransformedImages:
    """The outputs of a network from images to images, which are computed when they are read."""

    shape: tuple[int, ...]
    source: Callable[[Indices], Bytes]
    network: nn.Module

    @torch.no_grad()
    def __getitem__(self, indices: Indices) -> Bytes:
        batches = torch.from_numpy(self.source(indices)).split(images_per_batch(self.shape))
        outputs = torch.cat([self.network(pixels / 255) for pixels in batches])
        return (255 * outputs).round().byte().numpy()


class ImageBank:
    """A task's images of one shape, `[channels, height, width]`, addressed by index.

    A value of type `Image` is a `[..., 1]` tensor of indices. Index 0 is a black image, for
    padding. With `shifts`, each batch that trains a network is moved by a few pixels at random.
    """

    def __init__(self, shape: tuple[int, ...], shifts: bool = False) -> None:
        self.shape, self.shifts, self.size = shape, shifts, 1
        self._stacks: list[tuple[int, ImageStack]] = []
        self._offsets: dict[nn.Module, int] = {}
        self._outputs: dict[Hashable, tuple[Tensor, Tensor]] = {}

    def add(self, stack: ImageStack) -> Tensor:
        """Add images, and return their indices as an `Image` value, `[images, 1]`."""
        start, self.size = self.size, self.size + stack.shape[0]
        self._stacks.append((start, stack))
        self._outputs.clear()
        return torch.arange(start, self.size).float()[:, None]

    def pixels(self, indices: Tensor) -> Tensor:
        """The images at the indices, as `[images, channels, height, width]` from 0 to 1."""
        return torch.from_numpy(self[indices.cpu().numpy()]).to(indices.device) / 255

    def __getitem__(self, indices: Indices) -> Bytes:
        images = np.zeros((len(indices), *self.shape), np.uint8)
        for start, stack in self._stacks:
            if (inside := (indices >= start) & (indices < start + stack.shape[0])).any():
                images[inside] = stack[indices[inside] - start]
        return images

    def transformed(self, network: nn.Module, images: Tensor) -> Tensor:
        """The indices of what a frozen network from images to images makes of these."""
        if int(images.max()) >= self._offsets.get(network, 0):
            self._offsets[network] = self.size
            self.add(TransformedImages((self.size, *self.shape), self.__getitem__, network))
        return images + self._offsets[network]

    def apply(self, network: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        """Run the network once for each distinct image: in training, on all of them together."""
        distinct, inverse = images[..., 0].long().unique(return_inverse=True)
        batches = (
            [distinct] if torch.is_grad_enabled() else distinct.split(images_per_batch(self.shape))
        )
        pixels = map(self.pixels, batches)
        if self.shifts and torch.is_grad_enabled():
            pixels = map(shifted, pixels)
        outputs = torch.cat([network(batch).flatten(1) for batch in pixels])
        return outputs.index_select(0, inverse.flatten()).view(*inverse.shape, -1)

    @torch.no_grad()
    def cached(self, key: Hashable, frozen: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        """Apply a frozen function of `[1, count, 1]` images, computing each image only once.

        All batches have the same size, so that rounding does not depend on which images share one.
        """
        indices = images[..., 0].long().cpu()
        size = min(images_per_batch(self.shape), _LARGEST_FROZEN_BATCH)
        table, done = self._outputs.get(key) or (None, torch.zeros(self.size, dtype=torch.bool))
        known = done[indices]
        for batch in () if known.all() else indices[~known].unique().split(size):
            padded = torch.cat([batch, batch.new_zeros(size - len(batch))])
            outputs = frozen(padded.to(images)[None, :, None])[0, : len(batch)].cpu()
            if table is None:
                table = outputs.new_zeros(self.size, outputs.shape[1])
                self._outputs[key] = table, done
            table[batch], done[batch] = outputs, True
        assert table is not None
        return table[indices].to(images.device)


def shifted(pixels: Tensor) -> Tensor:
    height, width = pixels.shape[-2:]
    down, across = int(_LARGEST_SHIFT * height), int(_LARGEST_SHIFT * width)
    top, left = (int(torch.randint(2 * reach + 1, ())) for reach in (down, across))
    padded = torch.nn.functional.pad(pixels, (across, across, down, down), mode="replicate")
    return padded[..., top : top + height, left : left + width]
