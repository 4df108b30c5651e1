"""Inferring a column's type and role from its name and its cells."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from houdini.common.columns import Floats
from houdini.tasks.inputs.columns import (
    MAX_LEVELS,
    has_level_na,
    has_too_many_levels,
    is_missing,
    is_yes_no,
    level_key,
    read_labels,
)
from houdini.tasks.tables.numbers import NUMERIC_MISSING, read_numbers, valid_decimal_marks
from houdini.tasks.tables.table import Table

MOST_CODES = 10
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".webp")
_MIN_DATE_SHARE = 0.8
_DATE_REASON = "it holds dates or times; a duration or an age would serve instead"
_IDENTIFIER_REASON = "it looks like an identifier"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(?:\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{{2,4}}|\d{{4}}-\d\d"
    rf"|\d\d?[-. ]*{_MONTH}[-, ]*\d{{2,4}}|{_MONTH}[- ](?:\d\d?,? )?\d{{2,4}})(?:[T, ]+\d\d?:.*)?"
    r"|\d\d?:\d\d(?::\d\d)?(?: ?[ap]m)?",
    re.IGNORECASE,
)
_IDENTIFIERS = {"id", "identifier", "mrn", "uuid", "pid", "seqn", "usubjid", "subjid"}
_UNITS_OF_STUDY = {"patient", "subject", "participant", "person", "case", "record", "sample"}
_NUMBER_WORDS = {"no", "nr", "num", "number", "code", "key"}
_ORDINAL_SCALES = (
    ("0", "i", "ii", "iii", "iv", "v"),
    ("none", "very low", "low", "medium", "moderate", "intermediate", "high", "very high"),
    ("none", "mild", "moderate", "severe", "very severe"),
    ("never", "rarely", "sometimes", "often", "always"),
    ("never", "yearly", "monthly", "weekly", "daily"),
    ("poor", "fair", "good", "very good", "excellent"),
    ("strongly disagree", "disagree", "neutral", "agree", "strongly agree"),
)


@dataclass(frozen=True)
class Guess:
    """An inferred declaration, as the keys of a task file, with a remark for the user."""

    declaration: dict[str, object]
    remark: str = ""


def words_of(name: str) -> list[str]:
    """The lower-case words and numbers in a name, which may be in snake case or camel case."""
    return [word.casefold() for word in re.findall(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+(?![a-z])|\d+", name)]


def type_of(cells: Collection[str]) -> Guess:
    """Infer a column's type from its distinct cells."""
    if (numbers := _many_numbers(cells)) is not None:
        return Guess({"type": "Real"}, _missing_code_remark(numbers))
    known = [cell for cell in cells if not is_missing(cell)]
    measured = [cell for cell in known if cell.casefold() not in NUMERIC_MISSING]
    keys = {level_key(cell) for cell in known}
    if is_yes_no(measured) and len({level_key(cell, True) for cell in measured}) == 2:
        others = sorted(set(known) - set(measured))
        if not {"none"} & {cell.casefold() for cell in others}:
            return Guess({"type": "Bool", "missing": others} if others else {"type": "Bool"})
    if has_level_na(cells):
        return Guess({"type": "Category"})
    if len(keys) == 2 or is_yes_no(known):
        return Guess({"type": "Bool"})
    if valid_decimal_marks(measured):
        codes = "few whole numbers: if they are codes, write Category"
        return Guess({"type": "Real"}, codes * are_codes(measured))
    # One cell such as <0.5 should get an error, and not turn a measurement into levels.
    if sum(bool(valid_decimal_marks([cell])) for cell in measured) > max(
        MOST_CODES, len(measured) / 2
    ):
        return Guess({"type": "Real"})
    cell_by_key = {level_key(cell): cell for cell in sorted(known, reverse=True)}
    for scale in _ORDINAL_SCALES:
        if keys <= set(scale):
            levels = [cell_by_key[key] for key in scale if key in keys]
            return Guess({"type": "Ordinal", "levels": levels}, "check the order")
    return Guess({"type": "Category"})


