"""Telling Houdini's pictures from a user's own, which matplotlib may have drawn too."""

import re
from pathlib import Path

from houdini.common.files import head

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
