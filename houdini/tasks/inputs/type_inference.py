"""Inferring a column's type and role from its name and its cells."""

from collections import Counter
from collections.abc import Collection, Sequence, Sized
from dataclasses import dataclass

import numpy as np
from PIL.Image import Image

from houdini.common.columns import Column, Floats
from houdini.common.scales import positions
from houdini.tasks.inputs.columns import (
    MAX_LEVELS,
    group_levels,
    has_level_na,
    has_too_many_levels,
    is_missing,
    is_yes_no,
    level_key,
    only_value_or_empty,
    read_column,
    read_labels,
    with_missing,
)
from houdini.tasks.inputs.names import is_identifier_name, words_of
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.tables.cells import Cells
from houdini.tasks.tables.dates import are_dates
from houdini.tasks.tables.numbers import (
    NUMERIC_MISSING,
    read_numbers,
    valid_decimal_marks,
    without_unit,
)
from houdini.tasks.tables.routes import Route
from houdini.tasks.tables.table import Table

MOST_CODES = 10
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
_FEW_BLANKS = 0.1
_TICKS = {"x", "✓", "✔", "☑", "checked"}
_CODES_REMARK = "few whole numbers: if they are codes, write Category"
_DATE_REASON = "it holds dates or times; a duration or an age would serve instead"
_IDENTIFIER_REASON = "it looks like an identifier"


@dataclass(frozen=True)
class Guess:
    """An inferred declaration, as the keys of a task file, with a remark for the user."""

    declaration: dict[str, object]
    remark: str = ""
    """For a comment in the task file."""
    doubt: str = ""
    """What every command should say of the column, after its name."""

    def note_doubt(self, table: Table, name: str) -> None:
        if self.doubt:
            table.doubt(f"'{name}' {self.doubt}.")


def infer_type(cells: Cells) -> Guess:
    """A column's type: the one that its source gave it, or else the one that its text suggests."""
    if cells.storage == "ordered":
        return Guess({"type": "Ordinal", "levels": list(cells.order)})
    if cells.storage == "order lost":
        doubt = "is read as rising with its numbers, since Parquet does not keep the order of those"
        return Guess({"type": "Ordinal", "levels": list(cells.order)}, "check the order", doubt)
    if cells.numbers is not None and cells.storage != "category":
        distinct = _distinct_numbers(cells)
        if len(distinct) == 2:
            return Guess({"type": "Bool"})
        return Guess({"type": "Real"}, _CODES_REMARK if are_codes(cells) else "")
    counts = Counter(cells.text)
    if cells.storage == "category":
        known = [cell for cell in counts if not is_missing(cell)]
        if len(group_levels(known)) == 2:
            return Guess({"type": "Bool"})
        return (cells.labels and _on_a_scale(known)) or Guess({"type": "Category"})
    guess = _type_of_text(counts)
    if guess.declaration["type"] == "Real" and cells.storage == "string" and are_codes(cells):
        return Guess({"type": "Category"})
    if guess.declaration["type"] != "Category":
        return guess
    # A few typos among numeric codes should get an error later, and not make them levels.
    numbers = [cell for cell in counts if valid_decimal_marks([cell])]
    typos = len(cells.text) - sum(counts[cell] for cell in numbers)
    return _type_of_text(numbers) if typos <= len(cells.text) / 100 else guess


