"""Reading a column of images: decoded once, in parallel, and streamed from disk if too large."""

import math
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from houdini.common.columns import Flags
from houdini.common.cores import usable_cores
from houdini.common.pixels import Bytes, ImageStack
from houdini.common.progress import SILENT, Progress, tracked
from houdini.errors import HoudiniError, counted
from houdini.tasks.inputs.decoding import (
    FEWEST_BITS,
    MOST_BITS,
    READ_ERRORS,
    Findings,
    Loss,
    UnclearImageError,
    decode,
    open_image,
    open_stack,
)
from houdini.tasks.inputs.image_cache import CachedImages, ImageCache
from houdini.tasks.tables.numbers import MISSING
from houdini.tasks.tables.table import Table

MOST_BYTES_IN_MEMORY = 2**27
_SLOW_FILE_BYTES = 2**16  # a smaller file is decoded about as fast as its cached copy is read
_MAX_THREADS = 8  # each holds one image at its full size
_STAGE = "Reading the images"
_IN_STACK = re.compile(r"(.*\.npy)#(\d+)", re.IGNORECASE)
_DARK_BITS = 12  # of 16, which leaves 16 shades of 256
_LOSS_NOTES = {
    Loss.FRAMES: (
        "with several pages or frames",
        "Only one of each is read, from a file the first. To use them all, save each as a file of "
        "its own, and name those in a List of images.",
    ),
    Loss.CHANNELS: (
        "with extra channels",
        "Only grey or RGB is read. To use another channel, save it as an image of its own.",
    ),
    Loss.TRANSPARENCY: (
        "with transparent pixels",
        "They are drawn on white, which hides what is white. For another background, save them "
        "without transparency.",
    ),
    Loss.LOW_BITS: (
        "in 8 bits and nearly black",
        "Pillow may have cut them down from 16 bits. If so, give the paths of the 16-bit PNG or "
        "TIFF files, or 16-bit arrays.",
    ),
}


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
    progress: Progress = SILENT,
) -> Images:
    """Decode the column `name` to `shape`. `pattern` is a path with {} for the cell.

    What the images lose by it is added to the table's notes.
    """
    present = np.array([cell.casefold() not in MISSING for cell in table.cells[name]], dtype=bool)
    decoder = _ColumnDecoder(table, name, shape, bits)
    sources = [decoder.source(row, pattern or "{}") for row in np.flatnonzero(present).tolist()]
    is_large = len(present) * math.prod(shape) > MOST_BYTES_IN_MEMORY
    read = _streamed if is_large and all(source.path for source in sources) else _in_memory
    pixels = read(decoder, sources, len(present), progress)
    for rows, kind, advice in _doubts(dict(sorted(decoder.findings.items()))):
        # The items of a list or a graph share a line.
        lines = list({table.where([row]): row for row in rows}.values())
        images = counted(len(rows), "image")
        note = f"'{name}' has {images} {kind} ({table.where(lines)}). {advice}"
        if note not in table.notes:
            table.notes.append(note)
    return Images(pixels, present)


def _streamed(
    decoder: "_ColumnDecoder", sources: list[_Source], count: int, progress: Progress
) -> ImageStack:
    files: list[Path | None] = [None] * count
    with _threads() as pool:
        cached = pool.map(decoder.cached, sources)
        for source in tracked(sources, _STAGE, progress):
            files[source.row] = next(cached)
    return CachedImages(files, decoder.shape)


def _in_memory(
    decoder: "_ColumnDecoder", sources: list[_Source], count: int, progress: Progress
) -> ImageStack:
    pixels = np.zeros((count, *decoder.shape), dtype=np.uint8)

    def fill(source: _Source) -> None:
        pixels[source.row] = decoder.pixels(source)

    with _threads() as pool:  # for small files, threads would only wait on each other
        slow = pool.map(fill, [source for source in sources if source.is_slow])
        for source in tracked(sources, _STAGE, progress):
            if source.is_slow:
                next(slow)  # in row order, so that the first bad row is the one reported
            else:
                fill(source)
    return pixels


def _doubts(findings: Mapping[int, Findings]) -> Iterator[tuple[list[int], str, str]]:
    """For each kind of note, the rows that it concerns, their description, and the advice."""
    for loss, (kind, advice) in _LOSS_NOTES.items():
        if rows := [row for row, found in findings.items() if loss in found.loss]:
            yield rows, kind, advice
    if rows := [row for row, found in findings.items() if 0 < found.bits_used <= _DARK_BITS]:
        # Advise enough bits for the brightest image, or following the advice would fail on it.
        bits = max(FEWEST_BITS, *(found.bits_used for found in findings.values()))
        if bits <= _DARK_BITS:
            remedy = f"Train with bits = {bits} or more in the task, or scale them to 16 bits."
        else:
            remedy = (
                f"Others use {bits} bits. Scale them all to one range, or if these are just dark, "
                f"train with bits = {bits} in the task."
            )
        kind = f"with values in only {_DARK_BITS} or fewer of {MOST_BITS} bits"
        yield rows, kind, f"They are nearly black, or blank. {remedy}"


@contextmanager
def _threads() -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(min(usable_cores(), _MAX_THREADS))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)  # so that an error or Ctrl-C is not kept waiting


class _ColumnDecoder:
    def __init__(self, table: Table, name: str, shape: tuple[int, ...], bits: int | None) -> None:
        self.table, self.name, self.shape, self.bits = table, name, shape, bits
        self.cache, self.open_stack = ImageCache(shape, bits), cache(open_stack)
        self.files: dict[str, Path] = {}
        self.findings: dict[int, Findings] = {}  # by row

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
        if self._recall(source, file):
            return CachedImages([file], self.shape)[np.arange(1)].reshape(self.shape)
        pixels = self._decoded(source)
        with suppress(HoudiniError):  # they fit in memory, so a cache only saves time
            self.cache.keep(file, pixels, self.findings[source.row])
        return pixels

    def cached(self, source: _Source) -> Path:
        assert source.path is not None
        file = self.cache.file_for(source.path, source.index)
        if not self._recall(source, file):
            pixels = self._decoded(source)
            self.cache.keep(file, pixels, self.findings[source.row])
        return file

    def _recall(self, source: _Source, file: Path) -> bool:
        """Take an image's findings from the cache, and say whether it holds the image."""
        if findings := self.cache.findings(file):
            self.findings[source.row] = findings
        return findings is not None

    def _decoded(self, source: _Source) -> Bytes:
        try:
            if source.path is None:
                given = self.table.value(self.name, source.row)
            elif source.index is None:
                given = open_image(source.path, self.shape)
            else:
                given = self.open_stack(source.path)[source.index]
            pixels, self.findings[source.row] = decode(given, self.shape, self.bits)
        except READ_ERRORS as error:
            problem = f"{source.path or 'the value'} is not a readable image ({error})."
            remedy = "Replace it, or empty the cell."
            if isinstance(error, UnclearImageError):
                remedy = error.remedy
            raise self.table.error(self.name, source.row, f"{problem} {remedy}") from None
        return pixels
