"""From a column's cells to the indices of its levels, or to its numbers."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from houdini.common.columns import Column
from houdini.errors import listing, suggestion
from houdini.language.syntax.parser import MAX_SIZES
from houdini.tasks.inputs.reals import read_reals
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.tables.cells import LARGEST_EXACT, Cells
from houdini.tasks.tables.numbers import (
    MISSING,
    read_numbers,
    without_unit,
)
from houdini.tasks.tables.routes import Route
from houdini.tasks.tables.table import Table, normalise_name

MAX_LEVELS = MAX_SIZES["Category"]
_FEW_LEVELS = 20
_MANY_ROWS = 100
_BOOLEAN_KEYS = dict.fromkeys(("0", "false", "no", "n", "f"), "0") | dict.fromkeys(
    ("1", "true", "yes", "y", "t"), "1"
)


def with_missing(table: Table, declared: Mapping[str, Declaration]) -> Table:
    """The table with an empty cell for each value that its column declares `missing`."""
    columns = dict(table.columns)
    for name in columns.keys() & declared.keys():
        if found := cells_meaning(columns[name], declared[name].missing):
            columns[name] = columns[name].without(found)
    return replace(table, columns=columns)


def only_value_or_empty(value: str, route: Route) -> str:
    """The message for a column whose empty cells may mean no."""
    remedy = route.to_declare("fill those cells", type="Bool", levels=["", value])
    return f"it is '{value}' or empty, and empty counts as missing. If empty means no, {remedy}"


def cells_meaning(cells: Cells, values: Collection[str]) -> set[str]:
    """The column's distinct texts that are one of the values, by their label, code or number."""
    keys = {_value_key(value) for value in values}
    texts = set(cells.text) if keys else ()
    return {text for text in texts if keys.intersection(map(_value_key, cells.spellings(text)))}


def _value_key(text: str) -> str:
    """As `level_key`, but 99.90 and 99,9 are both 99.9."""
    return re.sub(r"^(-?\d+)[.,](\d*[1-9])0*$", r"\1.\2", level_key(text))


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
        problem = f"'{cell}' is not among its declared levels. {suggestion(cell, levels)}"
        raise table.error(name, unknown[0], problem)
    if column.missing.any() and len(np.unique(column.values[column.known])) == 1:
        value = levels[int(column.values[column.known][0])]
        table.doubt(f"'{name}': {only_value_or_empty(value, table.route)}.")
    stated = declared.item.args[0] if declared.item.args else None
    if isinstance(stated, int) and stated != len(levels):
        raise table.error(name, None, f"it has {len(levels)} levels, not {stated}. Write {kind}.")
    return column


def read_levels(
    table: Table, name: str, kind: str, levels: Sequence[str]
) -> tuple[Column, list[int]]:
    """Encode a column by `levels`, and list the rows that an unknown level makes missing."""
    yes_no = kind == "Bool" and is_yes_no(levels) and len({level_key(x, True) for x in levels}) == 2
    keys = [level_key(level, yes_no) for level in levels]
    normalised = {key: index for index, key in enumerate(keys) if keys.count(key) == 1}
    exact = {level.strip(): index for index, level in enumerate(levels)}
    cells = table.columns[name]

    def index_of(text: str) -> int | None:
        found = (exact.get(s, normalised.get(level_key(s, yes_no))) for s in cells.spellings(text))
        return next((index for index in found if index is not None), None)

    indices = {text: index_of(text) for text in set(cells.text)}
    unmatched = {
        text for text, index in indices.items() if index is None and level_key(text) not in MISSING
    }
    values = np.array([indices[text] for text in cells.text], dtype=float)
    unknown = [row for row, text in enumerate(cells.text) if text in unmatched]
    return Column(name, kind, values, tuple(levels)), unknown


def read_labels(table: Table, name: str) -> Column:
    """Read a column of identifiers, which may be as many as the rows. `007` is not `7` here."""
    cells = table.columns[name]
    if (
        cells.written is None
        and cells.numbers is not None
        and (np.abs(cells.numbers) > LARGEST_EXACT).any()
    ):
        problem = "its numbers are too long for a float, so several may have merged."
        raise table.error(name, None, f"{problem} Read and store them as text.")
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


