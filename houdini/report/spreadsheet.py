"""Tables that people will open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable

import pandas as pd

from houdini.report.text import spreadsheet_safe

_ESTIMATE = re.compile(r"-?[\d.,e+-]+ \([\d.,e+-]+( to [\d.,e+-]+)?\)")


def as_csv(frame: pd.DataFrame) -> str:
    """The frame as CSV, with text escaped so that a spreadsheet runs none as a formula.

    Numbers have as many digits as it takes to read them back exactly.
    """
    cells = frame.map(lambda cell: spreadsheet_safe(cell) if isinstance(cell, str) else cell)
    cells = cells.rename(columns=spreadsheet_safe)
    cells = cells.rename(
        index=lambda label: spreadsheet_safe(label) if isinstance(label, str) else label
    )
    return cells.to_csv(lineterminator="\n")


def rows_as_csv(rows: Iterable[Iterable[str]]) -> bytes:
    """Cells of text as a CSV file. Its byte order mark tells Excel that it is UTF-8."""

    def safe(cell: str) -> str:
        # With a true minus sign, no spreadsheet takes an estimate and its interval for a formula.
        return cell.replace("-", "−") if _ESTIMATE.fullmatch(cell) else spreadsheet_safe(cell)

    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(safe, row) for row in rows)
    return text.getvalue().encode("utf-8-sig")
