"""Plain numbers that describe a small image, for when no pretrained network is named."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from houdini.common.pixels import Bytes, images_per_batch

_SCALES, _QUANTILES = 4, (0.05, 0.25, 0.5, 0.75, 0.95)
_CELLS, _DIRECTIONS = 3, 6


def textures(pixels: Bytes) -> NDArray[Any]:
    """`[images, numbers]`: colours, contrast at several scales, and where the edges run."""
    size = images_per_batch(pixels.shape)
    return np.vstack([_described(pixels[at : at + size]) for at in range(0, len(pixels), size)])


def _described(pixels: Bytes) -> NDArray[Any]:
    images = pixels.astype(np.float32) / 255
    grey = images.mean(axis=1, keepdims=True)
    planes = np.concatenate([grey, images[:, 1:] - images[:, :-1]], axis=1)
    parts = [_edges(grey[:, 0])]
    for _ in range(_SCALES):
        ordered = np.sort(planes.reshape(*planes.shape[:2], -1))
        parts += [ordered[..., int(q * ordered.shape[-1])] for q in _QUANTILES]
        down, across = _slopes(planes)
        for contrast in (np.hypot(down, across), np.abs(_slopes(down)[0] + _slopes(across)[1])):
            parts += [np.sqrt(contrast.mean(axis=(2, 3))), np.sqrt(contrast.std(axis=(2, 3)))]
        height, width = (side // 2 * 2 for side in planes.shape[2:])
        if height and width:
            halved = planes[..., :height, :width].reshape(*planes.shape[:2], -1, 2, width // 2, 2)
            planes = halved.mean(axis=(3, 5))
    return np.hstack(parts)


def _slopes(planes: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    return (
        np.diff(planes, axis=-2, append=planes[..., -1:, :]),
        np.diff(planes, axis=-1, append=planes[..., -1:]),
    )


def _edges(grey: NDArray[Any]) -> NDArray[Any]:
    """The share of all contrast that lies in each direction, in each cell of a grid."""
    down, across = _slopes(grey)
    count, height, width = grey.shape
    directions = (np.arctan2(down, across) * _DIRECTIONS / np.pi).round().astype(int) % _DIRECTIONS
    cells = (
        np.arange(height)[:, None] * _CELLS // height * _CELLS + np.arange(width) * _CELLS // width
    )
    bins = (np.arange(count)[:, None, None] * _CELLS**2 + cells) * _DIRECTIONS + directions
    strengths = np.hypot(down, across).ravel()
    totals = np.bincount(bins.ravel(), strengths, count * _CELLS**2 * _DIRECTIONS).reshape(
        count, -1
    )
    shares: NDArray[Any] = np.sqrt(totals / (totals.sum(axis=1, keepdims=True) + 1e-9))
    return shares.astype(np.float32)
