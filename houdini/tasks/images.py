"""Decoding a column of images: files, places in a stack, or arrays."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from houdini.tasks.numbers import GAPS
from houdini.tasks.table import Table

_IN_STACK = re.compile(r"(.*\.npy)#(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Images:
    pixels: NDArray[np.uint8]
    """`[rows, channels, height, width]`, black where the cell is empty."""
    present: NDArray[np.bool_]


def read_images(table: Table, name: str, shape: tuple[int, ...]) -> Images:
    cells = table.cells[name]
    present = np.array([cell.casefold() not in GAPS for cell in cells], dtype=bool)
    pixels = np.zeros((len(cells), *shape), dtype=np.uint8)
    found: dict[str, Path] = {}
    open_stack = cache(_open_stack)
    for row in np.flatnonzero(present).tolist():
        given, source = table.value(name, row), "the value"
        try:
            if isinstance(given, str):
                in_stack = _IN_STACK.fullmatch(given)
                file = in_stack[1] if in_stack else given
                if file not in found:
                    found[file] = table.find_file(name, row, file)
                source = str(found[file])
                given = (
                    open_stack(found[file])[int(in_stack[2])] if in_stack else _open(found[file])
                )
            pixels[row] = _fitted(given, shape)
        except (
            *(OSError, ValueError, SyntaxError, TypeError, IndexError, EOFError),
            Image.DecompressionBombError,
        ) as error:
            problem = f"{source} is not a readable image ({error}). Replace it, or empty the cell."
            raise table.error(name, row, problem) from None
    return Images(pixels, present)


def _open_stack(path: Path) -> NDArray[Any]:
    return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))


def _open(path: Path) -> Image.Image | NDArray[Any]:
    if path.suffix.casefold() == ".npy":
        return _open_stack(path)
    with Image.open(path) as opened:
        return ImageOps.exif_transpose(opened)


def _fitted(given: object, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    channels, height, width = shape
    if not isinstance(given, Image.Image):
        array = _as_bytes(np.asarray(given))
        if array.shape == (height, width) and channels == 1:
            return array[None]
        given = Image.fromarray(array)
    image = given
    if image.mode == "F":
        raise ValueError("its pixels are floating-point numbers, which have no fixed range")
    if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8, not scale them
        image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    image = image.convert("L" if channels == 1 else "RGB")
    image = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)


def _as_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    """`[height, width]` or `[height, width, channels]`, in 8 bits."""
    if array.ndim == 3 and array.shape[-1] not in (1, 3, 4):
        array = np.moveaxis(array, 0, -1)
    if array.ndim == 3 and array.shape[-1] == 1:
        array = array[..., 0]
    if array.ndim != 2 and not (array.ndim == 3 and array.shape[-1] in (3, 4)):
        raise ValueError(f"an array of shape {array.shape} is not one picture")
    if array.dtype == np.uint8:
        return array
    white = 1 if array.dtype.kind in "fb" else 65535 if array.dtype == np.uint16 else 255
    if not 0 <= array.min() <= array.max() <= white:
        raise ValueError(f"pixels of type {array.dtype} must lie between 0 and {white}")
    scaled: NDArray[np.uint8] = (array * (255 / white)).round().astype(np.uint8)
    return scaled
