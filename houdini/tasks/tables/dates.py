"""Reading a column of dates."""

import re

import numpy as np

from houdini.common.columns import Floats
from houdini.tasks.tables.numbers import NUMERIC_MISSING
from houdini.tasks.tables.table import Table

_LEAST_SHARE = 0.8
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{2,4}}|\d{{4}}-\d\d"
    rf"|\d\d?[-. ]*{_MONTH}[-, ]*\d{{2,4}}|{_MONTH}[- ](?:\d\d?,? )?\d{{2,4}})(?:[T, ]+\d\d?:.*)?"
    r"|\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?",
    re.IGNORECASE,
)
_FORMATS = (
    "ISO8601",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d-%m-%Y",
    "%d-%b-%Y",
    "%d%b%Y",
    "%d %b %Y",
)


def are_dates(texts: set[str]) -> bool:
    """Whether most of these distinct cells look like dates or times of day."""
    known = [text for text in texts if text.casefold() not in NUMERIC_MISSING]
    return sum(bool(_DATE.fullmatch(text)) for text in known) > _LEAST_SHARE * len(known)


def read_days(table: Table, name: str) -> Floats:
    """A column of dates as days since 1970, with NaN for a missing one."""
    import pandas as pd

    texts = pd.Series(table.cells[name], dtype=object)
    is_known = ~texts.str.casefold().isin(NUMERIC_MISSING).to_numpy()
    readings: list[Floats] = []
    for form in _FORMATS:
        dates = pd.to_datetime(texts.where(is_known), format=form, errors="coerce", utc=True)
        days = (dates - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)
        readings.append(np.asarray(days, dtype=np.float64))
    failures = [np.flatnonzero(np.isnan(days) & is_known) for days in readings]
    remedy = "Write the dates as in 2024-03-01."
    if len(unread := min(failures, key=len)):
        raise table.error(name, int(unread[0]), f"'{texts[unread[0]]}' is no date. {remedy}")
    first, *others = (days for days, rows in zip(readings, failures, strict=True) if not len(rows))
    if any(not np.array_equal(first, other, equal_nan=True) for other in others):
        raise table.error(name, None, f"either the day or the month could come first. {remedy}")
    return first
