"""From one image file, Pillow image or array to upright 8-bit pixels of a given shape.

Pillow decodes 8-bit images. It cuts 16-bit colour to 8 bits, and misreads or refuses several
kinds of deeper TIFF, so imagecodecs and tifffile read those.
"""

import struct
from contextlib import suppress
from dataclasses import dataclass
from enum import Flag, auto
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, TiffImagePlugin, UnidentifiedImageError
from PIL.TiffImagePlugin import (
    BITSPERSAMPLE,
    EXTRASAMPLES,
    PHOTOMETRIC_INTERPRETATION,
    SAMPLEFORMAT,
)

from houdini.common.pixels import Bytes

MOST_BITS = 16
FEWEST_BITS = 9  # that a task can declare
_ORIENTATION, _QUARTER_TURNS = ExifTags.Base.Orientation, (5, 6, 7, 8)
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = 0, 1, 2  # TIFF's photometric interpretations
_NOT_ALPHA, _PREMULTIPLIED = 0, 1  # TIFF's kinds of extra sample
_SIGNED = 2  # one of TIFF's sample formats


class Loss(Flag):
    """What an image held that its decoded pixels do not."""

    NONE = 0
    FRAMES = auto()
    CHANNELS = auto()
    TRANSPARENCY = auto()
    LOW_BITS = auto()


@dataclass(frozen=True)
class Findings:
    """What decoding found out about one image, for the notes about its column."""

    loss: Loss = Loss.NONE
    bits_used: int = 0
    """The bits of the largest value, if 16 were assumed. Otherwise 0."""


@dataclass(frozen=True)
class Picture:
    """An image as it is stored, and how to read its values."""

    samples: Image.Image | NDArray[Any]
    """An 8-bit image, or `[height, width, channels]`, where a second or fourth channel is alpha."""
    depth: int | None = None
    """How many bits its integers have, if the source says so."""
    orientation: int = 1
    is_inverted: bool = False
    is_premultiplied: bool = False
    loss: Loss = Loss.NONE

    @property
    def upright_shape(self) -> tuple[int, int, int]:
        """Its channels (1 or 3), height and width once upright."""
        if isinstance(self.samples, Image.Image):
            width, height = self.samples.size
            is_grey = Image.getmodebase(self.samples.mode) == "L"
        else:
            height, width, channels = self.samples.shape
            is_grey = channels < 3
        if self.orientation in _QUARTER_TURNS:
            height, width = width, height
        return 1 if is_grey else 3, height, width


class UnclearImageError(ValueError):
    """An image that can be read, but not without a guess."""

    def __init__(self, problem: str, remedy: str) -> None:
        super().__init__(problem)
        self.remedy = remedy


READ_ERRORS = (
    *(OSError, ValueError, SyntaxError, TypeError, LookupError, EOFError),
    *(RuntimeError, struct.error),  # from imagecodecs and tifffile
    Image.DecompressionBombError,
)
"""What this module's functions raise for a damaged or unsuitable image."""


def open_stack(path: Path) -> NDArray[Any]:
    """Memory-map a .npy file."""
    return np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))


def open_image(path: Path, shape: tuple[int, ...] | None = None) -> Picture:
    """Open an image or a .npy file, which is to be decoded to `shape`."""
    if path.suffix.casefold() == ".npy":
        return _of_array(open_stack(path), shape)
    # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles one that is turned.
    with path.open("rb") as file:
        try:
            opened = Image.open(file)
        except UnidentifiedImageError:
            file.seek(0)
            if file.read(4) in TiffImagePlugin.PREFIXES:
                return _of_tiff(path)
            raise ValueError("its format is unknown") from None
        if _needs_other_reader(opened):
            return _of_tiff(path) if opened.format == "TIFF" else _of_png(path, opened)
        if shape:
            opened.draft(None, (2 * max(shape[1:]),) * 2)  # a JPEG decodes faster at a smaller size
        return _of_pillow(opened, _layers_lost(opened))


def upright_shape(image: Path | NDArray[Any]) -> tuple[int, int, int]:
    """Its channels (1 or 3), height and width once upright. Raises one of `READ_ERRORS`."""
    picture = open_image(image) if isinstance(image, Path) else _of_array(image, None)
    return picture.upright_shape


