"""Opening the files of one bag: embeddings with their coordinates, or images as tiles."""

import math
import pickle
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError

from houdini.common.choices import imported
from houdini.errors import listing
from houdini.language.types import dimensions
from houdini.tasks.inputs import decoding
from houdini.tasks.inputs.bags import TENSOR_FILES, Bags
from houdini.tasks.inputs.lists import flattened
from houdini.tasks.spec.declaration import Declaration

# The first is CLAM's and Trident's, and the next two are STAMP's.
_FEATURES = ("features", "feats", "patch_embeddings", "embeddings")
_COORDINATES = "coords"
_BLANK = 2.0  # the deviation of a tile's pixels, out of 255, below which it shows nothing
ERRORS = (*decoding.READ_ERRORS, SafetensorError, pickle.UnpicklingError, zipfile.BadZipFile)


@dataclass(frozen=True)
class Part:
    """The items of one file, or of a cell. `values` is `[items, width]` or `[items, *image]`."""

    file: str
    values: NDArray[Any]
    coordinates: NDArray[Any] | None = None
    """`[items, 2]`: x and y."""


def parts_of(bags: Bags, row: int) -> Iterator[Part]:
    """A row's items, a file at a time."""
    contents, declared = bags.contents[row], bags.declared
    source: Path | str = "the cell"
    try:
        for source in (file for file in contents if isinstance(file, Path)):
            yield read_file(source, declared)
        source = "the cell"
        if given := [item for item in contents if not isinstance(item, Path)]:
            yield _of_cell(given, declared)
    except ERRORS as error:
        cell = bags.table.cells[bags.name][row]
        owner = f" of '{cell}'" if isinstance(source, Path) else ""
        problem = f"{source}{owner} cannot be read: {str(error).rstrip('.')}."
        remedy = getattr(error, "remedy", "Replace it, or correct the type.")
        raise bags.table.error(bags.name, row, f"{problem} {remedy}") from None


def read_file(path: Path, declared: Declaration) -> Part:
    """Raises one of `ERRORS`."""
    if declared.item.name == "Image":
        return _images(path, declared)
    arrays = _arrays(path)
    keys = [key for key in _FEATURES if key in arrays] or [*arrays.keys() - {_COORDINATES}]
    if not keys or (keys[1:] and keys[0] not in _FEATURES):
        raise ValueError(f"expected an array called 'features', found {listing(sorted(arrays))}")
    values, coordinates = _checked(arrays[keys[0]], declared), arrays.get(_COORDINATES)
    if coordinates is not None and coordinates.size != 2 * len(values):
        raise ValueError(f"it has {len(values)} items, and coords of shape {coordinates.shape}")
    return Part(path.name, values, None if coordinates is None else coordinates.reshape(-1, 2))


def _arrays(path: Path) -> Mapping[str, NDArray[Any]]:
    match path.suffix.casefold():
        case ".npy":
            return {_FEATURES[0]: np.load(path, allow_pickle=False)}
        case ".npz":
            with np.load(path, allow_pickle=False) as stored:
                return dict(stored)
        case ".h5" | ".hdf5":
            import h5py

            with h5py.File(path, "r") as file:
                return {k: v[()] for k, v in file.items() if isinstance(v, h5py.Dataset)}
        case ".safetensors" | ".pt" | ".pth":
            arrays: Mapping[str, NDArray[Any]] = imported("houdini.bags.with_torch:load")(path)
            return arrays
    raise ValueError(f"expected a name that ends in {listing(TENSOR_FILES)}")


def _checked(array: NDArray[Any], declared: Declaration) -> NDArray[np.float32]:
    shape = dimensions(declared.item)
    width = math.prod(shape)
    if array.shape[-len(shape) :] != shape and array.shape[-1:] != (width,):
        raise ValueError(f"expected items of {width} numbers, found the shape {array.shape}")
    values = array.reshape(-1, width).astype(np.float32)
    if not len(values):
        raise ValueError("it holds no items")
    if not np.isfinite(values).all():
        raise ValueError("some of its numbers are missing or infinite")
    return values


def _of_cell(items: Sequence[object], declared: Declaration) -> Part:
    if declared.item.name == "Image":
        shape = dimensions(declared.item)
        return Part("", np.array([decoding.decode(i, shape, declared.bits)[0] for i in items]))
    rows = [item.ravel() if isinstance(item, np.ndarray) else flattened(item) for item in items]
    if len(widths := sorted({len(row) for row in rows})) > 1:
        raise ValueError(f"its items have from {widths[0]} to {widths[-1]} numbers")
    return Part("", _checked(np.array(rows, dtype=float), declared))


def _images(path: Path, declared: Declaration) -> Part:
    """A stack of images, or one. One that has room for several tiles is cut into them."""
    shape = channels, height, width = dimensions(declared.item)
    if path.suffix.casefold() == ".npy":
        stack = decoding.open_stack(path)
        if stack.ndim == 4 or (stack.ndim == 3 and channels == 1 and stack.shape[1:] == shape[1:]):
            return Part(path.name, _of_cell(list(stack), declared).values)
    picture = decoding.open_image(path)
    _, tall, wide = picture.upright_shape
    down, across = max(1, tall // height), max(1, wide // width)
    pixels, _ = decoding.decode(picture, (channels, down * height, across * width), declared.bits)
    if down * across == 1:
        return Part(path.name, pixels[None])
    tiles = pixels.reshape(channels, down, height, across, width).transpose(1, 3, 0, 2, 4)
    tiles = tiles.reshape(-1, *shape)
    rows, columns = np.divmod(np.arange(len(tiles)), across)
    coordinates = np.column_stack([columns * wide // across, rows * tall // down])
    shown = np.array([tile.std(axis=(1, 2)).max() > _BLANK for tile in tiles])
    kept = shown | ~shown.any()
    return Part(path.name, tiles[kept], coordinates[kept])