def group_levels(cells: Iterable[str]) -> list[list[str]]:
    """Distinct cells, grouped where they are spellings of one level, in the order of their keys.

    Letter case is ignored, unless it is all that tells the cells apart, as with `AA` and `Aa`.
    """
    groups: dict[str, list[str]] = {}
    for cell in cells:
        groups.setdefault(level_key(cell), []).append(cell)
    if len(groups) == 1 and not is_yes_no(list(groups)):
        (spellings,), groups = groups.values(), {}
        for cell in spellings:
            groups.setdefault("".join(filter(str.isalpha, cell)), []).append(cell)
    return [groups[key] for key in sorted(groups)]


def _find_levels(table: Table, name: str, kind: str) -> tuple[str, ...]:
    """A column's levels where the task lists none, in the source's order if it has one."""
    cells, route = table.columns[name], table.route
    counts = Counter(cell for cell in cells.text if cell)
    known = [cell for cell, _ in counts.most_common() if not is_missing(cell)]
    if kind == "Bool" and is_yes_no(known):
        commonest = {level_key(cell, True): cell for cell in reversed(known)}
        return commonest.get("0", "0"), commonest.get("1", "1")
    if kind == "Category" and has_level_na(counts):
        known.append("NA")
        table.doubt(
            f"'{name}': NA is read as a level, like {listing(sorted(known), 5)}. If it stands for "
            f"a missing value, {route.to_mark_missing('NA')}."
        )
    groups = group_levels(known)
    rows = {spellings[0]: sum(counts[cell] for cell in spellings) for spellings in groups}
    _check_level_count(table, name, kind, rows)
    if merged := [" = ".join(spellings) for spellings in groups if len(spellings) > 1]:
        remedy = route.to_declare("rename them", levels=[s for group in groups for s in group][:12])
        table.doubt(
            f"'{name}': read as one level each: {listing(merged, 5)}. To keep them apart, {remedy}."
        )
    elif len(rows) > 1 and len(set(map(level_key, rows))) == 1:
        table.doubt(f"'{name}': {listing(rows, 5)} differ only in letter case, and are kept apart.")
    position = {text: index for index, text in enumerate(cells.order or _by_number(list(rows)))}
    is_order_lost = kind == "Ordinal" and cells.storage == "order lost"
    if rows.keys() <= position.keys() and not is_order_lost:
        return tuple(sorted(rows, key=position.__getitem__))
    if kind == "Ordinal":
        instead = "give it labels of text" if is_order_lost else "make it an ordered categorical"
        remedy = route.to_declare(instead, levels=list(rows))
        problem = (
            f"the order of {listing(rows)} is not known. List them lowest first: {remedy}, "
            "in your order."
        )
        raise table.error(name, None, problem)
    return tuple(rows)


def _by_number(levels: Sequence[str]) -> list[str]:
    """The levels from the lowest up if all are numbers, and otherwise none."""
    bare = without_unit(levels)[0]
    numbers = read_numbers(bare, ".") or read_numbers(bare, ",") or [math.nan]
    if any(map(math.isnan, numbers)):
        return []
    return [level for _, level in sorted(zip(numbers, levels, strict=True))]


def _check_level_count(table: Table, name: str, kind: str, rows: Mapping[str, int]) -> None:
    """`rows` has the number of rows of each level."""
    total, route = sum(rows.values()), table.route
    if kind == "Bool" and len(rows) > 2:
        row = table.cells[name].index(min(reversed(list(rows)), key=rows.__getitem__))
        remedy = route.to_declare("leave the column out", type="Category")
        problem = f"a Bool has two values, and this has {listing(rows)}."
        raise table.error(name, row, f"{problem} Correct the cell, or {remedy}.")
    if len(rows) > MAX_LEVELS:
        problem = f"it has {len(rows):,} levels, and {MAX_LEVELS:,} is the most. Leave it out."
        raise table.error(name, None, problem)
    if kind == "Category" and has_too_many_levels(len(rows), total):
        raise table.error(
            name,
            None,
            f"it has {len(rows):,} levels in {total:,} rows, too many to learn from. Leave out an "
            f"identifier or a date. For a measurement, "
            f"{route.to_declare('make it numbers', type='Real')}.",
        )
    if total >= _MANY_ROWS and (singletons := [level for level in rows if rows[level] == 1]):
        table.notes.append(f"'{name}': these levels are in one row each: {listing(singletons, 5)}.")
