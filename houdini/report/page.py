"""A run's report, which may be sent on, and the private page with what the report leaves out."""

import shlex
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from markupsafe import Markup
from rich.console import RenderableType

from houdini.common.files import read_record
from houdini.common.privacy import FEWEST_SHOWN
from houdini.common.progress import Progress, tracked
from houdini.outcomes.registry import OUTCOME_TYPES
from houdini.report import terminal
from houdini.report.answer import describe_answer, describe_constants, describe_formulas
from houdini.report.bags import describe_kinds
from houdini.report.causes import (
    describe_evidence,
    describe_gradients,
    describe_tests,
    describe_verdict,
)
from houdini.report.clinical.cohort import cohort_table, flow_table
from houdini.report.clinical.effects import describe_effects, describe_site_effects
from houdini.report.clinical.methods import methods_paragraph
from houdini.report.clinical.performance import (
    by_environment,
    describe_headline,
    describe_stability,
    folds_table,
)
from houdini.report.disclosure import Disclosure
from houdini.report.html import blocks_of, templates
from houdini.report.shortcuts import describe_shortcut_tests
from houdini.report.spreadsheet import rows_as_csv
from houdini.report.structure.description import describe_neighbourhood
from houdini.runs.diagnostics import Diagnostics
from houdini.runs.folder import REMEDY, RunFolder
from houdini.runs.result import Result
from houdini.runs.validation.records import Validation


def report_files(
    folder: RunFolder, result: Result, validation: Validation | None, progress: Progress
) -> dict[Path, bytes]:
    """The report with its plots and tables, and the private page."""
    diagnostics = read_record(folder.diagnostics, Diagnostics, REMEDY)
    disclosure = Disclosure.of(result, diagnostics)
    shown = disclosure.result(result)
    notes = [*result.data.notes, *result.causes.notes, *result.causes.unestimated]
    notes += [
        f"Not certified: {name}. {why}"
        for name, why in result.causes.withheld.items()
        if why != shown.causes.withheld[name]
    ]
    notes = [
        n for n in dict.fromkeys(notes) if n not in (*shown.causes.notes, *shown.causes.unestimated)
    ]
    private = (
        templates()
        .get_template("private.html")
        .render(
            result=result,
            validation=validation,
            diagnostics=diagnostics,
            notes=notes,
            cohort=blocks_of(cohort_table(diagnostics.cohort, fewest=0)),
            by_site=blocks_of(by_environment(validation, everything=True) if validation else ()),
        )
    )
    withheld = {
        "notes": len(notes),
        "doubts": sum(note in result.causes.notes for note in notes),
        "columns": [n for n in result.causes.p_values if any(f"'{n}'" in note for note in notes)],
        "has_images": bool(diagnostics.samples or diagnostics.extremes or diagnostics.galleries),
        "fewest": FEWEST_SHOWN,
    }
    records = shown, disclosure.validation(validation), disclosure.diagnostics(diagnostics)
    return _shareable_files(folder, *records, withheld, progress) | {
        folder.private_page: private.encode()
    }


def _shareable_files(
    folder: RunFolder,
    result: Result,
    validation: Validation | None,
    diagnostics: Diagnostics,
    withheld: dict[str, object],
    progress: Progress,
) -> dict[Path, bytes]:
    from houdini.report.figures.plots import performance_plots, plots_of

    spec = folder.read_model().task
    plots = [*performance_plots(validation or result.performance), *plots_of(result, diagnostics)]
    drawn = [(plot, plot.draw()) for plot in tracked(plots, "Drawing the plots", progress)]
    command = ["houdini", "validate" if validation else "run", result.task, "--out", "NEW_FOLDER"]
    command += ["--seed", str(result.seed)]
    command += ["--library", result.library.path] if result.library else []
    outcome_type, causes = OUTCOME_TYPES.get(result.data.outcome_type), result.causes
    sections = _summary(result, validation) | {
        "constants": describe_constants(result),
        "effects": describe_effects(causes.effects),
        "site_effects": describe_site_effects(causes.effects),
        "by_site": by_environment(validation, everything=True) if validation else (),
        "stability": [*describe_stability(result, validation), folds_table(validation)]
        if validation
        else (),
        "shortcuts": describe_shortcut_tests(result),
        "kinds": describe_kinds(result.kinds),
        "flow": [flow_table(result, diagnostics)],
        "cohort": cohort_table(diagnostics.cohort),
        "tests": describe_tests(causes),
        "gradients": describe_gradients(causes),
        "formulas": describe_formulas(result),
        "neighbours": describe_neighbourhood(result.neighbourhood) if result.neighbourhood else (),
        "context": terminal.describe_context(result),
    }
    blocks = {name: blocks_of(parts) for name, parts in sections.items()}
    tables = _with_files(block for section in blocks.values() for block in section)
    page = (
        templates()
        .get_template("report.html")
        .render(
            blocks,
            result=result,
            validation=validation,
            diagnostics=diagnostics,
            withheld=withheld,
            methods=methods_paragraph(result, spec, validation),
            # matplotlib has escaped all text in them.
            plots=[(plot, Markup(svg[svg.index("<svg") :])) for plot, svg in drawn],
            command=shlex.join(command),
            loss_note=outcome_type.loss_note if outcome_type else "",
        )
    )
    files = {folder.plots / f"{plot.name}.svg": svg.encode() for plot, svg in drawn}
    files |= {folder.tables / name: text for name, text in tables.items()}
    return files | {folder.report: page.encode()}


def notebook_html(result: Result, validation: Validation | None) -> str:
    blocks = {name: blocks_of(parts) for name, parts in _summary(result, validation).items()}
    return templates().get_template("notebook.html").render(blocks)


def _summary(result: Result, validation: Validation | None) -> dict[str, Iterable[RenderableType]]:
    return {
        "evidence": describe_evidence(result.causes),
        "verdict": describe_verdict(result.causes),
        "answer": describe_answer(result),
        "headline": describe_headline(result, validation),
        "programs": terminal.describe_programs(result, narrow=False),
    }


def _with_files(blocks: Iterable[dict[str, Any]]) -> dict[str, bytes]:
    """Each table as a CSV, by its file's name. Its block gets that name."""
    files, seen = {}, Counter[str]()
    for block in (block for block in blocks if "rows" in block):
        name = block["name"]
        seen[name] += 1
        file = f"{name}.csv" if seen[name] == 1 else f"{name}-{seen[name]}.csv"
        header = [str(column.header) for column in block["columns"]]
        files[file] = rows_as_csv([header, *(cells for _, cells in block["rows"])])
        block["file"] = file
    return files
