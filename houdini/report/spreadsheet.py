"""Tables that people will open in a spreadsheet."""

import pandas as pd

from houdini.report.text import spreadsheet_safe


def as_csv(frame: pd.DataFrame) -> str:
    """The frame as CSV, with text escaped so that a spreadsheet runs none as a formula."""
    cells = frame.map(lambda cell: spreadsheet_safe(cell) if isinstance(cell, str) else cell)
    cells = cells.rename(columns=spreadsheet_safe)
    cells = cells.rename(
        index=lambda label: spreadsheet_safe(label) if isinstance(label, str) else label
    )
    return cells.to_csv(float_format="%.9g", lineterminator="\n")
