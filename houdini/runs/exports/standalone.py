"""The functions of an exported .py file, which gets a copy of those that it calls.

They read cells as `houdini.tasks` does, with only NumPy, pandas and the standard library.
"""

import ast
import json
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

EMPTY = re.compile(
    r"|na|n/a|<na>|nan|null|none|missing|[.?–—]|--?|#(n/a|div/0!|value!|num!|null!|ref!|name\?)"
    r"|\[?(not (available|applicable|evaluated|reported)|unknown)\]?|\[(discrepancy|pending)\]"
)
NUMBER = re.compile(
    r"(?P<sign>[-+]?)(?P<before>[$€£¥₹%‰]?)\s?(?P<digits>[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)"
    r"\s?(?P<after>[$€£¥₹%‰]|(°|[^\W\d])[^\s\d]+|(?<=\s)[^\W\d]|)"
)
YES_NO = {
    **dict.fromkeys(["false", "no", "n", "f"], "0"),
    **dict.fromkeys(["true", "yes", "y", "t"], "1"),
}


def plain(text: object) -> str:
    """The text without differences of case, spacing or character width."""
    narrow = {0xFEE0 + code: code for code in range(0x21, 0x7F)}
    return " ".join(unicodedata.normalize("NFC", str(text)).translate(narrow).split()).casefold()


def column(frame: pd.DataFrame, name: str) -> NDArray[Any]:
    """A column's cells as objects, with None for an empty one."""
    found = [label for label in frame.columns if str(label).strip() == name]
    found = found or [label for label in frame.columns if plain(label) == plain(name)]
    if len(found) != 1:
        raise ValueError(f"The frame needs one column {name!r}, and has {len(found) or 'none'}.")
    cells = frame[found[0]]
    values = cells.to_numpy()
    if values.dtype == np.float32:  # so that 1.2 does not become 1.2000000477
        values = values.astype(str).astype(float)
    return np.where(cells.isna(), np.array(None), values.astype(object))


def spelling(cell: object) -> str:
    """What the ways of writing one level share: 1, 1.0 and " 1" all give "1"."""
    text = re.sub(r"(?<=[^\W_])\.$", "", plain(cell))
    return re.sub(r"^(-?\d+)[.,]00?$", r"\1", text)


def without(cells: NDArray[Any], missing: Sequence[str]) -> NDArray[Any]:
    """The cells, with None for each that is one of the `missing` codes."""

    def key(cell: object) -> str:
        return re.sub(r"^(-?\d+)[.,](\d*[1-9])0*$", r"\1.\2", spelling(cell))

    codes = set(map(key, missing))
    return np.where([key(c) in codes for c in cells], np.array(None), cells) if codes else cells


def read_numbers(
    frame: pd.DataFrame,
    name: str,
    fill: float = np.nan,
    missing: Sequence[str] = (),
    decimal: str = ".",
) -> NDArray[np.float64]:
    """A column as numbers, with `fill` for a missing one. Text may have a unit, as in 8.9%."""
    cells, units = without(column(frame, name), missing), set()
    thousands = rf"(?<=\d)[{'.' if decimal == ',' else ','} '\u2019](?=\d{{3}}(\D|$))"

    def parse(cell: str) -> float:
        if EMPTY.fullmatch(text := plain(cell)):
            return np.nan
        text = re.sub(thousands, "", text).replace(decimal, ".").replace("−", "-")
        if not (match := NUMBER.fullmatch(text)):
            raise ValueError(f"The column {name!r} should hold numbers, and has {cell!r}.")
        if number := float(match["sign"] + match["digits"]):
            units.add(match["before"] + match["after"])
        return number

    numbers = np.array([parse(c) if isinstance(c, str) else c for c in cells], dtype=float)
    if len(units) > 1:
        raise ValueError(f"The column {name!r} mixes the units {sorted(units)}.")
    return np.where(np.isnan(numbers), fill, numbers)


def read_levels(
    frame: pd.DataFrame,
    name: str,
    levels: Sequence[str],
    fill: str | None = None,
    missing: Sequence[str] = (),
    yes_no: bool = False,
    nearest: dict[str, str] | None = None,
) -> NDArray[Any]:
    """A column as `levels`, with `fill` for any other cell. With `yes_no`, Y is also 1.

    Ordered levels have `nearest`, from further levels to those that stand in for them. If they are
    numbers, any other number counts as the nearest too.
    """

    def key(cell: object) -> str:
        return YES_NO.get(spelling(cell), spelling(cell)) if yes_no else spelling(cell)

    numbers = {level: pd.to_numeric(level, errors="coerce") for level in levels}

    def level_of(text: str, is_number: bool) -> str | None:
        exact = [level for level in levels if level.strip() == text.strip()]
        alike = [level for level in levels if key(level) == key(text)]
        # pandas reads the level 01 as the number 1.
        equal = [level for level in levels if is_number and numbers[level] == float(text)]
        near = [seen for level, seen in (nearest or {}).items() if key(level) == key(text)]
        gaps = [abs(numbers[level] - pd.to_numeric(text, errors="coerce")) for level in levels]
        if nearest is not None and gaps and np.isfinite(gaps).all():
            near = [levels[int(np.argmin(gaps))]]
        return next((found[0] for found in (exact, alike, equal, near) if len(found) == 1), fill)

    cells = without(column(frame, name), missing)
    given = [("" if c is None else str(c), type(c) in (int, float)) for c in cells]
    known = {cell: level_of(*cell) for cell in set(given)}
    return np.array([known[cell] for cell in given], dtype=object)


