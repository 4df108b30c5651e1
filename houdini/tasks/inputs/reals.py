"""From a column's cells to numbers, with a doubt for each value that may not be what it seems."""

import re
from collections.abc import Sequence

import numpy as np

from houdini.common.columns import Floats
from houdini.errors import HoudiniError, counted, listing
from houdini.tasks.inputs.names import words_of
from houdini.tasks.tables.numbers import (
    NUMERIC_MISSING,
    read_number,
    read_numbers,
    valid_decimal_marks,
    without_unit,
)
from houdini.tasks.tables.table import Table

_MISSING_CODE = re.compile(r"-[1-9]|-?(9+[789]|88+|77+)(\.9+)?")
_FEWEST_OTHER_VALUES, _SHORT_SCALE = 3, 10
_SERIAL_DATES = (32_874, 47_848)  # a spreadsheet's numbers for 1990 to 2030
_DATE_WORDS = {"date", "datum", "dob", "dt"}


def read_reals(table: Table, name: str) -> Floats:
    """A column as finite numbers, with NaN for a missing one."""
    cells = table.columns[name]
    values = (
        _parsed(table, name) if cells.numbers is None else _unlabelled(table, name, cells.numbers)
    )
    if len(infinite := np.flatnonzero(np.isinf(values))):
        raise _not_a_number(table, name, infinite.tolist())
    if cells.storage == "days":
        table.notes.append(f"'{name}' holds durations, which are read as days.")
    known = values[~np.isnan(values)]
    if name not in table.as_is:
        _check_for_codes(table, name, values)
    if _are_serial_dates(name, known):
        table.doubt(
            f"'{name}' may hold dates as a spreadsheet's serial numbers, such as {known[0]:.0f}. "
            "If so, leave it out, or put a duration or an age in its place."
        )
    return values


def _check_for_codes(table: Table, name: str, values: Floats) -> None:
    """Refuse a likely code for a missing value. A lone -1 or 99 may as well be an outlier."""
    trained = np.zeros(0)
    if name in table.ranges:  # which shows a code even in a table of one row
        trained = np.linspace(*table.ranges[name], _FEWEST_OTHER_VALUES + 2)
    known = values[~np.isnan(values)]
    for code in _missing_codes(np.r_[known, trained]):
        rows = np.flatnonzero(values == code)
        if not len(rows) or (len(trained) and trained[0] <= code <= trained[-1]):
            continue
        finding = f"is {code:.12g} in {counted(len(rows), 'row')}, far from its other values"
        remedy = f"If it stands for a missing value, {table.route.to_mark_missing(f'{code:.12g}')}."
        is_on_short_scale = -10 < code < 0 and len(np.unique(known)) <= _SHORT_SCALE
        if (len(rows) == 1 and -10 < code < 100) or is_on_short_scale:
            table.doubt(f"'{name}' {finding}, and that is read as a number. {remedy}")
        else:
            accept = f"If it is a measurement, {table.route.to_accept(name)}."
            raise table.error(name, int(rows[0]), f"it {finding}. {remedy} {accept}")


def _unlabelled(table: Table, name: str, numbers: Floats) -> Floats:
    """A typed column's numbers. A label such as "Unknown" makes its code missing."""
    labels = table.columns[name].labels
    absent = {text for text in labels if text.casefold() in NUMERIC_MISSING - {"none"}}
    if kept := {text: code for text, code in labels.items() if text not in absent}:
        shown = listing((f"{code:.12g} is '{text}'" for text, code in kept.items()), 5)
        remedy = table.route.to_mark_missing(f"{max(kept.values(), key=abs):.12g}")
        table.doubt(
            f"'{name}' is read as numbers, though some have labels: {shown}. If one stands for a "
            f"missing value, say so: for example, {remedy}."
        )
    return np.where(np.isin(numbers, [labels[text] for text in absent]), np.nan, numbers)


def _parsed(table: Table, name: str) -> Floats:
    written = table.cells[name]
    cells, unit = without_unit(written)
    mark = table.decimal or _decimal_mark(table, name, list(cells))
    numbers = read_numbers(cells, mark)
    if numbers is None:
        bad = [row for row, cell in enumerate(cells) if read_number(cell, mark) is None]
        raise _not_a_number(table, name, bad, mark)
    for row, (cell, bare) in enumerate(zip(written, cells, strict=True)) if unit else ():
        if cell == bare and abs(numbers[row]) > 0:
            problem = f"'{cell}' has no unit, and the other cells are in {unit}."
            raise table.error(name, row, f"{problem} Write them all alike.")
    return np.array(numbers)


