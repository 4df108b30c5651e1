"""A run's result, and a task's summary, for the terminal."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import shorten

from rich.console import Group, RenderableType

from houdini.common.progress import Interrupted
from houdini.errors import counted, listing
from houdini.report.answer import ROLES, describe_answer, describe_constants, typeset
from houdini.report.causes import describe_causes, describe_evidence, describe_lists
from houdini.report.clinical.effects import describe_effects
from houdini.report.clinical.performance import (
    by_environment,
    describe_headline,
    describe_stability,
    folds_table,
)
from houdini.report.library import describe_library_use
from houdini.report.shortcuts import describe_shortcut_tests
from houdini.report.structure.description import describe_neighbourhood
from houdini.report.text import add_row, figure, new_table, paragraph
from houdini.runs.result import UNDEFINED, RankedProgram, Result, Scores, SearchSummary
from houdini.runs.validation.records import Validation
from houdini.tasks.data.dataset import Dataset

_INVARIANT = {True: "yes", False: "no", None: "unclear"}
_SHOWN_SO_FAR = 10
_MOST_EVIDENCE = 10
_WIDE = 120
_LONGEST_FORMULA = 110
_STOPS = {
    "budget": "the budget of programs was spent",
    "exhausted": "it had no more programs to propose",
    "time_limit": "the time limit was reached",
}


def describe_summary(result: Result, validation: Validation | None) -> Group:
    """The answer, on one screen."""
    return Group(
        *describe_answer(result),
        "",
        *describe_evidence(result.causes, _MOST_EVIDENCE),
        *describe_lists(result.causes),
        "",
        *describe_headline(result, validation),
        *_validation(result, validation, everything=False),
        *_warnings(result),
    )


def describe_result(result: Result, validation: Validation | None, width: int) -> Group:
    """All of a run's result."""
    return Group(
        *describe_answer(result),
        "",
        *describe_constants(result),
        *describe_shortcut_tests(result),
        *describe_causes(result.causes),
        *(["", *describe_neighbourhood(result.neighbourhood)] if result.neighbourhood else []),
        "",
        *describe_effects(result.causes.effects),
        *describe_headline(result, validation),
        *_validation(result, validation, everything=True),
        "",
        *describe_programs(result, width < _WIDE),
        "",
        *describe_context(result),
    )


def _validation(
    result: Result, validation: Validation | None, everything: bool
) -> Iterator[RenderableType]:
    if validation:
        yield from by_environment(validation, everything)
        yield from describe_stability(result, validation)
        if everything:
            yield folds_table(validation)


def _warnings(result: Result) -> Iterator[RenderableType]:
    """What must not wait for the details."""
    if result.library:
        yield from describe_library_use(result.library)
    # A formula that is undefined somewhere is an ordinary end for a candidate.
    failures = [c.failure for c in result.search.candidates if c.failure not in (None, UNDEFINED)]
    if failures:
        yield paragraph(
            f"{counted(len(failures), 'program')} could not be trained, so a better one may have "
            f"been missed. The first failure: {failures[0]}",
            "bold yellow",
        )
    if result.search.stopped == "time_limit":
        yield paragraph(_search_line(result.search), "yellow")
    if notes := len(result.causes.notes) + len(result.causes.withheld):
        yield paragraph(f"The details hold {counted(notes, 'note')} on the verdict.", "yellow")


def describe_interruption(interruption: KeyboardInterrupt) -> RenderableType:
    if not isinstance(interruption, Interrupted):
        return paragraph("Interrupted. A run resumes if it is started again into the same folder.")
    numbers = ("Steps", "Validation loss")
    table = new_table("Rank so far", "Program", *numbers, right=numbers)
    for rank, (program, steps, loss) in enumerate(interruption.ranking[:_SHOWN_SO_FAR], start=1):
        add_row(table, str(rank), program, str(steps), figure(loss))
    advice = f"Interrupted. To resume, run the same command with --out {interruption.folder}."
    if not interruption.ranking:
        return paragraph(advice, "bold")
    return Group(table, paragraph(advice, "bold"))


def describe_dataset(dataset: Dataset) -> Group:
    """The columns and rows of a task's data, as `houdini check` prints them."""
    cohort, spec = dataset.cohort, dataset.cohort.task.spec
    table = new_table("Column", "Role", "Type", "Empty", "Values", right=("Empty",))
    for name, declared in spec.inputs.items():
        if name in cohort.structures:
            lengths = cohort.structures[name].lengths
            sizes = "" if declared.kind == "Tensor" else f"{lengths.min()} to {lengths.max()} items"
            add_row(table, name, "input", declared.type, str((lengths == 0).sum()), sizes)
        elif name in cohort.bags:
            parts = [part for own in cohort.bags[name].contents for part in own]
            noun = "file" if isinstance(parts[0], Path) else "item"
            add_row(table, name, "input", declared.type, "0", counted(len(parts), noun))
        elif name in dataset.images:
            add_row(
                table, name, "input", declared.type, str((~dataset.images[name].present).sum()), ""
            )
    for column in cohort.variables.values():
        role = "input" if column.name in spec.inputs else "visible"
        add_row(table, column.name, role, column.kind, str(column.missing.sum()), column.summary())
    outcome = cohort.outcome.column
    kind = spec.target.type if cohort.labelled_structure else outcome.kind
    missing = str(outcome.missing.sum())
    add_row(table, outcome.name, "outcome", kind, missing, cohort.outcome.summary())
    rows, unused = {name: len(rows) for name, rows in dataset.split.items()}, cohort.table.unused
    lines = [paragraph(_rows_line(rows, dataset.environments.names))]
    if unused:
        lines.append(paragraph(f"Columns that the task does not use: {listing(unused, 40)}."))
    return Group(table, *lines, paragraph(f"{cohort.task.path} is ready to run.", "green"))


