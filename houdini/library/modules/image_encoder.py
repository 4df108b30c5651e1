"""The frozen CNN that turns one of a task's images into variables."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from houdini.common.columns import Flags, Indices
from houdini.common.encoding import Encoding
from houdini.common.pixels import ImageStack, images_per_batch, in_batches
from houdini.language.types import HIDDEN_WIDTH
from houdini.library.generative.synthesis import ClassCosts
from houdini.library.modules.backbones import Backbone


class ImageEncoder(nn.Module):
    """Maps `[images, *shape]` pixels from 0 to 255 to encoded variables, `[images, width]`.

    `encodings` are those of the visible variables. With none, it yields the features that it learnt
    from the outcome.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        encodings: Sequence[Encoding],
        backbone: str,
        pretrained: bool,
        frozen: bool = False,
    ) -> None:
        super().__init__()
        self._set_variables(encodings)
        self.backbone = Backbone(backbone, shape, sum(self.sizes), pretrained, frozen)

    def _set_variables(self, encodings: Sequence[Encoding]) -> None:
        codes = [None if e.kind == "Real" else torch.tensor(e.codes).float() for e in encodings]
        self.n_variables = len(codes)
        for index, code in enumerate(codes):  # as buffers, which move with the module
            self.register_buffer(f"codes_{index}", code, persistent=False)
        self.sizes = [1 if code is None else len(code) for code in codes] or [HIDDEN_WIDTH]
        self.width = sum(1 if code is None else code.shape[1] for code in codes) or HIDDEN_WIDTH

    @property
    def codes(self) -> list[Tensor | None]:
        """For each variable, `[levels, width]`, or None for a number."""
        return [getattr(self, f"codes_{index}") for index in range(self.n_variables)]

    def yield_variables(self, encodings: Sequence[Encoding], layer: Tensor) -> None:
        """Make `layer`, with its bias last, the last layer. It scores these variables."""
        self._set_variables(encodings)
        last = self.backbone.last
        last.weight, last.bias = (nn.Parameter(w.clone()) for w in (layer[:, :-1], layer[:, -1]))
        last.out_features = len(layer)

    def scores(self, pixels: Tensor) -> Sequence[Tensor]:
        """For each visible variable, its standard score or the logits of its levels."""
        return torch.split(self.backbone(pixels / 255), self.sizes, dim=1)

    def forward(self, pixels: Tensor) -> Tensor:
        scores = self.scores(pixels)
        if not self.codes:
            return scores[0]
        parts = zip(scores, self.codes, strict=True)
        return torch.cat(
            [score if code is None else score.softmax(1) @ code.to(score) for score, code in parts],
            dim=1,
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
        return self._in_batches(self, self.width, stack, indices)

    @torch.no_grad()
    def embed(self, stack: ImageStack, indices: Indices) -> Tensor:
        """The features that the last layer reads, for the images at the indices."""
        width = self.backbone.last.in_features
        return self._in_batches(lambda x: self.backbone.embed(x / 255), width, stack, indices)

    def unexplained(self, stack: ImageStack, indices: Indices) -> Flags | None:
        """For analysis by synthesis, whether no class explains each image. Otherwise None."""
        if not isinstance(costs := self.backbone.features, ClassCosts):
            return None
        return (self.embed(stack, indices).amin(dim=1) > float(costs.limit)).numpy()

    def _in_batches(
        self, network: Callable[[Tensor], Tensor], width: int, stack: ImageStack, indices: Indices
    ) -> Tensor:
        self.eval()
        outputs = torch.empty(len(indices), width)
        batches = zip(
            in_batches(stack, indices), outputs.split(images_per_batch(stack.shape)), strict=False
        )
        for pixels, destination in batches:
            destination.copy_(network(torch.from_numpy(pixels)))
        return outputs
