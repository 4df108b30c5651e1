"""Tables that people will open in a spreadsheet."""

import pandas as pd

from houdini.report.text import spreadsheet_safe


def as_csv(frame: pd.DataFrame) -> str:
    cells = frame.map(lambda cell: spreadsheet_safe(cell) if isinstance(cell, str) else cell)
    cells = cells.rename(columns=spreadsheet_safe)
    cells = cells.rename(index=lambda own: spreadsheet_safe(own) if isinstance(own, str) else own)
    return cells.to_csv(float_format="%.9g", lineterminator="\n")