def read_bins(
    frame: pd.DataFrame,
    name: str,
    cuts: Sequence[float],
    levels: Sequence[str | None],
    fill: str | None = None,
    missing: Sequence[str] = (),
    decimal: str = ".",
) -> NDArray[Any]:
    """A column of numbers as `levels`. A value at a cut goes to the level below.

    A missing number gets `fill`, as does one whose level is None because training never saw it.
    """
    numbers = read_numbers(frame, name, np.nan, missing, decimal)
    bins = np.where(np.isnan(numbers), len(levels), np.searchsorted(cuts, numbers))
    options = [fill if level is None else level for level in (*levels, None)]
    return np.array(options, dtype=object)[bins]


class Lists:
    """A column of lists, or of their text. `items` has a row for each item of each list."""

    def __init__(self, frame: pd.DataFrame, name: str, separators: str = ";|, ") -> None:
        self.name, self.separators = name, separators
        cells = column(frame, name)
        bare = "".join(c for c in cells if isinstance(c, str) and not self.is_bracketed(c))
        lists = [self.items_of(cell, bare) for cell in cells]
        self.items = pd.DataFrame({name: [item for row in lists for item in row]}, dtype=object)
        self.rows = np.repeat(np.arange(len(lists)), [len(row) for row in lists])
        self.length = len(lists)

    def sum(self, values: ArrayLike, where: ArrayLike = True) -> NDArray[np.float64]:
        weights = np.broadcast_to(np.where(where, values, 0.0), self.rows.shape)
        return np.bincount(self.rows, weights, minlength=self.length).astype(float)

    def count(self, where: ArrayLike = True) -> NDArray[np.float64]:
        return self.sum(1.0, where)

    def mean(self, values: ArrayLike, where: ArrayLike = True) -> NDArray[np.float64]:
        """It is 0 for a list with no items."""
        return self.sum(values, where) / np.maximum(self.count(where), 1.0)

    @staticmethod
    def is_bracketed(text: str) -> bool:
        return text.strip()[:1] + text.strip()[-1:] in ("[]", "()")

    def items_of(self, cell: Any, bare: str) -> list[Any]:
        """Cells without brackets share one separator, so `bare` has the text of them all."""
        if not isinstance(cell, str):
            return [] if cell is None else list(cell) if np.iterable(cell) else [cell]
        if EMPTY.fullmatch(plain(cell)) and (" " in self.separators or plain(cell) != "none"):
            return []
        text = re.sub(r"np\.\w+\(('[^']*'|[^()]*)\)|np\.(True|False)_", r"\1\2", cell.strip())
        if self.is_bracketed(text):
            if re.search("[\"']", text):
                return self.quoted_items(text)
            text = bare = text[1:-1].strip()
        separator = next((mark for mark in self.separators if mark in bare), ";")
        items = [item.strip() for item in text.split(separator.strip() or None)]
        return items[:-1] if items and not items[-1] else items

    def quoted_items(self, text: str) -> list[Any]:
        # NumPy prints no commas between the items.
        spaced = re.sub(r"(?<=[^,\s[(])'\s+'", "', '", text)
        for parse, written in ((json.loads, text), (ast.literal_eval, spaced)):
            try:
                return list(parse(written))
            except (ValueError, SyntaxError):
                continue
        raise ValueError(f"The column {self.name!r} should hold lists, and has {text!r}.")


def logistic(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def softmax(log_odds: Mapping[str, ArrayLike]) -> Any:
    """The classes' probabilities, `[classes, rows]`."""
    scores = np.vstack(np.broadcast_arrays(*log_odds.values()))
    odds = np.exp(scores - scores.max(axis=0))
    return odds / odds.sum(axis=0)


def proportional_odds(score: ArrayLike, thresholds: Sequence[ArrayLike]) -> Any:
    """The classes' probabilities, `[classes, rows]`.

    The log odds of exceeding a class are the score less that class's threshold.
    """
    both = np.vstack(np.broadcast_arrays(score, *thresholds))
    at_most = logistic(np.sort(both[1:], axis=0) - both[0])
    return np.diff(at_most, axis=0, prepend=0, append=1)


def number_table(frame: pd.DataFrame, name: str, values: ArrayLike) -> pd.DataFrame:
    """One column, which is empty where the value is not finite."""
    finite = np.where(np.isfinite(values), values, np.nan)
    return pd.DataFrame({name: np.full(len(frame), finite)}, index=frame.index)


def class_table(
    frame: pd.DataFrame, classes: Sequence[object], probabilities: Sequence[Any]
) -> pd.DataFrame:
    """The likeliest class and each one's probability, all empty where any is not finite."""
    chances = np.array([np.full(len(frame), chance) for chance in probabilities])
    columns = {f"probability_{name}": p for name, p in zip(classes, chances, strict=True)}
    likeliest = np.array(classes)[chances.argmax(axis=0)]
    table = pd.DataFrame({"prediction": likeliest, **columns}, index=frame.index)
    is_finite = np.isfinite(chances).all(axis=0)
    return table.where(np.broadcast_to(is_finite[:, None], table.shape))
