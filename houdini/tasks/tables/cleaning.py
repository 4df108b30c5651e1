"""Rows under a table that are not data: summaries and remarks."""

import math
import re
from collections.abc import Sequence

from houdini.tasks.tables.numbers import read_numbers
from houdini.tasks.tables.table import normalise_name

_SURE = re.compile(r"(grand )?(totals?|sum|summe|gesamt|mean|average|median)\W*(\(.*\))?")
# These could be a name or a level, so they count only beside one of those.
_LIKELY = re.compile(r"(sd|s\.d|st\.? ?d\.? ?(ev|dev)?|se|iqr|min(imum)?|max(imum)?|n|count)\W*")
_MOST_ROWS = 12
_SUMMARY, _REMARK = "sums up the rows above it", "is a remark under the table"


def footer(rows: Sequence[Sequence[str]], width: int) -> list[str]:
    """Why each of the last rows is not data, the very last first."""
    reasons, kept, is_sure = list[str](), 0, False
    for end in range(len(rows) - 1, max(0, len(rows) - 1 - _MOST_ROWS), -1):
        filled = [
            (place, normalise_name(cell)) for place, cell in enumerate(rows[end]) if cell.strip()
        ]
        if not filled:
            break
        place, label = filled[0]
        is_named = _SURE.fullmatch(label) or _LIKELY.fullmatch(label)
        if is_named and all(
            normalise_name("".join(row[place : place + 1])) != label for row in rows[:end]
        ):
            is_sure |= bool(_SURE.fullmatch(label))
            reasons.append(_SUMMARY)
        elif len(filled) == 1 and place == 0 and width > 2 and re.search(r" .* |: |^[*#†]", label):
            reasons.append(_REMARK)
        elif _adds_up(rows, end):
            is_sure = True
            reasons.append(_SUMMARY)
        else:
            break
        kept += kept == len(reasons) - 1 and reasons[-1] == _REMARK
    return reasons if is_sure else reasons[:kept]


def _adds_up(rows: Sequence[Sequence[str]], end: int) -> bool:
    """Whether the row holds only the sums of the columns above it, and at least two."""
    places = [place for place, cell in enumerate(rows[end]) if cell.strip()]
    for place in places:
        cells = ["".join(row[place : place + 1]).strip() for row in rows[: end + 1]]
        *numbers, total = read_numbers(cells, ".") or read_numbers(cells, ",") or [math.nan]
        parts = [number for number in numbers if number and math.isfinite(number)]
        if len(parts) < 3 or not math.isclose(sum(parts), total, rel_tol=1e-4):
            return False
    return len(places) > 1
