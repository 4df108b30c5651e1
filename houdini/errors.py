"""The error that bad input raises, and the wording that messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class HoudiniError(Exception):
    """Input that Houdini cannot use. The message names the place, the cause and the remedy."""


def listing(names: Iterable[str], most: int = 12) -> str:
    """Join names with commas, and count those past the first `most`."""
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or all of them."""
    by_folded = {option.casefold(): option for option in known}
    if close := get_close_matches(name.casefold(), by_folded, n=1):
        return f"Did you mean '{by_folded[close[0]]}'?"
    return f"The choices are: {listing(by_folded.values(), 24)}."
