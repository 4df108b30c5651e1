"""Installed fonts for the characters that matplotlib's own font lacks."""

import logging
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.text import Text

from houdini.errors import listing
from houdini.report.text import plain

_DEFAULT_FAMILY = "DejaVu Sans"  # comes with matplotlib


@contextmanager
def fallback_fonts(figure: Figure, suffix: str) -> Iterator[None]:
    """Give the figure's texts the fonts that they need, to be saved as `suffix` in this block."""
    with _any_weight():
        if _holds_glyphs(suffix):
            texts = figure.findobj(Text)
            families, _ = _families_for("".join(text.get_text() for text in texts))
            for text in texts:
                text.set_fontfamily(families)
        yield


def font_note(path: Path, names: Iterable[str]) -> str | None:
    """A note on those of `names` that the picture at `path` cannot show, if there are any."""
    if not _holds_glyphs(path.suffix):
        return None
    shown = list(dict.fromkeys(map(plain, names)))
    with _any_weight():
        _, lacking = _families_for("".join(shown))
    if not lacking:
        return None
    return (
        f"{path}: no installed font can draw {listing(n for n in shown if lacking & set(n))}. "
        "Install one that can, such as Noto Sans for that script, or write an .svg file, which "
        "shows the names in the viewer's fonts."
    )


def _holds_glyphs(suffix: str) -> bool:
    return suffix.casefold() in (".png", ".pdf")  # an SVG holds the text itself


def _families_for(text: str) -> tuple[list[str], set[str]]:
    """The font families that draw `text`, in order, and the characters that none has."""
    # Spaces, joiners and direction marks have no shape.
    visible = {c for c in text if not c.isspace() and unicodedata.category(c) != "Cf"}
    families = [_DEFAULT_FAMILY]
    lacking = visible - _drawn_by(_file_of(_DEFAULT_FAMILY), visible)
    for font in _installed_fonts() if lacking else ():
        # matplotlib picks a family's file itself, and its italic may have what its regular lacks.
        if _drawn_by(font.fname, lacking) and (drawn := _drawn_by(_file_of(font.name), lacking)):
            families.append(font.name)
            if not (lacking := lacking - drawn):
                break
    return families, lacking


def _installed_fonts() -> list[font_manager.FontEntry]:
    """All fonts, the sans-serif ones first, but for those that draw every character as a box."""
    known = {font.fname for font in fontManager.ttflist}
    # matplotlib lists the fonts once, and would never see one that is installed later.
    for file in sorted(set(font_manager.findSystemFonts()) - known):
        with suppress(OSError, RuntimeError, ValueError):  # damaged, or only bitmaps
            fontManager.addfont(file)
    fonts = (f for f in fontManager.ttflist if "lastresort" not in f.name.replace(" ", "").lower())
    return sorted(fonts, key=lambda font: ("Sans" not in font.name, font.name, font.fname))


def _file_of(family: str) -> str:
    return fontManager.findfont(FontProperties(family=[family], style="normal", weight="normal"))


def _drawn_by(file: str, characters: set[str]) -> set[str]:
    try:
        font = font_manager.get_font(file)
    except (OSError, RuntimeError):  # removed since matplotlib listed it
        return set()
    return {character for character in characters if font.get_char_index(ord(character))}


@contextmanager
def _any_weight() -> Iterator[None]:
    """Keep matplotlib from warning about a font that comes only in, say, medium weight."""

    def is_about_else(record: logging.LogRecord) -> bool:
        return "font weight" not in record.getMessage()

    logger = logging.getLogger(font_manager.__name__)
    logger.addFilter(is_about_else)
    try:
        yield
    finally:
        logger.removeFilter(is_about_else)
