"""The frozen CNN that turns one of a task's images into variables."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from houdini.language.types import HIDDEN_WIDTH
from houdini.library.backbones import SmallCnn

_PIXELS_AT_ONCE = 2**19


class Reader(nn.Module):
    """`codes` has, for each visible variable, `[levels, width]`, or None for a Real one.

    With no visible variables, it yields the features that it learnt from the outcome.
    """

    centre: Tensor
    scale: Tensor

    def __init__(self, shape: tuple[int, ...], codes: Sequence[Tensor | None]) -> None:
        super().__init__()
        self.codes = codes
        self.sizes = [1 if code is None else len(code) for code in codes] or [HIDDEN_WIDTH]
        self.backbone = SmallCnn(shape, sum(self.sizes))
        self.register_buffer("centre", torch.zeros(HIDDEN_WIDTH))
        self.register_buffer("scale", torch.ones(()))

    def scores(self, pixels: Tensor) -> Sequence[Tensor]:
        """For each visible variable, its standard score or the logits of its levels."""
        return torch.split(self.backbone(pixels), self.sizes, dim=1)

    def forward(self, pixels: Tensor) -> Tensor:
        scores = self.scores(pixels)
        if not self.codes:
            return (scores[0] - self.centre) / self.scale
        parts = zip(scores, self.codes, strict=True)
        return torch.cat([s if code is None else s.softmax(1) @ code for s, code in parts], dim=1)

    @torch.no_grad()
    def read(self, pixels: Tensor, present: Tensor) -> Tensor:
        """The encoded variables. Without an image they are zero, which is the training mean."""
        self.eval()
        return (
            torch.cat([self(chunk) for chunk in pixels.split(at_once(pixels))]) * present[:, None]
        )


def at_once(pixels: Tensor) -> int:
    """How many of these images to evaluate together."""
    return max(1, _PIXELS_AT_ONCE // pixels.shape[1:].numel())
