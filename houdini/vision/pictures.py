"""Small pictures for the pages, each a PNG file in base 64."""

import torch
from torch import Tensor
from torch.nn import functional

from houdini.common.pixels import thumbnail

_HEAT = torch.tensor([1.0, 0.35, 0.0])[:, None, None]


def picture(pixels: Tensor) -> str:
    """Of one image, with values from 0 to 1."""
    return thumbnail((255 * pixels).round().byte().cpu().numpy())


def heat_map(pixels: Tensor, heat: Tensor) -> str:
    """The image in grey, under `heat`, which is `[rows, columns]` from 0 to 1."""
    opacity = 0.85 * functional.interpolate(heat[None, None], pixels.shape[1:], mode="bilinear")[0]
    return picture((1 - opacity) * 0.7 * pixels.mean(dim=0) + opacity * _HEAT)
