"""From one image file or array to 8-bit pixels of a given shape."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps


def open_stack(path: Path) -> NDArray[Any]:
    """Memory-map a .npy file."""
    return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))


def open_image(path: Path, shape: tuple[int, ...]) -> Image.Image | NDArray[Any]:
    """Open an image or a .npy file. The target `shape` only speeds up decoding."""
    if path.suffix.casefold() == ".npy":
        return open_stack(path)
    with Image.open(path) as opened:
        opened.draft(None, (2 * max(shape[1:]),) * 2)  # a JPEG decodes faster at a smaller size
        return ImageOps.exif_transpose(opened)


def to_pixels(given: object, shape: tuple[int, ...], bits: int = 16) -> NDArray[np.uint8]:
    """Convert an image or array to `shape`, `[channels, height, width]`, with 8-bit pixels.

    `bits` says how many of a 16-bit image's bits are in use.
    """
    channels, height, width = shape
    if not isinstance(given, Image.Image):
        array = _as_bytes(np.asarray(given), bits)
        if array.shape == (height, width) and channels == 1:
            return array[None]
        given = Image.fromarray(array)
    image = given
    if image.mode == "F":
        raise ValueError("its pixels are floating-point numbers, which have no fixed range")
    if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8, not scale them
        pixels16 = np.asarray(image).clip(0, np.iinfo(np.uint16).max).astype(np.uint16)
        image = Image.fromarray(_as_bytes(pixels16, bits))
    image = image.convert("L" if channels == 1 else "RGB")
    image = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)


def _as_bytes(array: NDArray[Any], bits: int) -> NDArray[np.uint8]:
    """Scale an array to 8 bits, as `[height, width]` or `[height, width, channels]`."""
    if array.ndim == 3 and array.shape[-1] not in (1, 3, 4):
        array = np.moveaxis(array, 0, -1)
    if array.ndim == 3 and array.shape[-1] == 1:
        array = array[..., 0]
    if array.ndim != 2 and not (array.ndim == 3 and array.shape[-1] in (3, 4)):
        raise ValueError(f"an array of shape {array.shape} is not one picture")
    if array.dtype == np.uint8:
        return array
    white = 1 if array.dtype.kind in "fb" else 2**bits - 1 if array.dtype == np.uint16 else 255
    if not 0 <= array.min() <= array.max() <= white:
        raise ValueError(f"pixels of type {array.dtype} must lie between 0 and {white}")
    scaled: NDArray[np.uint8] = (array * np.float32(255 / white)).round().astype(np.uint8)
    return scaled
