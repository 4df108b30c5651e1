"""The frozen CNN that turns one of a task's images into variables."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from houdini.common.columns import Indices
from houdini.common.pixels import ImageStack, images_per_batch, in_batches
from houdini.language.types import HIDDEN_WIDTH
from houdini.library.modules.backbones import Backbone


class ImageEncoder(nn.Module):
    """Maps `[images, *shape]` pixels from 0 to 255 to encoded variables, `[images, width]`.

    `codes` has, for each visible variable, the encoding of its levels, `[levels, width]`, or None
    if it is Real. With no visible variables, it yields the features that it learnt from the
    outcome.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        codes: Sequence[Tensor | None],
        backbone: str,
        pretrained: bool,
    ) -> None:
        super().__init__()
        self.codes = codes
        self.sizes = [1 if code is None else len(code) for code in codes] or [HIDDEN_WIDTH]
        self.width = sum(1 if code is None else code.shape[1] for code in codes) or HIDDEN_WIDTH
        self.backbone = Backbone(backbone, shape, sum(self.sizes), pretrained)

    def scores(self, pixels: Tensor) -> Sequence[Tensor]:
        """For each visible variable, its standard score or the logits of its levels."""
        return torch.split(self.backbone(pixels / 255), self.sizes, dim=1)

    def forward(self, pixels: Tensor) -> Tensor:
        scores = self.scores(pixels)
        if not self.codes:
            return scores[0]
        parts = zip(scores, self.codes, strict=True)
        return torch.cat(
            [score if code is None else score.softmax(1) @ code for score, code in parts], dim=1
        )

    @torch.no_grad()
    def standardise(self, features: Tensor) -> None:
        """Change the last layer, so that these outputs are centred and of total variance 1."""
        scale, last = features.var(dim=0).sum().sqrt().clamp(min=1e-6), self.backbone.last
        last.weight.div_(scale)
        last.bias.copy_((last.bias - features.mean(dim=0)) / scale)

    @torch.no_grad()
    def read(self, stack: ImageStack, indices: Indices) -> Tensor:
        """The encoded variables of the images at the indices, computed in batches."""
        self.eval()
        outputs = torch.empty(len(indices), self.width)
        batches = zip(
            in_batches(stack, indices), outputs.split(images_per_batch(stack.shape)), strict=False
        )
        for pixels, destination in batches:
            destination.copy_(self(torch.from_numpy(pixels)))
        return outputs
