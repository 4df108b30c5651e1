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
    """The image in grey, under `heat`, which is `[rows, columns]` from 0 to 1.

    As in a strided convolution, each cell is centred on the first of the pixels that it spans.
    """
    sizes = zip(pixels.shape[1:], heat.shape, strict=True)
    down, across = ((2 * torch.arange(side) / side + 1 / cells) - 1 for side, cells in sizes)
    grid = torch.stack(torch.meshgrid(across, down, indexing="xy"), dim=-1)[None]
    opacity = 0.8 * functional.grid_sample(heat[None, None], grid, "bilinear", "border", False)[0]
    return picture((1 - opacity) * 0.7 * pixels.mean(dim=0) + opacity * _HEAT)