def type_of_column(cells: Sequence[str]) -> Guess:
    """Infer a column's type from all its cells.

    A few typos among numeric codes do not make it a Category, so that they get an error later.
    """
    guess = type_of(counts := Counter(cells))
    if guess.declaration["type"] != "Category":
        return guess
    numbers = [cell for cell in counts if valid_decimal_marks([cell])]
    typos = len(cells) - sum(counts[cell] for cell in numbers)
    return type_of(numbers) if typos <= len(cells) / 100 else guess


def are_codes(cells: Collection[str]) -> bool:
    """Whether these distinct cells are a few whole numbers."""
    keys = {level_key(cell) for cell in cells if cell.casefold() not in NUMERIC_MISSING}
    return len(keys) <= MOST_CODES and all(key.lstrip("-").isdecimal() for key in keys)


def are_images(cells: Sequence[str]) -> bool:
    known = [cell.casefold() for cell in cells if not is_missing(cell)]
    return bool(known) and all(cell.endswith(IMAGE_SUFFIXES) for cell in known)


def is_identifier_name(name: str) -> bool:
    """Whether a column is named like an identifier."""
    words = words_of(name)
    joined = "".join(words).removesuffix("id")
    is_numbered = bool(words) and words[0] in _UNITS_OF_STUDY and set(words[1:]) <= _NUMBER_WORDS
    return is_numbered or joined in _UNITS_OF_STUDY or bool(_IDENTIFIERS & set(words))


def group_of(table: Table, names: Sequence[str]) -> str | None:
    """Guess the group column: the repeating identifier with the fewest values, sites excluded."""
    counts = {}
    for name in filter(is_identifier_name, names):
        labels = read_labels(table, name)
        if MOST_CODES < len(labels.levels) < labels.known.sum():
            counts[name] = len(labels.levels)
    candidates = [name for name in counts if not {"site", "centre", "center"} & set(words_of(name))]
    return min(candidates, key=counts.__getitem__, default=None)


def reason_to_exclude(name: str, cells: Sequence[str]) -> str | None:
    """Why no program could learn from the column, if none could."""
    if (numbers := _many_numbers(cells)) is not None:
        is_whole = not (numbers % 1).any()
        months, days = numbers // 100 % 100, numbers % 100
        in_calendar = (abs(numbers - 2e7) < 1e6) & (abs(months - 6.5) < 6) & (abs(days - 16) < 16)
        if is_whole and in_calendar.all():
            return _DATE_REASON
        counts_rows = is_whole and np.ptp(numbers) + 1 == len(numbers) == len(cells)
        return _IDENTIFIER_REASON if counts_rows or is_identifier_name(name) else None
    known = [cell for cell in cells if not is_missing(cell)]
    distinct = set(known)
    levels = len({level_key(cell) for cell in distinct}) + has_level_na(set(cells))
    if levels < 2:
        return "it has one value throughout" if known else "it is empty"
    if sum(bool(_DATE.fullmatch(cell)) for cell in distinct) > _MIN_DATE_SHARE * len(distinct):
        return _DATE_REASON
    if levels > MOST_CODES and is_identifier_name(name):
        return _IDENTIFIER_REASON
    if type_of(distinct).declaration["type"] != "Category":
        return None
    is_prose = np.mean([len(cell.split()) for cell in distinct]) > 3
    if is_prose and levels > MOST_CODES:
        return "it looks like free text"
    if levels > MAX_LEVELS or has_too_many_levels(levels, len(known)):
        return f"it has {levels:,} different values, like an identifier or free text"
    return None


def _many_numbers(cells: Collection[str]) -> Floats | None:
    """The distinct values, if every cell is a number or missing and they exceed `MOST_CODES`."""
    numbers = np.array(read_numbers(cells, ".") or read_numbers(cells, ",") or [])
    distinct = np.unique(numbers[np.isfinite(numbers)])
    return distinct if len(distinct) > MOST_CODES else None


def _missing_code_remark(numbers: Floats) -> str:
    for code, rest in ((numbers[-1], numbers[:-1]), (numbers[0], numbers[1:])):
        if re.fullmatch(r"-9+|99+", f"{code:.0f}") and np.abs(rest - code).min() > np.ptp(rest):
            return f"if {code:.12g} stands for a gap, declare it so: missing = [{code:.12g}]"
    return ""