def _type_of_text(distinct: Collection[str]) -> Guess:
    known = [cell for cell in distinct if not is_missing(cell)]
    measured = [cell for cell in known if cell.casefold() not in NUMERIC_MISSING]
    bare = without_unit(measured)[0]
    if len(measured) > MOST_CODES and valid_decimal_marks(bare):
        return Guess({"type": "Real"})
    if len(known) == 1 and set(distinct) == {"", known[0]} and known[0].casefold() in _TICKS:
        doubt = f"is '{known[0]}' or empty, and empty is read as no"
        return Guess({"type": "Bool", "levels": ["", known[0]]}, doubt=doubt)
    if is_yes_no(measured) and len({level_key(cell, True) for cell in measured}) == 2:
        others = sorted(set(known) - set(measured))
        if not {"none"} & {cell.casefold() for cell in others}:
            return Guess({"type": "Bool", "missing": others} if others else {"type": "Bool"})
    if has_level_na(distinct):
        return Guess({"type": "Category"})
    if len(group_levels(known)) == 2 or is_yes_no(known):
        return Guess({"type": "Bool"})
    if valid_decimal_marks(bare):
        return Guess({"type": "Real"}, _CODES_REMARK if are_codes(Cells(measured)) else "")
    # One cell such as <0.5 should get an error, and not turn a measurement into levels.
    if sum(bool(valid_decimal_marks([cell])) for cell in bare) > max(MOST_CODES, len(bare) / 2):
        return Guess({"type": "Real"})
    return _on_a_scale(known) or Guess({"type": "Category"})


def _on_a_scale(levels: Collection[str]) -> Guess | None:
    by_key = {level_key(level): level for level in sorted(levels, reverse=True)}
    if valid_decimal_marks(levels) or not (place := positions(by_key)):
        return None
    in_order = [by_key[key] for key in sorted(by_key, key=place.__getitem__)]
    return Guess({"type": "Ordinal", "levels": in_order}, "check the order")


def infer_outcome(table: Table, name: str, positive: str | None) -> Guess:
    """As `infer_type`, but it guesses no order, and makes no class of what may be missing."""
    cells = table.columns[name]
    if positive is not None:
        missing = infer_type(cells).declaration.get("missing")
        return Guess(
            {"type": "Bool", "positive": positive} | ({"missing": missing} if missing else {})
        )
    if cells.storage == "order lost":
        return Guess({"type": "Ordinal"}, "list its levels, lowest first")
    guess = infer_type(cells)
    if guess.declaration["type"] in ("Category", "Bool") and "missing" not in guess.declaration:
        levels = {cell for cell in cells.text if not is_missing(cell)}
        words = {level for level in levels if level.isalpha() and not is_yes_no([level])}
        is_coded = len(levels - words) > 1 and bool(valid_decimal_marks(levels - words))
        for level in sorted(levels):
            if level.casefold() in NUMERIC_MISSING - {"none"} or (is_coded and level in words):
                keep = table.route.to_declare("rename it", "the outcome", type="Category")
                problem = (
                    f"'{level}' may stand for a missing value. If so, "
                    f"{table.route.to_mark_missing(level)}. If it is a class, {keep}."
                )
                raise table.error(name, cells.text.index(level), problem)
    return guess


def are_codes(cells: Cells) -> bool:
    """Whether a column holds a few whole numbers, without a unit."""
    numbers = _distinct_numbers(cells)
    is_plain = cells.storage != "days" and (
        cells.numbers is not None or not without_unit(cells.text)[1]
    )
    return is_plain and 0 < len(numbers) <= MOST_CODES and not (numbers % 1).any()


def are_measurements(cells: Cells) -> bool:
    """Whether a column holds many numbers with fractions, which no identifier has."""
    numbers = _distinct_numbers(cells)
    return len(numbers) > MOST_CODES and (numbers % 1 != 0).mean() > 0.5


def are_images(cells: Cells) -> bool:
    known = [
        cell.casefold()
        for cell in (cells.text if cells.numbers is None else ())
        if not is_missing(cell)
    ]
    return bool(known) and all(cell.endswith(IMAGE_SUFFIXES) for cell in known)


