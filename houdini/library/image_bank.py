"""A task's images of one type. Programs pass on an image's place here, and never its pixels."""

from collections.abc import Callable, Hashable

import numpy as np
import torch
from torch import Tensor

from houdini.common.pixels import Stack, at_once

_LARGEST_FROZEN_BATCH = 64


class ImageBank:
    """Place 0 is black, and stands for padding. A value of type `Image` is `[..., 1]` places."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape, self.size = shape, 1
        self._stacks: list[tuple[int, Stack]] = []
        self._outputs: dict[Hashable, tuple[Tensor, Tensor]] = {}

    def add(self, stack: Stack) -> Tensor:
        """Take in more images, and return them as a value."""
        start, self.size = self.size, self.size + stack.shape[0]
        self._stacks.append((start, stack))
        self._outputs.clear()
        return torch.arange(start, self.size).float()[:, None]

    def pixels(self, places: Tensor) -> Tensor:
        """From 0 to 1."""
        found, wanted = np.zeros((len(places), *self.shape), np.uint8), places.cpu().numpy()
        for start, stack in self._stacks:
            inside = (wanted >= start) & (wanted < start + stack.shape[0])
            found[inside] = stack[wanted[inside] - start]
        return torch.from_numpy(found).to(places.device) / 255

    def apply(self, network: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        """Run the network once for each distinct image: in training, on all of them together."""
        distinct, places = images[..., 0].long().unique(return_inverse=True)
        batches = [distinct] if torch.is_grad_enabled() else distinct.split(at_once(self.shape))
        outputs = torch.cat([network(self.pixels(batch)).flatten(1) for batch in batches])
        return outputs.index_select(0, places.flatten()).view(*places.shape, -1)

    @torch.no_grad()
    def cached(self, key: Hashable, frozen: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
        """What a frozen function of `[1, count, 1]` images gives. Each is computed only once.

        All batches have one size, so that rounding does not depend on which images share one.
        """
        places, size = images[..., 0].long().cpu(), min(at_once(self.shape), _LARGEST_FROZEN_BATCH)
        table, done = self._outputs.get(key) or (
            None,
            torch.zeros(self.size, dtype=torch.bool),
        )
        known = done[places]
        for batch in () if known.all() else places[~known].unique().split(size):
            padded = torch.cat([batch, batch.new_zeros(size - len(batch))])
            outputs = frozen(padded.to(images)[None, :, None])[0, : len(batch)].cpu()
            if table is None:
                table = outputs.new_zeros(self.size, outputs.shape[1])
                self._outputs[key] = table, done
            table[batch], done[batch] = outputs, True
        assert table is not None
        return table[places].to(images.device)
