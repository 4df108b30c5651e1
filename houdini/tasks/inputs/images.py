"""Reading a column of images: decoded once, in parallel, and streamed from disk if too large."""

import math
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from houdini.common.columns import Flags
from houdini.common.cores import usable_cores
from houdini.common.pixels import Bytes, ImageStack
from houdini.errors import HoudiniError
from houdini.tasks.inputs.decoding import open_image, open_stack, to_pixels
from houdini.tasks.inputs.image_cache import CachedImages, ImageCache
from houdini.tasks.tables.numbers import MISSING
from houdini.tasks.tables.table import Table

MOST_BYTES_IN_MEMORY = 2**27
_SLOW_FILE_BYTES = 2**16  # a smaller file is decoded about as fast as its cached copy is read
_MAX_THREADS = 8  # each holds one image at its full size
_IN_STACK = re.compile(r"(.*\.npy)#(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class Images:
    """The images of one input. `present`, `[images]`, is false where the cell is empty."""

    pixels: ImageStack
    """`[images, channels, height, width]`, black where the cell is empty."""
    present: Flags


@dataclass(frozen=True)
class _Source:
    row: int
    path: Path | None = None
    """None for an array or an image that a DataFrame holds."""
    index: int | None = None
    """The image's index in a .npy stack."""
    is_slow: bool = False


def read_images(
    table: Table,
    name: str,
    shape: tuple[int, ...],
    pattern: str | None = None,
    bits: int | None = None,
) -> Images:
    """Decode the column `name` to `shape`. `pattern` is a path with {} for the cell."""
    present = np.array([cell.casefold() not in MISSING for cell in table.cells[name]], dtype=bool)
    decoder = _ColumnDecoder(table, name, shape, bits or 16)
    sources = [decoder.source(row, pattern or "{}") for row in np.flatnonzero(present).tolist()]
    is_large = len(present) * math.prod(shape) > MOST_BYTES_IN_MEMORY
    if is_large and all(source.path for source in sources):
        files: list[Path | None] = [None] * len(present)
        with _threads() as pool:
            for source, file in zip(sources, pool.map(decoder.cached, sources), strict=True):
                files[source.row] = file
        return Images(CachedImages(files, shape), present)
    pixels = np.zeros((len(present), *shape), dtype=np.uint8)

    def fill(source: _Source) -> None:
        pixels[source.row] = decoder.pixels(source)

    with _threads() as pool:  # for small files, threads would only wait on each other
        slow = pool.map(fill, [source for source in sources if source.is_slow])
        for source in sources:
            if source.is_slow:
                next(slow)  # in row order, so that the first bad row is the one reported
            else:
                fill(source)
    return Images(pixels, present)


@contextmanager
def _threads() -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(min(usable_cores(), _MAX_THREADS))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)  # so that an error or Ctrl-C is not kept waiting


class _ColumnDecoder:
    def __init__(self, table: Table, name: str, shape: tuple[int, ...], bits: int) -> None:
        self.table, self.name, self.shape, self.bits = table, name, shape, bits
        self.cache, self.open_stack = ImageCache(shape, bits), cache(open_stack)
        self.files: dict[str, Path] = {}

    def source(self, row: int, pattern: str) -> _Source:
        given = self.table.value(self.name, row)
        if not isinstance(given, str):
            return _Source(row)
        given = pattern.replace("{}", given)
        in_stack = _IN_STACK.fullmatch(given)
        written = in_stack[1] if in_stack else given
        if written not in self.files:
            self.files[written] = self.table.find_file(self.name, row, written)
        path = self.files[written]
        if in_stack:
            return _Source(row, path, int(in_stack[2]))
        return _Source(row, path, is_slow=path.stat().st_size >= _SLOW_FILE_BYTES)

    def pixels(self, source: _Source) -> Bytes:
        if not (source.is_slow and source.path):
            return self._decoded(source)
        file = self.cache.file_for(source.path, source.index)
        if self.cache.holds(file):
            return CachedImages([file], self.shape)[np.arange(1)].reshape(self.shape)
        pixels = self._decoded(source)
        with suppress(HoudiniError):  # they fit in memory, so a cache only saves time
            self.cache.keep(file, pixels)
        return pixels

    def cached(self, source: _Source) -> Path:
        assert source.path is not None
        file = self.cache.file_for(source.path, source.index)
        if not self.cache.holds(file):
            self.cache.keep(file, self._decoded(source))
        return file

    def _decoded(self, source: _Source) -> Bytes:
        try:
            if source.path is None:
                given = self.table.value(self.name, source.row)
            elif source.index is None:
                given = open_image(source.path, self.shape)
            else:
                given = self.open_stack(source.path)[source.index]
            return to_pixels(given, self.shape, self.bits)
        except (
            *(OSError, ValueError, SyntaxError, TypeError, IndexError, EOFError),
            Image.DecompressionBombError,
        ) as error:
            problem = f"{source.path or 'the value'} is not a readable image ({error})."
            remedy = "Replace it, or empty the cell."
            raise self.table.error(self.name, source.row, f"{problem} {remedy}") from None
