"""From a column's cells to lists of items."""

import ast
import json
import re
from collections.abc import Collection, Iterable, Mapping, Sequence, Set

from houdini.tasks.inputs.reals import ambiguous_mark
from houdini.tasks.tables.numbers import MISSING, valid_decimal_marks
from houdini.tasks.tables.table import Table

_NUMPY_SCALAR = re.compile(r"""np\.\w+\(('[^']*'|"[^"]*"|[^()]*)\)|np\.(True|False)_""")


def read_lists(table: Table, name: str, numeric: bool) -> list[list[object] | None]:
    """Each row's items, or None for a missing list. Spaces separate only `numeric` items."""
    cells, objects = table.cells[name], table.columns[name].objects
    bare = [cell for cell in cells if not _is_bracketed(cell)]
    separator = _separator(bare, numeric, table.decimal)
    if numeric and table.decimal is None and (ambiguous := _ambiguous_comma(bare, separator)):
        raise ambiguous_mark(table, name, cells.index(ambiguous), "could be one number or two")
    # Without brackets, an empty cell is the only way to write an empty list.
    has_brackets = bool(objects) or len(bare) < len(cells)
    lists: list[list[object] | None] = []
    for row, cell in enumerate(cells):
        if objects and (given := objects[row]) is not None:
            lists.append(_of_object(given, table, name, row))
        elif cell.casefold() in MISSING:
            lists.append(None if cell or has_brackets else [])
        elif _is_bracketed(cell):
            lists.append(_of_brackets(cell, numeric, table, name, row))
        else:
            lists.append(list(_split(cell, separator)))
    return lists


def flattened(item: object) -> list[object]:
    """The numbers of a tensor, whether it is nested or written as text."""
    if hasattr(item, "tolist"):
        item = item.tolist()
    if isinstance(item, list | tuple):
        return [number for part in item for number in flattened(part)]
    if isinstance(item, str) and _is_bracketed(item):
        return [*re.findall(r"[^][(),;\s]+", item)]
    return list(item.split()) if isinstance(item, str) and item.strip() else [item]


def _is_bracketed(cell: str) -> bool:
    return cell[:1] + cell[-1:] in ("[]", "()")


def _separator(cells: Sequence[str], numeric: bool, decimal: str | None) -> str | None:
    """The item separator, or None for whitespace.

    The whole column shares it, so that `1,5` beside `2,5;3` is one number.
    """
    marks = ";|" if numeric and decimal == "," else ";|,"
    found = (mark for mark in marks if any(mark in cell for cell in cells))
    return next(found, None if numeric else ";")


def _ambiguous_comma(cells: Sequence[str], separator: str | None) -> str | None:
    """The first cell such as `1,5`, or None if another cell shows what commas are for."""
    with_commas = [cell for cell in cells if "," in cell]
    if separator == ",":
        is_settled = "," not in valid_decimal_marks(with_commas)
    else:
        is_settled = any(separator in cell for cell in with_commas if separator)
    return None if is_settled else next(iter(with_commas), None)


def _split(text: str, separator: str | None) -> list[str]:
    items = [item.strip() for item in text.split(separator)]
    return items[:-1] if items and not items[-1] else items  # a closing separator adds no item


def _of_object(given: object, table: Table, name: str, row: int) -> list[object]:
    if hasattr(given, "columns") and hasattr(given, "to_dict"):  # a DataFrame of records
        return list(given.to_dict("records"))
    is_unordered = isinstance(given, Mapping | Set) or hasattr(given, "nodes")
    if isinstance(given, Collection) and not is_unordered:
        return list(given)
    raise table.error(name, row, f"expected a list, found a {type(given).__name__}. Give a list.")


def _of_brackets(cell: str, numeric: bool, table: Table, name: str, row: int) -> list[object]:
    """Parse JSON, or a list as pandas and numpy print one."""
    if "..." in cell and numeric:
        raise table.error(name, row, "the list was cut short with '...'. Write all its items.")
    cell = _NUMPY_SCALAR.sub(lambda match: match[1] or match[2], cell)
    inner = cell[1:-1].strip()
    if not re.search(r"[][(\"']", inner):
        items = _split(inner, _separator([inner], numeric, None)) if inner else []
        return [None if item == "null" else item for item in items]
    if numeric and not re.search("[\"']", inner):
        return list(_outer_groups(inner))
    # numpy leaves out the commas, and Python would then join the strings.
    spaced = re.sub(r"(?<=[^,\s[(])'\s+'", "', '", cell)
    for parse, text in ((json.loads, cell), (ast.literal_eval, spaced)):
        try:
            if isinstance(parsed := parse(text), list | tuple):
                return list(parsed)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    problem = 'this is not a list. Write it as JSON, such as ["a", "b"], or as a; b.'
    raise table.error(name, row, problem)


def _outer_groups(text: str) -> Iterable[str]:
    depth = start = 0
    for index, character in enumerate(text):
        if character in "[(":
            start, depth = index if depth == 0 else start, depth + 1
        elif character in "])" and (depth := depth - 1) == 0:
            yield text[start : index + 1]
