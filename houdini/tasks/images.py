"""Decoding a column of image paths."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from houdini.tasks.numbers import GAPS
from houdini.tasks.table import Table
from houdini.tasks.task import resolve_path


@dataclass(frozen=True)
class Images:
    pixels: NDArray[np.uint8]
    """`[rows, channels, height, width]`, black where the cell is empty."""
    present: NDArray[np.bool_]


def read_images(table: Table, name: str, shape: tuple[int, ...], folders: list[Path]) -> Images:
    """Each path is looked for in the `folders` in turn."""
    cells = table.cells[name]
    present = np.array([cell.casefold() not in GAPS for cell in cells], dtype=bool)
    pixels = np.zeros((len(cells), *shape), dtype=np.uint8)
    for row in np.flatnonzero(present).tolist():
        paths = [resolve_path(cells[row], folder) for folder in folders]
        path = next((path for path in paths if path.is_file()), None)
        if path is None:
            raise table.error(name, row, f"there is no file {paths[0]}. Correct or empty the cell.")
        try:
            pixels[row] = _decode(path, shape)
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
            problem = f"{path} is not a readable image ({error}). Replace it, or empty the cell."
            raise table.error(name, row, problem) from None
    return Images(pixels, present)


def _decode(path: Path, shape: tuple[int, ...]) -> NDArray[np.uint8]:
    channels, height, width = shape
    with Image.open(path) as opened:
        image = ImageOps.exif_transpose(opened)
    if image.mode == "F":
        raise ValueError("its pixels are floating-point numbers, which have no fixed range")
    if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8, not scale them
        image = Image.fromarray((np.asarray(image) / 257).round().clip(0, 255).astype(np.uint8))
    image = image.convert("L" if channels == 1 else "RGB")
    image = image.resize((width, height), Image.Resampling.BILINEAR)
    return np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)
