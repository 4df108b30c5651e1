"""The error that bad input raises, and the wording that messages share."""

from collections.abc import Iterable
from difflib import get_close_matches


class HoudiniError(Exception):
    """Input that Houdini cannot use. The message names the location, the cause and the remedy."""


class Doubt(str):
    """A note on a reading of the data that could change the verdict. The verdict repeats it."""


def listing(names: Iterable[str], most: int = 12) -> str:
    """Join names with commas, and count those past the first `most`."""
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as `1 row` or `2,000 rows`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or all of them."""
    by_casefold = {option.casefold(): option for option in known}
    if close := get_close_matches(name.casefold(), by_casefold, n=1):
        return f"Did you mean '{by_casefold[close[0]]}'?"
    return f"The choices are: {listing(by_casefold.values(), 24)}."
