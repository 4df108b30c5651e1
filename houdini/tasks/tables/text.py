"""Reading a user's text file."""

from pathlib import Path

from charset_normalizer import from_bytes

from houdini.errors import HoudiniError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(path: Path) -> str:
    """Read a file as UTF-8, UTF-16 or Windows-1252, whichever fits."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise HoudiniError(f"{path}: cannot be read ({error.strerror}). Check the path.") from None
    match = from_bytes(raw, cp_isolation=_ENCODINGS, threshold=1.0).best()
    if match is None or "\0" in (text := str(match)):
        raise HoudiniError(f"{path}: this is not a text file. Save it as UTF-8 text, such as CSV.")
    return text.removeprefix("\ufeff")
