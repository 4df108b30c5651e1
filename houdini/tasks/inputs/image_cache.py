"""Resized images on disk, one file for each: its raw pixels, and then its findings."""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import blake2b
from pathlib import Path
from tempfile import NamedTemporaryFile

import numpy as np

from houdini.common.columns import Indices
from houdini.common.output.homes import cache_folder
from houdini.common.pixels import Bytes
from houdini.errors import HoudiniError
from houdini.tasks.inputs.decoding import Findings, Loss

_DECODER_VERSION = 2  # raise it with any change to what a file decodes to
_FINDINGS = struct.Struct("BB")


@dataclass(frozen=True)
class ImageCache:
    """The disk cache of images decoded to `shape`, from sources that use `bits` of 16 bits."""

    shape: tuple[int, ...]
    bits: int | None

    def file_for(self, source: Path, index: int | None) -> Path:
        """The cache file for an image, or one `index` of a stack. It changes with the source."""
        status = source.stat()
        identity = (str(source.resolve()), index, status.st_size, status.st_mtime_ns, status.st_ino)
        key = blake2b(repr((_DECODER_VERSION, self, identity)).encode(), digest_size=16).hexdigest()
        return cache_folder() / "images" / key[:2] / key[2:]

    def findings(self, file: Path) -> Findings | None:
        """The findings about a cached image, or None if the cache does not hold all of it."""
        try:
            with file.open("rb") as opened:
                opened.seek(math.prod(self.shape))
                loss, bits_used = _FINDINGS.unpack(opened.read())
            return Findings(Loss(loss), bits_used)
        except (OSError, ValueError, struct.error):
            return None

    def keep(self, file: Path, pixels: Bytes, findings: Findings) -> None:
        """Write an image to the cache file, atomically."""
        try:
            file.parent.mkdir(parents=True, exist_ok=True)
            # A temporary file, as two runs may decode the same image. Only its owner can read it.
            with NamedTemporaryFile(dir=file.parent, delete=False) as partial:
                partial.write(pixels.tobytes())
                partial.write(_FINDINGS.pack(findings.loss.value, findings.bits_used))
            Path(partial.name).replace(file)
        except OSError as error:
            raise HoudiniError(
                f"{cache_folder()}: resized images cannot be cached here ({error.strerror}). Free "
                "some space, or set HOUDINI_CACHE to another folder."
            ) from None


class CachedImages:
    """A `[images, channels, height, width]` stack that reads cache files on demand.

    `shape` is that of one image. An entry of None in `files` stands for a black image.
    """

    def __init__(self, files: Sequence[Path | None], shape: tuple[int, ...]) -> None:
        self.files, self.shape = files, (len(files), *shape)

    def __getitem__(self, indices: Indices) -> Bytes:
        pixels = np.zeros((len(indices), *self.shape[1:]), np.uint8)
        for image, file in zip(pixels, (self.files[index] for index in indices), strict=True):
            try:
                if file is not None:
                    image[...] = np.fromfile(file, np.uint8, image.size).reshape(image.shape)
            except (OSError, ValueError):
                raise HoudiniError(
                    f"{file}: this cached image was removed or changed while it was in use. Run "
                    "the command again."
                ) from None
        return pixels