def _not_a_number(table: Table, name: str, bad: Sequence[int], mark: str = ".") -> HoudiniError:
    cell, route = table.cells[name][bad[0]], table.route
    if re.fullmatch(r"[\[(][^a-zA-Z]*[\])]|.*\d\s*[;|]\s*-?\d.*", cell):
        remedy = (
            f"If the column holds lists, {route.to_declare('leave it out', type='List[Real]')}."
        )
    elif (unit := table.columns[name].unit) and (own := without_unit([cell])[1]) not in ("", unit):
        remedy = f"It is in {own}, and most cells are in {unit}. Convert them to one unit."
    elif valid_decimal_marks([cell]) == ["," if mark == "." else "."]:
        remedy = f"The decimal mark here is '{mark}'. Use one mark throughout."
    elif len(bad) > len(table) / 2:
        remedy = f"If the column holds levels, {route.to_declare('recode it', type='Category')}."
    else:
        remedy = (
            f"Correct the {counted(len(bad), 'cell')} like this. If it stands for a missing "
            f"value, {route.to_mark_missing(cell)}."
        )
    return table.error(name, bad[0], f"expected a finite number, found '{cell}'. {remedy}")


def _decimal_mark(table: Table, name: str, cells: Sequence[str]) -> str:
    marks = valid_decimal_marks(cells)
    if not marks:  # choose the mark with the fewest bad cells, so that the error names one of them
        return min(".,", key=lambda mark: sum(read_number(cell, mark) is None for cell in cells))
    ambiguous = (row for row, cell in enumerate(cells) if len(cell) > 1 and {".", ","} & set(cell))
    if len(marks) == 1 or (row := next(ambiguous, None)) is None:
        return marks[0]
    if len(table.required_marks) == 1:
        return min(table.required_marks)
    # Beside many whole numbers, such as 968, 1.521 more likely means 1521.
    is_suspect = table.has_semicolons or sum(map(str.isdecimal, cells)) > len(cells) / 5
    if "," not in cells[row] and not (table.required_marks or is_suspect):
        return "."
    raise ambiguous_mark(table, name, row, "could have decimals or thousands")


def ambiguous_mark(table: Table, name: str, row: int, problem: str) -> HoudiniError:
    """The error for a cell whose meaning depends on the decimal mark."""
    remedy = table.route.to_set("decimal", ".")
    return table.error(
        name,
        row,
        f"'{table.cells[name][row]}' {problem}. If the decimal mark is a point, {remedy}, and "
        "likewise for a comma.",
    )


def _missing_codes(values: Floats) -> list[float]:
    """The values such as -1, 998 and 999 that lie far outside the range of all others."""
    ends = (values.min(), values.max()) if len(values) else ()
    if not any(_MISSING_CODE.fullmatch(f"{end:.12g}") for end in ends):
        return []
    distinct, counts = np.unique(values, return_counts=True)
    is_code = np.array([bool(_MISSING_CODE.fullmatch(f"{v:.12g}")) for v in distinct.tolist()])
    if len(others := distinct[~is_code]) < _FEWEST_OTHER_VALUES:
        return []
    # For each value, the widest empty stretch between it and the others.
    first, last = np.flatnonzero(~is_code)[[0, -1]]
    steps, distances = np.diff(distinct), np.zeros(len(distinct))
    distances[:first] = np.maximum.accumulate(steps[:first][::-1])[::-1]
    distances[last + 1 :] = np.maximum.accumulate(steps[last:])
    # A repeated value needs a smaller gap to be suspect, since a lone one may be an outlier.
    limits = np.where(
        counts > 1, max(np.ptp(others) / 5, 2 * np.diff(others).max()), np.ptp(others)
    )
    codes: list[float] = distinct[is_code & (distances > limits)].tolist()
    return codes


def _are_serial_dates(name: str, values: Floats) -> bool:
    if not len(values):
        return False
    low, high = _SERIAL_DATES
    if _DATE_WORDS & set(words_of(name)):
        return bool(np.median(values) > low / 4 and values.max() < 2 * high)
    return bool(low <= values.min() < values.max() <= high and not (values % 1).any())
