"""From a column's text to its values."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from houdini.common.columns import Column, Floats
from houdini.errors import counted, listing, suggestion
from houdini.language.parser import MAX_SIZES
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.tables.numbers import MISSING, read_number, read_numbers, valid_decimal_marks
from houdini.tasks.tables.table import Table, normalise_name

MAX_LEVELS = MAX_SIZES["Category"]
_FEW_LEVELS = 20
_MANY_ROWS = 100
_BOOLEAN_KEYS = dict.fromkeys(("0", "false", "no", "n", "f"), "0") | dict.fromkeys(
    ("1", "true", "yes", "y", "t"), "1"
)


def with_missing(table: Table, declared: Mapping[str, Declaration]) -> Table:
    """The table with an empty cell for each value that its column declares `missing`."""
    cells = dict(table.cells)
    for name in cells.keys() & declared.keys():
        if keys := set(map(level_key, declared[name].missing)):
            cells[name] = ["" if level_key(cell) in keys else cell for cell in cells[name]]
    return replace(table, cells=cells)


def read_column(table: Table, name: str, declared: Declaration) -> Column:
    kind = declared.item.name
    if declared.cuts:
        numbers = read_reals(table, name)
        codes = np.where(np.isnan(numbers), np.nan, np.searchsorted(declared.cuts, numbers))
        return Column(name, kind, codes, declared.classes)
    if kind in ("Real", "Tensor"):
        return Column(name, "Real", read_reals(table, name))
    levels = declared.levels or _find_levels(table, name, kind)
    column, unknown = read_levels(table, name, kind, levels)
    if unknown:
        cell = table.cells[name][unknown[0]]
        problem = f"'{cell}' is not among the levels in the task file. {suggestion(cell, levels)}"
        raise table.error(name, unknown[0], problem)
    stated = declared.item.args[0] if declared.item.args else None
    if isinstance(stated, int) and stated != len(levels):
        raise table.error(name, None, f"it has {len(levels)} levels, not {stated}. Write {kind}.")
    return column


def read_reals(table: Table, name: str) -> Floats:
    cells = table.cells[name]
    mark = table.decimal or _decimal_mark(table, name)
    numbers = read_numbers(cells, mark)
    if numbers is not None and not np.isinf(values := np.array(numbers)).any():
        return values
    parsed = (read_number(cell, mark) for cell in cells)
    bad = [row for row, number in enumerate(parsed) if number is None or math.isinf(number)]
    if re.fullmatch(r"[-+]?inf(inity)?", cells[bad[0]], re.IGNORECASE):
        remedy = f'Correct such cells, or add missing = ["{cells[bad[0]]}"] in the task file.'
    elif re.fullmatch(r"[\[(].*[\])]|.*\d\s*[;|]\s*-?\d.*", cells[bad[0]]):
        remedy = "If the column holds lists of numbers, declare it a List[Real] or a Tensor."
    elif len(bad) > len(cells) / 2 and not valid_decimal_marks(cells):
        remedy = "If the column holds levels, declare it a Category."
    elif valid_decimal_marks([cells[bad[0]]]) == ["," if mark == "." else "."]:
        remedy = f"The decimal mark here is '{mark}'. Use one mark throughout."
    else:
        remedy = (
            f"Correct or empty the {counted(len(bad), 'cell')} like this, or list the value under "
            "missing = [...] in the task file."
        )
    raise table.error(name, bad[0], f"expected a finite number, found '{cells[bad[0]]}'. {remedy}")


def _decimal_mark(table: Table, name: str) -> str:
    cells = table.cells[name]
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
    raise table.error(
        name,
        row,
        f"'{cells[row]}' could have decimals or thousands. "
        'Add decimal = "." or decimal = "," under [data] in the task file.',
    )


def read_levels(
    table: Table, name: str, kind: str, levels: Sequence[str]
) -> tuple[Column, list[int]]:
    """Encode a column by `levels`. Cells with an unknown level become missing.

    The rows of those cells are returned too.
    """
    yes_no = kind == "Bool" and {_BOOLEAN_KEYS.get(level_key(level)) for level in levels} == {
        "0",
        "1",
    }
    keys = [level_key(level, yes_no) for level in levels]
    normalised = {key: code for code, key in enumerate(keys) if keys.count(key) == 1}
    exact = {level.strip(): code for code, level in enumerate(levels)}
    cells = table.cells[name]
    codes = {cell: exact.get(cell, normalised.get(level_key(cell, yes_no))) for cell in set(cells)}
    unmatched = {
        cell for cell, code in codes.items() if code is None and level_key(cell) not in MISSING
    }
    values = np.array([codes[cell] for cell in cells], dtype=float)
    unknown = [row for row, cell in enumerate(cells) if cell in unmatched]
    return Column(name, kind, values, tuple(levels)), unknown


def read_labels(table: Table, name: str) -> Column:
    """Read a column of identifiers, which may be as many as the rows. `007` is not `7` here."""
    keys = [normalise_name(cell) for cell in table.cells[name]]
    cell_by_key = dict(zip(reversed(keys), reversed(table.cells[name]), strict=True))
    # Only an empty cell is surely missing: NA may well be a site.
    ordered = sorted(key for key in cell_by_key if key)
    codes = {key: code for code, key in enumerate(ordered)}
    values = np.array([codes.get(key) for key in keys], dtype=float)
    return Column(name, "Category", values, tuple(cell_by_key[key] for key in ordered))


def is_missing(cell: str) -> bool:
    return normalise_name(cell) in MISSING


def has_too_many_levels(levels: int, rows: int) -> bool:
    return levels > max(_FEW_LEVELS, rows / 2)


def has_level_na(cells: Collection[str]) -> bool:
    """Whether NA is a level, as it is beside abbreviations like EU but not Roman numerals."""
    others = [cell for cell in cells if not is_missing(cell)] if "NA" in cells else []
    is_roman = all(re.fullmatch("[IVX]+[ABC]?", cell) for cell in others)
    return not is_roman and all(
        re.fullmatch("(?!YES$|NO$|TRUE$|FALSE$)[A-Z]{2,5}", cell) for cell in others
    )


def is_yes_no(levels: Sequence[str]) -> bool:
    """Whether every level is a way to write no or yes, such as `0`, `false` or `Y`."""
    return all(level_key(level) in _BOOLEAN_KEYS for level in levels)


def level_key(cell: str, yes_no: bool = False) -> str:
    """The normalised form of a level: `1.0` becomes `1`, and with `yes_no` so does `Yes`."""
    key = normalise_name(cell)
    if key.endswith(".") and key[-2:-1].isalnum():
        key = key[:-1]
    whole, mark, fraction = key.replace(",", ".").partition(".")
    if mark and whole.lstrip("-").isdecimal() and fraction in ("0", "00"):
        key = whole
    return _BOOLEAN_KEYS.get(key, key) if yes_no else key


def _find_levels(table: Table, name: str, kind: str) -> tuple[str, ...]:
    all_counts = Counter(table.cells[name])
    counts = Counter({cell: count for cell, count in all_counts.items() if not is_missing(cell)})
    if kind == "Category" and has_level_na(all_counts):
        counts["NA"] = all_counts["NA"]
        table.notes.append(
            f"'{name}': NA is read as a level, like {listing(sorted(counts), 5)}. If it stands for "
            'a gap, add missing = ["NA"] in the task file.'
        )
    yes_no = kind == "Bool" and is_yes_no(list(counts))
    variants: dict[str, list[str]] = {}
    for cell, _ in counts.most_common():
        variants.setdefault(level_key(cell, yes_no), []).append(cell)
    if yes_no:
        return tuple(variants.get(key, [key])[0] for key in "01")
    if merged := [" = ".join(cells) for cells in variants.values() if len(cells) > 1]:
        table.notes.append(
            f"'{name}': read as one level each: {listing(merged, 5)}. To keep them apart, list "
            "the levels in the task file."
        )
    levels = [variants[key][0] for key in sorted(variants)]
    if kind == "Bool" and len(levels) > 2:
        rarest = counts.most_common()[-1][0]
        problem = f"a Bool has two values, and this has {listing(levels)}."
        remedy = "Correct the cell, or declare it a Category."
        raise table.error(name, table.cells[name].index(rarest), f"{problem} {remedy}")
    if len(levels) > MAX_LEVELS:
        problem = f"it has {len(levels):,} levels, and {MAX_LEVELS:,} is the most. Leave it out."
        raise table.error(name, None, problem)
    if kind == "Category" and has_too_many_levels(len(levels), counts.total()):
        raise table.error(
            name,
            None,
            f"it has {len(levels):,} levels in {counts.total():,} rows, too many to learn from. "
            "Leave out an identifier or a date, and declare a measurement Real.",
        )
    singletons = [
        forms[0] for forms in variants.values() if sum(counts[cell] for cell in forms) == 1
    ]
    if singletons and counts.total() >= _MANY_ROWS:
        table.notes.append(f"'{name}': these levels are in one row each: {listing(singletons, 5)}.")
    if marks := valid_decimal_marks(levels):
        numbers = [read_number(level, marks[0]) for level in levels]
        if not np.isnan(np.array(numbers, dtype=float)).any():
            return tuple(level for _, level in sorted(zip(numbers, levels, strict=True)))
    if kind == "Ordinal":
        raise table.error(
            name,
            None,
            f"the order of {listing(levels)} is not known. List them in the task file, lowest "
            'first: { type = "Ordinal", levels = [...] }.',
        )
    return tuple(levels)
