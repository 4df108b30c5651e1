"""Rows under a table that are not data: summaries and remarks."""

import math
import re
from collections.abc import Sequence

from houdini.tasks.tables.numbers import read_numbers
from houdini.tasks.tables.table import normalise_name

_SUMMARY_LABEL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|mean|average|median)\W*(\(.*\))?")
# These could also be a name or a level, so they count only if there is an unambiguous summary row.
_AMBIGUOUS_LABEL = re.compile(
    r"(sd|s\.d|st\.? ?d\.? ?(ev|dev)?|se|iqr|min(imum)?|max(imum)?|n|count)\W*"
)
_MAX_FOOTER_ROWS = 12
_SUMMARY, _REMARK = "sums up the rows above it", "is a remark under the table"


def footer(rows: Sequence[Sequence[str]], width: int) -> list[str]:
    """For each footer row, from the last row upwards, the reason why it is not data."""
    reasons, trailing_remarks, has_summary = list[str](), 0, False
    for end in range(len(rows) - 1, max(0, len(rows) - 1 - _MAX_FOOTER_ROWS), -1):
        filled = [
            (column, normalise_name(cell)) for column, cell in enumerate(rows[end]) if cell.strip()
        ]
        if not filled:
            break
        column, label = filled[0]
        has_label = _SUMMARY_LABEL.fullmatch(label) or _AMBIGUOUS_LABEL.fullmatch(label)
        if has_label and all(
            normalise_name("".join(row[column : column + 1])) != label for row in rows[:end]
        ):
            has_summary |= bool(_SUMMARY_LABEL.fullmatch(label))
            reasons.append(_SUMMARY)
        elif len(filled) == 1 and column == 0 and width > 2 and re.search(r" .* |: |^[*#†]", label):
            reasons.append(_REMARK)
        elif _is_totals_row(rows, end):
            has_summary = True
            reasons.append(_SUMMARY)
        else:
            break
        trailing_remarks += trailing_remarks == len(reasons) - 1 and reasons[-1] == _REMARK
    return reasons if has_summary else reasons[:trailing_remarks]


def _is_totals_row(rows: Sequence[Sequence[str]], end: int) -> bool:
    """Whether row `end` holds only sums of the columns above it, and at least two of them."""
    columns = [column for column, cell in enumerate(rows[end]) if cell.strip()]
    for column in columns:
        cells = ["".join(row[column : column + 1]).strip() for row in rows[: end + 1]]
        *numbers, total = read_numbers(cells, ".") or read_numbers(cells, ",") or [math.nan]
        parts = [number for number in numbers if number and math.isfinite(number)]
        if len(parts) < 3 or not math.isclose(sum(parts), total, rel_tol=1e-4):
            return False
    return len(columns) > 1
