"""Reading a user's text file."""

import codecs
import re
from pathlib import Path
from typing import NamedTuple

from bs4.dammit import UnicodeDammit

from houdini.errors import Doubt, HoudiniError, listing
from houdini.tasks.tables.routes import Route

# Latin-1 reads the five bytes that Windows-1252 lacks, so that some assumption always holds.
_ASSUMED = ["windows-1252", "latin-1"]


class Text(NamedTuple):
    """A file's text, with a doubt if its encoding had to be assumed."""

    text: str
    notes: list[str]


def read_text(path: Path, encoding: str | None = None, route: Route | None = None) -> Text:
    """Read Unicode as Unicode, and anything else as `encoding`, which is Windows-1252 by default.

    `route` says how the user can set the encoding, where they can.
    """
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise HoudiniError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    stated = encoding and known_encoding(encoding)
    # UTF-16 without a byte order mark can be valid UTF-8, so a stated one must come first.
    order = (
        [stated]
        if stated and stated.startswith("utf")
        else ["utf-8", *([stated] if stated else _ASSUMED)]
    )
    decoded = UnicodeDammit(raw, user_encodings=order)
    text, used = decoded.unicode_markup, decoded.original_encoding or "utf-8"
    is_expected = used in (*order, decoded.detector.sniffed_encoding)
    if stated and raw and (not is_expected or decoded.contains_replacement_characters):
        raise HoudiniError(
            f"{path}: this is not {encoding} text. Give the encoding that it was saved in, or save "
            "it as UTF-8."
        )
    if text is None or "\0" in text:
        raise HoudiniError(f"{path}: this is not a text file. Save it as UTF-8 text, such as CSV.")
    if stated or used not in _ASSUMED:
        return Text(text, [])
    words = dict.fromkeys(w for w in re.split(r"[,;|\"\t\r\n ]+", text) if not w.isascii())
    setting = (
        f", or name its encoding: for example, {route.to_set('encoding', 'cp1250')}"
        if route
        else ""
    )
    doubt = Doubt(
        f"{path.name} is not Unicode, so it was read as {used.title()}, which gives "
        f"{listing(words, 5)}. If that is garbled, save it as UTF-8{setting}."
    )
    return Text(text, [doubt])


def known_encoding(name: str) -> str:
    """Python's name for a text encoding."""
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except (LookupError, ValueError):
        raise HoudiniError(
            f"There is no encoding '{name}'. Give one such as utf-8, cp1250 or shift_jis."
        ) from None
