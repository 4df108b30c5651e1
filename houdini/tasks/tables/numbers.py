"""Parsing numbers with a decimal point or comma, and with thousands separators."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from itertools import islice

_SPREADSHEET_ERRORS = ("#n/a", "#div/0!", "#value!", "#num!", "#null!", "#ref!", "#name?")
_REASONS = ("not available", "not applicable", "not evaluated", "not reported", "unknown")
MISSING = frozenset({"", "na", "n/a", "<na>", "nan", "null", ".", "?", *_SPREADSHEET_ERRORS}).union(
    f"[{reason}]"
    for reason in (*_REASONS, "discrepancy", "pending")  # as cancer registries write
)
# East Asian keyboards type these full-width forms of ASCII.
FULLWIDTH_TO_ASCII = {0xFEE0 + code: code for code in range(0x21, 0x7F)}
# These are ordinary levels of a category, but never numbers.
_REDCAP = ("unk", "asku", "nask", "navu", "ni")
NUMERIC_MISSING = MISSING | {*_REASONS, *_REDCAP, "none", "missing", "-", "--", "–", "—"}

_GROUPING = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{other}{_GROUPING}]\d{{3}})+|\d+"
    number = rf"[-+\N{{MINUS SIGN}}]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    return re.compile(number, re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_SIGNS, _DIGITS = "[$€£¥₹%‰]", rf"[-+−]?[.,]?\d[\d.,{_GROUPING}]*?"
# A unit is a sign or a word. One letter that touches the number makes a grade, as in 2a.
_WITH_UNIT = re.compile(
    rf"[-+−]?(?P<before>{_SIGNS})\s?{_DIGITS}|{_DIGITS}\s?(?P<after>{_SIGNS}|(?:°|[^\W\d])[^\s\d]+|(?<=\s)[^\W\d])"
)
_CELLS_TRIED = 100
_NOT_PLAIN = re.compile(r"[^-+.0-9eE]")
_TO_PYTHON = {
    mark: str.maketrans(f"{mark}\N{MINUS SIGN}", ".-", other + _GROUPING)
    for mark, other in (".,", ",.")
}


def read_number(cell: str, mark: str) -> float | None:
    """The cell's value: NaN if missing, and None if not a number with this decimal mark."""
    cell = cell if cell.isascii() else cell.translate(FULLWIDTH_TO_ASCII)
    if _PATTERNS[mark].fullmatch(cell):
        return float(cell.translate(_TO_PYTHON[mark]))
    return math.nan if cell.casefold() in NUMERIC_MISSING else None


def read_numbers(cells: Collection[str], mark: str) -> list[float] | None:
    """The cells' values, or None unless every cell is a number or missing."""
    if mark == "." and not _NOT_PLAIN.search("".join(cells)):
        with suppress(ValueError):  # most columns need nothing more, and this is ten times faster
            return [float(cell or "nan") for cell in cells]
    numbers = []
    for cell in cells:
        if (number := read_number(cell, mark)) is None:
            return None
        numbers.append(number)
    return numbers


def format_number(number: float) -> str:
    """Format a number so that its point cannot be read as a thousands separator, as in 1.234."""
    text = repr(number).removesuffix(".0")
    return text + "0" if text[-4:-3] == "." and text[-3:].isdecimal() else text


def valid_decimal_marks(cells: Collection[str]) -> list[str]:
    """The decimal marks under which every cell is a number or missing."""
    return [mark for mark in _PATTERNS if read_numbers(cells, mark) is not None]


def required_decimal_marks(columns: Iterable[Collection[str]]) -> frozenset[str]:
    """The decimal marks that some column cannot be read without."""
    return frozenset(marks[0] for marks in map(valid_decimal_marks, columns) if len(marks) == 1)


def without_unit(cells: Collection[str]) -> tuple[Collection[str], str]:
    """The cells without the unit that most of them have, as in `8.9%` or `$8.9`, and that unit."""
    first = list(islice(filter(None, cells), _CELLS_TRIED))
    if not (_NOT_PLAIN.search("".join(first)) and any(map(_WITH_UNIT.fullmatch, first))):
        return cells, ""
    matches = {cell: match for cell in set(cells) if (match := _WITH_UNIT.fullmatch(cell))}
    units = {cell: match["before"] or match["after"] for cell, match in matches.items()}
    unit, count = Counter(units[cell] for cell in cells if cell in units).most_common(1)[0]
    if count <= sum(cell.casefold() not in NUMERIC_MISSING for cell in cells) / 2:
        return cells, ""
    bare = {cell: cell.replace(unit, "").strip() for cell in units if units[cell] == unit}
    return [bare.get(cell, cell) for cell in cells], unit