def group_of(table: Table, names: Sequence[str]) -> str | None:
    """Guess the group column: the repeating identifier with the fewest values, sites excluded."""
    counts, identifiers = {}, []
    for name in filter(is_identifier_name, names):
        labels = read_labels(table, name)
        if len(labels.levels) > MOST_CODES and not are_measurements(table.columns[name]):
            identifiers.append(labels)
        if are_measurements(table.columns[name]):
            table.doubt(
                f"'{name}' is named like an identifier, but holds fractions, so it is read as a "
                "measurement. If it identifies patients, name it as the group."
            )
        elif MOST_CODES < len(labels.levels) < labels.known.sum():
            counts[name] = len(labels.levels)
    candidates = [name for name in counts if not {"site", "centre", "center"} & set(words_of(name))]
    group = min(candidates, key=counts.__getitem__, default=None)
    if group is None and all(labels.missing.any() for labels in identifiers):
        for labels in identifiers:
            check_filled_down(table, labels)
    if group:
        table.doubt(
            f"'{group}' is named like an identifier and repeats, so the rows that share a value "
            "are taken as one group. If it is a measurement, rename the column."
        )
    return group


def check_filled_down(table: Table, labels: Column) -> None:
    """Refuse an identifier that may be written only on each patient's first row."""
    is_distinct = MOST_CODES < len(labels.levels) == labels.known.sum()
    if is_distinct and labels.known[0] and labels.missing.mean() > _FEW_BLANKS:
        raise table.error(
            labels.name,
            int(labels.missing.argmax()),
            f"it is empty in {labels.missing.sum():,} rows, which may continue the patient above. "
            "If so, fill it in on every row. If each row is another patient, remove the column.",
        )


def reason_to_exclude(name: str, cells: Cells, guess: Guess, route: Route) -> str | None:
    """Why no program could learn from the column as `guess` reads it, if none could."""
    if any(isinstance(value, Sized | Image) for value in cells.objects or ()):
        return "it holds objects whose type, such as Tensor[3] or Graph[Real], must be declared"
    numbers = _distinct_numbers(cells)
    if len(numbers) > MOST_CODES:
        if are_measurements(cells) or cells.storage == "days":
            return None
        months, days = numbers // 100 % 100, numbers % 100
        if ((abs(numbers - 2e7) < 1e6) & (abs(months - 6.5) < 6) & (abs(days - 16) < 16)).all():
            return _DATE_REASON
        counts_rows = not (numbers % 1).any() and np.ptp(numbers) + 1 == len(numbers) == len(
            cells.text
        )
        return _IDENTIFIER_REASON if counts_rows or is_identifier_name(name) else None
    known = [cell for cell in cells.text if not is_missing(cell)]
    distinct = set(known)
    levels = len(group_levels(distinct)) + has_level_na(set(cells.text))
    if not known:
        return "it is empty"
    if levels < 2 and not guess.doubt:
        has_empty = "" in cells.text
        return only_value_or_empty(known[0], route) if has_empty else "it has one value throughout"
    if are_dates(distinct):
        return _DATE_REASON
    if levels > MOST_CODES and is_identifier_name(name):
        return _IDENTIFIER_REASON
    if guess.declaration["type"] != "Category":
        return None
    is_prose = np.mean([len(cell.split()) for cell in distinct]) > 3
    if is_prose and levels > MOST_CODES and cells.storage != "category":
        return "it looks like free text"
    if levels > MAX_LEVELS or has_too_many_levels(levels, len(known)):
        return f"it has {levels:,} different values, like an identifier or free text"
    return None


def _distinct_numbers(cells: Cells) -> Floats:
    """The distinct finite values if every cell is a number or missing, and otherwise none."""
    numbers = cells.numbers
    if numbers is None:
        bare = without_unit(set(cells.text))[0]
        numbers = np.array(read_numbers(bare, ".") or read_numbers(bare, ",") or [])
    return np.unique(numbers[np.isfinite(numbers)])


def inferred(table: Table, name: str) -> dict[str, object]:
    """A column's inferred declaration. Any doubt in it goes to the table's notes."""
    guess = infer_type(table.columns[name])
    guess.note_doubt(table, name)
    return guess.declaration


def read_as_guessed(table: Table, name: str, guess: Guess) -> Column:
    """Read a column by an inferred declaration, and note the doubt in that, if it has one."""
    guess.note_doubt(table, name)
    declared = Declaration.model_validate(guess.declaration)
    return read_column(with_missing(table, {name: declared}), name, declared)
