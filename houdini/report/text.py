"""Formatting for the terminal, and escaping so that a user's text is never interpreted."""

import math
import re
from collections.abc import Container, Iterable, Iterator

from rich import box
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_FORMULA = re.compile(r"[=@\t\r]|[-+](?![\d.,]*$)")
_PIPE_WIDTH = 132


def plain(text: str) -> str:
    """Escape the control characters that a terminal would interpret."""
    return _CONTROL.sub(lambda match: repr(match.group())[1:-1], text)


def spreadsheet_safe(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def console(stderr: bool = False) -> Console:
    """A console that finds no markup, emoji or highlights in what it prints."""
    output = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not output.is_terminal:
        output.width = max(output.width, _PIPE_WIDTH)
    return output


def figure(value: float | None) -> str:
    """Three decimals, or three significant digits where those would show nothing or too much."""
    if value is None:
        return "–"
    return f"{value + 0.0:.3f}" if value == 0 or 0.01 <= abs(value) < 1e4 else f"{value:.2e}"


def with_interval(value: float, interval: tuple[float, float] | None) -> str:
    """An estimate and its interval, with the digits that the interval's width deserves."""
    if interval is None:
        return figure(value)
    width, size = interval[1] - interval[0], max(map(abs, interval))
    if not width:
        return figure(value)
    if not 1e-5 < width < 1e6 or size > 1e7:
        return "{:.3g} ({:.3g} to {:.3g})".format(value, *interval)
    decimals = max(2 if size < 10 else 0, 1 - math.floor(math.log10(width)), 0)

    def shown(number: float) -> str:
        places = decimals
        if interval[0] > 0 and number > 0:  # it may be a ratio, whose small end matters as much
            places = max(decimals, 1 - math.floor(math.log10(number)))
        return f"{round(number, places) + 0.0:.{places}f}" if places < 8 else f"{number:.2g}"

    return f"{shown(value)} ({shown(interval[0])} to {shown(interval[1])})"


def p_value(value: float) -> str:
    return f"{value:.2g}" if value >= 1e-16 else "< 1e-16"


def assumed(lead: str, assumptions: Iterable[str]) -> Iterator[RenderableType]:
    """A list of assumptions under the heading `lead`."""
    yield paragraph(lead, "dim")
    for assumption in assumptions:
        yield Padding(paragraph(f"- {assumption}", "dim"), (0, 0, 0, 2), expand=False)


def paragraph(text: str, style: str = "") -> Text:
    return Text(plain(text), style)


class NamedTable(Table):
    """A table that a report also writes as `name`.csv."""

    name = "table"


def new_table(*headers: str, right: Container[str] = (), name: str = "table") -> Table:
    table = NamedTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.name = name
    for header in headers:
        table.add_column(
            paragraph(header), justify="right" if header in right else "left", overflow="fold"
        )
    return table


def add_row(table: Table, *cells: str, style: str = "") -> None:
    table.add_row(*map(paragraph, cells), style=style)
