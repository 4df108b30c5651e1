"""A task's images of one type. Programs pass on an image's place here, and never its pixels."""

from collections.abc import Callable, Hashable

import torch
from torch import Tensor

_PIXELS_AT_ONCE = 2**18
_LARGEST_FROZEN_BATCH = 64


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

        All batches have one size, so that rounding does not depend on which images share one.
        """
        places, size = images[..., 0].long(), min(at_once(self.pixels), _LARGEST_FROZEN_BATCH)
        table, done = self._outputs.get(key) or (
            None,
            torch.zeros(len(self.pixels), dtype=torch.bool),
        )
        known = done[places]
        for batch in () if known.all() else places[~known].unique().split(size):
            padded = torch.cat([batch, batch.new_zeros(size - len(batch))])
            outputs = frozen(padded.float()[None, :, None])[0, : len(batch)]
            if table is None:
                table = outputs.new_zeros(len(self.pixels), outputs.shape[1])
                self._outputs[key] = table, done
            table[batch], done[batch] = outputs, True
        assert table is not None
        return table[places]


def at_once(pixels: Tensor) -> int:
    """How many of these images to evaluate together."""
    return max(1, _PIXELS_AT_ONCE // pixels.shape[1:].numel())
