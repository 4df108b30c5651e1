"""Putting an autoencoder in the place of one layer's output, inside a trained CNN."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from houdini.common.columns import Indices
from houdini.library.modules.backbones import Backbone
from houdini.vision.explaining.image_model import ImageModel

_LEAST_SIDE = 7  # of a feature map, for a heat map to be worth seeing


class Pass(NamedTuple):
    """One pass through the program: the layer's own maps, the CNN's outputs and the predictions."""

    maps: Tensor
    scores: Tensor
    predictions: Tensor


@dataclass(frozen=True)
class Splice:
    """A layer of one of the program's CNNs, through which all that it reads must pass."""

    model: ImageModel
    backbone: Backbone
    layer: nn.Module
    name: str

    def run(
        self,
        rows: Indices,
        edit: Callable[[Tensor], Tensor] = lambda maps: maps,
        pixels: Tensor | None = None,
    ) -> Pass:
        """Predict, with the layer's maps replaced by what `edit` makes of them."""
        seen: list[Tensor] = []

        def at_layer(module: nn.Module, inputs: object, maps: Tensor) -> Tensor:
            seen.append(maps.float().clone())
            with torch.autocast(maps.device.type, enabled=False):
                return edit(seen[-1]).to(maps.dtype, copy=True)

        with (
            self.layer.register_forward_hook(at_layer),
            self.backbone.last.register_forward_hook(lambda _, __, scores: seen.append(scores)),
        ):
            predictions = self.model.predict(rows, pixels)
        return Pass(seen[0], seen[1], predictions)


@torch.no_grad()
def find_splice(model: ImageModel) -> Splice | None:
    """The deepest layer that still shows where things are, in a CNN that reads the image itself."""
    rows = model.rows[:2]
    pixels = model.pixels(rows)
    for backbone in model.backbones:
        layers, calls = (
            dict(_stages(backbone.features, "features")),
            list[tuple[nn.Module, Tensor]](),
        )
        with ExitStack() as hooks:
            hooks.enter_context(
                backbone.register_forward_pre_hook(lambda m, x, c=calls: c.append((m, x[0])))
            )
            for layer in layers:
                hooks.enter_context(
                    layer.register_forward_hook(lambda m, _, y, c=calls: c.append((m, y)))
                )
            model.predict(rows)
        called = [module for module, _ in calls]
        if called.count(backbone) != 1 or calls[0][1].shape != pixels.shape:
            continue
        maps = [
            (module, min(output.shape[2:]))
            for module, output in calls[1:]
            if isinstance(output, Tensor) and output.ndim == 4 and output.shape[1] > 3
            if called.count(module) == 1
        ]
        if maps and torch.allclose(calls[0][1].cpu(), pixels, atol=1e-4):
            side = min(_LEAST_SIDE, max(side for _, side in maps))
            layer = [module for module, own in maps if own >= side][-1]
            return Splice(model, backbone, layer, layers[layer])
    return None


def _stages(module: nn.Module, name: str, is_top: bool = True) -> Iterator[tuple[nn.Module, str]]:
    """The parts that run one after another. It opens no block that may have a skip connection."""
    for own, child in module.named_children():
        if type(child) is nn.Sequential or (is_top and [*child.children()]):
            yield from _stages(child, f"{name}.{own}", False)
        else:
            yield child, f"{name}.{own}"