def describe_programs(result: Result, narrow: bool) -> Iterator[RenderableType]:
    """The table of ranked programs, split in two if the terminal is `narrow`."""
    data = result.data
    yield paragraph(f"Programs for {data.outcome} ({data.outcome_type})", "bold")
    metric = next(iter(result.baseline.metrics))
    numbers = ("Size", "Validation loss", "Test loss", f"Test {metric}", "FID")
    tested = any(program.invariant is not None for program in result.programs)
    headers, legend = ["Rank", "Program", *numbers], ""
    if tested:
        headers.append("Invariant")
        if any(program.invariant is None for program in result.programs):
            legend += "Invariance is unclear if the test is borderline or has no power. "
        legend += "Programs whose inputs agree with the verdict come first. "
    rows = [
        [
            f"{p.rank}{' ◀' if p.rank == 1 else ''}{' *' if p.frontier else ''}",
            _learnt(p) + "".join(f" [{ROLES[role]}]" for role in p.roles if len(p.roles) == 1),
            str(p.complexity or p.size),
            *_figures(p, metric),
            _INVARIANT[p.invariant],
        ]
        for p in result.programs
    ]
    rows.append(["–", "constant baseline", "", *_figures(result.baseline, metric), ""])
    styles = ["bold", *[""] * (len(rows) - 2), "dim"]
    # In a narrow terminal the figures get a separate table, or the programs would wrap badly.
    for shown in [range(3), [0, *range(3, len(headers))]] if narrow else [range(len(headers))]:
        table = new_table(*(headers[index] for index in shown), right=numbers, name="programs")
        for cells, style in zip(rows, styles, strict=True):
            add_row(table, *(cells[index] for index in shown), style=style)
        yield table
    if result.programs[0].invariant is False and result.causes.passing_sets:
        yield paragraph(
            "The top program's inputs fail the test of invariance, so it may not hold at a new "
            "site. Compare them with the verdict below.",
            "bold yellow",
        )
    yield paragraph(
        "◀ the top program. * on the frontier of loss, FID and size, which counts terms and "
        f"weights. The loss is the {data.loss}. Test rows come from the training environments. "
        f"FID is the largest between one environment's residuals and the rest's. {legend}"
        "Then comes the validation likelihood, with a price on weights, length and FID.",
        "dim",
    )


def _learnt(program: RankedProgram) -> str:
    """The program, and what it learnt if its text does not say."""
    text = typeset(program.program)
    if program.formula in (None, program.program):
        return text
    return f"{text} = {shorten(typeset(program.formula or ''), _LONGEST_FORMULA, placeholder=' …')}"


def _figures(scores: Scores, metric: str) -> list[str]:
    figures = scores.loss.validation, scores.loss.test, scores.metrics[metric].test
    return list(map(figure, (*figures, scores.fid.environments)))


def describe_context(result: Result) -> Iterator[RenderableType]:
    """The data, the search, the library and any failed programs of a run."""
    data = result.data
    yield paragraph(_rows_line(data.rows, data.environments))
    if data.readings:
        read = (f"{name} ({r.measure} {figure(r.value)})" for name, r in data.readings.items())
        yield paragraph(f"Read from images, on validation rows: {', '.join(read)}.")
    yield paragraph(_search_line(result.search))
    if result.library:
        yield from describe_library_use(result.library)
    for candidate in result.search.candidates:
        if candidate.failure:
            yield paragraph(f"Failed: {candidate.program}: {candidate.failure}", "red")


def _rows_line(rows: dict[str, int], environments: Sequence[str]) -> str:
    shares = ", ".join(f"{count:,} {name}" for name, count in rows.items())
    return (
        f"{counted(sum(rows.values()), 'row')} ({shares}) in "
        f"{counted(len(environments), 'environment')}: {'; '.join(environments[:6])}"
        f"{'; …' if len(environments) > 6 else '.'}"
    )


def _search_line(search: SearchSummary) -> str:
    untrained = sum(candidate.fate == "untrained" for candidate in search.candidates)
    line = (
        f"The search stopped because {_STOPS[search.stopped]}: {search.enumerated:,} enumerated, "
        f"{search.pruned:,} equivalent programs pruned, {search.trained:,} trained, "
        f"{search.failed:,} failed."
    )
    if untrained and search.stopped != "time_limit":
        line += f" {counted(untrained, 'program')} with a CNN needed no training."
    return line