def decode(given: object, shape: tuple[int, ...], bits: int | None) -> tuple[Bytes, Findings]:
    """Convert a `Picture`, a Pillow image or an array to `shape`, `[channels, height, width]`.

    `bits` says how many bits of integers that are wider than a byte are in use.
    """
    channels, height, width = shape
    if isinstance(given, Image.Image):
        given = _of_object(given, shape)
    picture = given if isinstance(given, Picture) else _of_array(np.asarray(given), shape)
    image, loss, bits_used = picture.samples, picture.loss, 0
    if not isinstance(image, Image.Image):
        scaled, bits_used = _as_bytes(image, picture, bits)
        if scaled.shape == (height, width) and channels == 1 and picture.orientation == 1:
            return scaled[None], Findings(loss, bits_used)
        image = Image.fromarray(scaled)
        if picture.orientation != 1:
            image.getexif()[_ORIENTATION] = picture.orientation
            image = ImageOps.exif_transpose(image)
    if image.has_transparency_data:
        image = (image.convert("LA") if image.mode == "La" else image).convert("RGBA")
    if isinstance(picture.samples, Image.Image) and _looks_cut(image, bits):
        loss |= Loss.LOW_BITS
    if image.mode == "RGBA" and np.asarray(image.getchannel("A")).min() < 255:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
        loss |= Loss.TRANSPARENCY
    image = image.convert("L" if channels == 1 else "RGB")
    image = image.resize((width, height), Image.Resampling.BILINEAR)
    pixels = np.asarray(image).reshape(height, width, channels).transpose(2, 0, 1)
    return pixels, Findings(loss, bits_used)


def _looks_cut(image: Image.Image, bits: int | None) -> bool:
    """Whether an 8-bit image is as dark as the high bytes of `bits`-bit data would be."""
    if bits is None or bits == MOST_BITS:
        return False
    return 0 < int(np.asarray(image.convert("RGB")).max()) < 1 << (bits - 8)


def _needs_other_reader(opened: Image.Image) -> bool:
    """Whether Pillow could misread this file, which it has opened and not yet loaded."""
    if isinstance(opened, TiffImagePlugin.TiffImageFile):
        tags = opened.tag_v2
        is_deep = max(tags.get(BITSPERSAMPLE, (1,))) > 8 or _SIGNED in tags.get(SAMPLEFORMAT, ())
        return is_deep and opened.mode != "CMYK"
    if opened.format != "PNG":
        return False
    stored_as = {tile[3] for tile in getattr(opened, "tile", ())}
    # Pillow scales 2-bit and 4-bit greys to 8 bits, but not the one that is transparent.
    return bool(
        stored_as & {"LA;16B", "RGB;16B", "RGBA;16B"}
        or (stored_as & {"L;2", "L;4"} and opened.has_transparency_data)
    )


def _layers_lost(image: Image.Image) -> Loss:
    loss = Loss.NONE
    with suppress(ValueError):  # its file is closed
        # A camera's JPEG counts its previews as frames.
        if image.format != "MPO" and getattr(image, "is_animated", False):
            loss |= Loss.FRAMES
    if _NOT_ALPHA in getattr(image, "tag_v2", {}).get(EXTRASAMPLES, ()):
        loss |= Loss.CHANNELS
    return loss


def _of_object(image: Image.Image, shape: tuple[int, ...]) -> Picture:
    """Read a user's Pillow image, from its file if Pillow may have misread that."""
    if image.format is None and _is_upright_despite_tag(image, shape):
        image = image.copy()
        image.info = {key: image.info[key] for key in image.info.keys() & {"transparency"}}
    name = getattr(image, "filename", "")
    try:
        opened = Image.open(name)
    except (OSError, ValueError):
        return _of_pillow(image, _layers_lost(image))
    with opened:
        is_turned = getattr(opened, "tag_v2", {}).get(_ORIENTATION, 1) != 1  # see `open_image`
        is_doubtful = is_turned or _needs_other_reader(opened)
        if is_doubtful and opened.tobytes() == image.tobytes():  # so it has not been edited
            return open_image(Path(name))
        return _of_pillow(image, _layers_lost(opened))  # counting frames would reload a GIF


def _is_upright_despite_tag(image: Image.Image, shape: tuple[int, ...]) -> bool:
    """An edited image keeps its file's orientation tag, whether or not the edit turned it."""
    orientation = image.getexif().get(_ORIENTATION, 1)
    if orientation not in range(2, 9):
        return False
    agreement = (image.height - image.width) * (shape[1] - shape[2])
    if orientation not in _QUARTER_TURNS or not agreement:
        raise UnclearImageError(
            "it was edited in Pillow and still has an orientation tag, so it may be turned or not",
            "Call ImageOps.exif_transpose on it straight after Image.open, or give its path.",
        )
    return agreement > 0


def _of_pillow(image: Image.Image, loss: Loss) -> Picture:
    upright = ImageOps.exif_transpose(image)
    if not upright.mode.startswith(("I", "F")):
        return Picture(upright, loss=loss)
    samples = np.asarray(upright)[..., None]
    if (transparent := upright.info.get("transparency")) is not None:
        alpha = np.where(samples == transparent, 0, 2**MOST_BITS - 1).astype(samples.dtype)
        samples = np.concatenate([samples, alpha], axis=-1)
    # Pillow inverts only up to 8 bits.
    is_inverted = getattr(image, "tag_v2", {}).get(PHOTOMETRIC_INTERPRETATION) == _WHITE_IS_ZERO
    return Picture(samples, MOST_BITS, is_inverted=is_inverted, loss=loss)


