"""From the terminal's text and tables to HTML."""

from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.text import Text

from houdini.report.answer import typeset
from houdini.report.text import NamedTable, figure, plain


@cache
def templates(package: str = "houdini.report") -> Environment:
    """The templates of a package, which may build on the report's."""

    def as_text(value: object) -> object:
        return value if isinstance(value, Markup) else plain(str(value))

    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package), PackageLoader("houdini.report")]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["figure"] = figure
    environment.filters["typeset"] = typeset
    return environment


def blocks_of(parts: Iterable[RenderableType]) -> list[dict[str, Any]]:
    return [block for part in parts for block in _block(part)]


def _block(part: RenderableType) -> Iterator[dict[str, Any]]:
    if isinstance(part, Group | Padding):
        yield from blocks_of(part.renderables if isinstance(part, Group) else [part.renderable])
    elif isinstance(part, Text):
        yield {"text": part.plain, "style": part.style}
    elif isinstance(part, NamedTable):
        cells = zip(*(map(str, column.cells) for column in part.columns), strict=True)
        rows = [
            (row.style or "", row_cells) for row, row_cells in zip(part.rows, cells, strict=True)
        ]
        yield {"name": part.name, "columns": part.columns, "rows": rows}
