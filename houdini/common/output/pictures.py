"""Telling Houdini's pictures from a user's own, which matplotlib may have drawn too."""

import re
from pathlib import Path

from houdini.common.files import head
from houdini.common.output.writer import Recogniser

METADATA: dict[str, dict[str, str | None]] = {
    ".svg": {"Date": None, "Creator": None},
    ".png": {"Software": "Houdini"},
    ".pdf": {"Creator": "Houdini"},
}
"""What pictures are saved with, by suffix."""

# An SVG with that metadata, and text that stays text in the size that `canvas` sets.
_SVG = re.compile(
    rb"<\?xml .*<dc:format>image/svg\+xml</dc:format>\s*</cc:Work>"
    rb'.*<g id="figure_1">.*<text [^>]*font(-size)?: 9px',
    re.DOTALL,
)
_MARKS = {b"\x89PNG": b"tEXtSoftware\0Houdini", b"%PDF": b"/Creator (Houdini)"}


def is_picture(path: Path) -> bool:
    start = head(path)
    if start.startswith(b"<?xml"):
        return b"<dc:date>" not in start and bool(_SVG.match(path.read_bytes()))
    return start[:4] in _MARKS and _MARKS[start[:4]] in path.read_bytes()


def picture_like(contents: bytes) -> Recogniser:
    """Like `is_picture`, and also knows an unmarked PNG or PDF that shows just what `contents` do.

    The first release marked neither.
    """
    return lambda path: is_picture(path) or _drawing(path.read_bytes()) == _drawing(contents)


def _drawing(picture: bytes) -> bytes:
    """A picture without its metadata, which matplotlib puts first in a PNG and last in a PDF."""
    if picture.startswith(b"%PDF"):
        return picture.partition(b"/Creator (")[0]
    return picture.partition(b"IDAT")[2] if picture.startswith(b"\x89PNG") else picture
