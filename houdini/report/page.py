"""A run's report: one self-contained HTML page, with the same text as the terminal's."""

import shlex
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from rich.console import Group, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from houdini.common.files import read_record
from houdini.common.output.pictures import is_picture
from houdini.common.output.writer import Recogniser, Writer
from houdini.outcomes.registry import OUTCOME_TYPES
from houdini.report import terminal
from houdini.report.answer import describe_answer, describe_formulas, typeset
from houdini.report.causes import describe_evidence, describe_verdict
from houdini.report.graphs import describe_neighbourhood
from houdini.report.text import figure, plain
from houdini.runs.diagnostics import Diagnostics
from houdini.runs.folder import REMEDY, RunFolder
from houdini.runs.result import Result


def write_report(folder: RunFolder, result: Result, writer: Writer) -> None:
    """Write the report and its plots, and remove the plots that only an earlier run had."""
    from houdini.report.figures.plots import plots_of

    diagnostics = read_record(folder.diagnostics, Diagnostics, REMEDY)
    plots = list(plots_of(result, diagnostics))
    command = ["houdini", "run", result.task, "--out", "NEW_FOLDER", "--seed", str(result.seed)]
    command += ["--library", result.library.path] if result.library else []
    outcome_type = OUTCOME_TYPES.get(result.data.outcome_type)
    page = (
        _templates()
        .get_template("report.html")
        .render(
            _summary(result),
            diagnostics=diagnostics,
            formulas=_blocks(describe_formulas(result)),
            evidence=_blocks(describe_evidence(result.causes)),
            neighbours=_blocks(
                describe_neighbourhood(result.neighbourhood) if result.neighbourhood else ()
            ),
            context=_blocks(terminal.describe_context(result)),
            # matplotlib has escaped all text in them.
            plots=[(plot, Markup(plot.svg[plot.svg.index("<svg") :])) for plot in plots],
            command=shlex.join(command),
            loss_note=outcome_type.loss_note if outcome_type else "",
        )
    )
    earlier = folder.report_files()
    files: dict[Path, tuple[bytes, Recogniser]] = {
        folder.plots / f"{plot.name}.svg": (plot.svg.encode(), is_picture) for plot in plots
    }
    writer.write_all(files | {folder.report: (page.encode(), earlier[folder.report])})
    for path in earlier.keys() - {*files, folder.report}:
        writer.remove(path, earlier[path])


def notebook_html(result: Result) -> str:
    return _templates().get_template("notebook.html").render(_summary(result))


def _summary(result: Result) -> dict[str, Any]:
    return {
        "result": result,
        "answer": _blocks(describe_answer(result)),
        "verdict": _blocks(describe_verdict(result.causes)),
        "programs": _blocks(terminal.describe_programs(result, narrow=False)),
    }


@cache
def _templates() -> Environment:
    def as_text(value: object) -> object:
        return value if isinstance(value, Markup) else plain(str(value))

    templates = Environment(
        loader=PackageLoader("houdini.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["figure"] = figure
    templates.filters["typeset"] = typeset
    return templates


def _blocks(parts: Iterable[RenderableType]) -> list[dict[str, Any]]:
    return [block for part in parts for block in _block(part)]


def _block(part: RenderableType) -> Iterator[dict[str, Any]]:
    if isinstance(part, Group | Padding):
        yield from _blocks(part.renderables if isinstance(part, Group) else [part.renderable])
    elif isinstance(part, Text):
        yield {"text": part.plain, "style": part.style}
    elif isinstance(part, Table):
        cells = zip(*(map(str, column.cells) for column in part.columns), strict=True)
        rows = [
            (row.style or "", row_cells) for row, row_cells in zip(part.rows, cells, strict=True)
        ]
        yield {"columns": part.columns, "rows": rows}
