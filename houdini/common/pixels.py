"""Many images of one size, which need not all be in memory."""

import base64
import io
from collections.abc import Iterator
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from houdini.common.columns import Indices

Bytes: TypeAlias = NDArray[np.uint8]

_PIXELS_AT_ONCE = 2**18
_THUMBNAIL = 128


class ImageStack(Protocol):
    """Images of shape `[images, channels, height, width]`, such as a NumPy array of bytes."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, indices: Indices, /) -> Bytes: ...


def images_per_batch(shape: tuple[int, ...]) -> int:
    """How many images of this shape to work on together."""
    return max(1, _PIXELS_AT_ONCE // int(np.prod(shape[-3:])))


def in_batches(stack: ImageStack, indices: Indices) -> Iterator[Bytes]:
    size = images_per_batch(stack.shape)
    return (stack[indices[start : start + size]] for start in range(0, len(indices), size))


def thumbnail(pixels: Bytes) -> str:
    """One image, `[channels, height, width]`, as a small PNG file in base 64."""
    from PIL import Image

    picture = Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))
    picture.thumbnail((_THUMBNAIL, _THUMBNAIL))
    picture.save(png := io.BytesIO(), "png")
    return base64.b64encode(png.getvalue()).decode()


def working_size(shape: tuple[int, ...], most_pixels: int) -> tuple[int, int]:
    """The height and width of such images, once they are shrunk to at most that many pixels."""
    height, width = shape[-2:]
    factor = min(1.0, (most_pixels / (height * width)) ** 0.5)
    return max(1, int(factor * height)), max(1, int(factor * width))