def _of_png(path: Path, opened: Image.Image) -> Picture:
    from imagecodecs import png_decode

    orientation = opened.getexif().get(_ORIENTATION, 1)
    samples = np.atleast_3d(png_decode(path.read_bytes()))
    return Picture(samples, 8 * samples.itemsize, orientation, loss=_layers_lost(opened))


def _of_tiff(path: Path) -> Picture:
    from tifffile import TiffFile

    with TiffFile(path) as file:
        page = file.pages.first
        photometric = page.tags.valueof(PHOTOMETRIC_INTERPRETATION, _BLACK_IS_ZERO)
        if photometric not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB) or page.imagedepth > 1:
            raise ValueError("it is not a flat picture in grey or RGB")
        if page.imagelength * page.imagewidth > 2 * (Image.MAX_IMAGE_PIXELS or np.inf):
            raise ValueError("it has too many pixels")  # the limit that Pillow applies
        planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # [planes, height, width, samples]
        samples = np.moveaxis(planes, 0, 2).reshape(page.imagelength, page.imagewidth, -1)
        colours = 3 if photometric == _RGB else 1
        extra = page.extrasamples[:1]
        has_alpha = samples.shape[-1] > colours and extra != (_NOT_ALPHA,)
        loss = Loss.FRAMES if file.pages.is_multipage else Loss.NONE
        if samples.shape[-1] > colours + has_alpha:
            loss |= Loss.CHANNELS
        return Picture(
            samples[..., : colours + has_alpha],
            min(page.bitspersample, MOST_BITS),
            page.tags.valueof(_ORIENTATION, 1),
            is_inverted=photometric == _WHITE_IS_ZERO,
            is_premultiplied=extra == (_PREMULTIPLIED,),
            loss=loss,
        )


def _of_array(array: NDArray[Any], shape: tuple[int, ...] | None) -> Picture:
    samples = array[..., None] if array.ndim == 2 else array
    if array.ndim == 3 and array.shape[0] in (1, 3, 4):
        # A narrow image could have its channels at either end, and then the declared shape decides.
        is_as_declared = array.shape == shape and len(set(array.shape)) > 1
        if is_as_declared or array.shape[-1] not in (1, 3, 4):
            samples = np.moveaxis(array, 0, -1)
    if samples.ndim != 3 or samples.shape[-1] > 4 or not samples.size:
        raise ValueError(f"an array of shape {array.shape} is not one picture")
    is_uint16 = array.dtype.kind == "u" and array.itemsize == 2  # in either byte order
    return Picture(samples, MOST_BITS if is_uint16 else None)


def _as_bytes(samples: NDArray[Any], picture: Picture, bits: int | None) -> tuple[Bytes, int]:
    """Scale to 8 bits, without the axis of a single channel. Also gives `Findings.bits_used`."""
    if samples.dtype.kind not in "buif":
        raise ValueError(f"values of type {samples.dtype} are not pixels")
    has_alpha = samples.shape[-1] in (2, 4)
    colour = samples[..., :-1] if has_alpha else samples
    if samples.dtype.kind in "bf":
        depth = 1
    elif bits and samples.itemsize > 1:
        depth = min(bits, picture.depth or bits)
    else:
        depth = picture.depth or 8
    scaled = _scaled(colour, depth)
    if has_alpha:
        alpha = samples[..., -1:]
        # Alpha may fill all 16 bits where the colours do not.
        opacity = _scaled(alpha, MOST_BITS if depth > 8 and alpha.max() >= 2**depth else depth)
        if picture.is_premultiplied:
            scaled = (255.0 * scaled / np.maximum(opacity, 1)).clip(0, 255).round().astype(np.uint8)
    if picture.is_inverted:
        scaled = 255 - scaled
    if has_alpha:
        scaled = np.concatenate([scaled, opacity], axis=-1)
    bits_used = int(colour.max()).bit_length() if depth == MOST_BITS and not bits else 0
    return scaled[..., 0] if scaled.shape[-1] == 1 else scaled, bits_used


def _scaled(values: NDArray[Any], depth: int) -> Bytes:
    """Map 0 to black and the largest value of `depth` bits to white, alike for every image."""
    if values.dtype == np.uint8 and depth == 8:
        return values
    white, low, high = 2**depth - 1, values.min().item(), values.max().item()
    if not 0 <= low <= high <= white:
        remedy = "Clip all the images to one window, and scale that to this range."
        if np.isnan(high):
            remedy = "Replace each NaN with a number."
        elif values.dtype.kind in "iu" and low >= 0 and high < 2**MOST_BITS:
            needed = max(high.bit_length(), FEWEST_BITS)
            remedy = f"Scale it to this range, or train with bits = {needed} or more in the task."
        raise UnclearImageError(
            f"its values run from {low:.7g} to {high:.7g}, and must lie between 0 and {white}",
            remedy,
        )
    scaled: Bytes = (values * np.float32(255 / white)).round().astype(np.uint8)
    return scaled
