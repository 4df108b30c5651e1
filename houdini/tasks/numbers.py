"""Numbers as people write them, with either decimal mark and with thousands set apart."""

import math
import re
from collections.abc import Iterable

GAPS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", ".", "?"})
# These are ordinary levels of a category, but never numbers.
NUMERIC_GAPS = GAPS | {"none", "missing", "unknown", "-", "--", "–", "—"}

_GROUPING = " '\N{RIGHT SINGLE QUOTATION MARK}\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"


def _pattern(mark: str, other: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{other}{_GROUPING}]\d{{3}})+|\d+"
    number = rf"[-+\N{{MINUS SIGN}}]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    return re.compile(number, re.ASCII)


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_TO_PYTHON = {
    mark: str.maketrans(f"{mark}\N{MINUS SIGN}", ".-", other + _GROUPING)
    for mark, other in (".,", ",.")
}


def read_number(cell: str, mark: str) -> float | None:
    """The cell's value, NaN for a gap, or None if it is no number with this decimal mark."""
    if _PATTERNS[mark].fullmatch(cell):
        return float(cell.translate(_TO_PYTHON[mark]))
    return math.nan if cell.casefold() in NUMERIC_GAPS else None


def marks_that_read(cells: Iterable[str]) -> list[str]:
    """The decimal marks under which every cell is a number or a gap."""
    distinct = set(cells)
    return [m for m in _PATTERNS if all(read_number(cell, m) is not None for cell in distinct)]
