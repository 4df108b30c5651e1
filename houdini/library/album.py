"""A task's images of one type. Programs pass on an image's place here, and never its pixels."""

from collections.abc import Callable, Hashable

import torch
from torch import Tensor

_PIXELS_AT_ONCE = 2**18


class Album:
    """Place 0 is black, and stands for padding. A value of type `Image` is `[..., 1]` places."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.pixels = torch.zeros(1, *shape, dtype=torch.uint8)
        self._outputs: dict[Hashable, tuple[Tensor, Tensor]] = {}

    def add(self, pixels: Tensor) -> Tensor:
        """Take in `[images, channels, height, width]`, and return them as a value."""
        start = len(self.pixels)
        self.pixels = torch.cat([self.pixels, pixels])
        self._outputs.clear()
        return torch.arange(start, len(self.pixels)).float()[:, None]

    def apply(self, network: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        """Run the network on pixels from 0 to 1, once for each distinct image."""
        distinct, places = images[..., 0].long().unique(return_inverse=True)
        outputs = network(self.pixels[distinct] / 255).flatten(1)
        return outputs.index_select(0, places.flatten()).view(*places.shape, -1)

    @torch.no_grad()
    def remembered(
        self, key: Hashable, frozen: Callable[[Tensor], Tensor], images: Tensor
    ) -> Tensor:
        """What a frozen function of `[1, count, 1]` images gives. Each is computed only once.

        They are computed in fixed blocks, so that rounding does not depend on who asks first.
        """
        places, size = images[..., 0].long(), at_once(self.pixels)
        blocks = torch.arange(len(self.pixels)).float().split(size)
        if key not in self._outputs:
            first = frozen(blocks[0][None, :, None])[0]
            table = first.new_zeros(len(self.pixels), first.shape[-1])
            table[: len(first)] = first
            self._outputs[key] = table, torch.arange(len(blocks)) == 0
        table, done = self._outputs[key]
        if not done.all():
            wanted = (places // size).flatten()
            for block in wanted[~done[wanted]].unique().tolist():
                table[blocks[block].long()] = frozen(blocks[block][None, :, None])[0]
                done[block] = True
        return table[places]


def at_once(pixels: Tensor) -> int:
    """How many of these images to evaluate together."""
    return max(1, _PIXELS_AT_ONCE // pixels.shape[1:].numel())
