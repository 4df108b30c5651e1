"""The commands that use a finished run."""

import json
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

import houdini
from houdini.cli.options import (
    DetailsOption,
    HarmoniseOption,
    HorizonOption,
    OverwriteFileOption,
    RankOption,
    Reading,
    RunArgument,
    TablesArgument,
    ThresholdOption,
    VisitsOption,
)

_EXPORT_USES = {
    ".py": "Import it, and call predict(frame).",
    ".tex": "Compile it with pdflatex, or copy its equations.",
    ".pt2": "Open it with torch.export.load.",
}


def show(run: RunArgument, details: DetailsOption = False) -> None:
    """Print the result of a finished run."""
    from houdini.report.progress import showing_progress

    finished = houdini.load_run(run)
    with showing_progress() as progress:
        for note in finished.result.data.notes:
            progress.note(note)
    print_run(finished, details)


def score(
    run: RunArgument,
    tables: TablesArgument,
    reading: Reading,
    rank: RankOption = 1,
    time: HorizonOption = None,
    threshold: ThresholdOption = None,
    harmonise: HarmoniseOption = None,
    visits: VisitsOption = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="SVG", help="Write the calibration plot here.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print all figures as JSON.")] = False,
    details: DetailsOption = False,
    overwrite: OverwriteFileOption = False,
) -> None:
    """Judge a run on other rows, by environment and beside simple models."""
    from houdini.report.clinical.performance import describe_performance
    from houdini.report.progress import showing_progress
    from houdini.report.text import console

    finished = houdini.load_run(run)
    if plot and plot.suffix != ".svg":
        raise houdini.HoudiniError(f"{plot}: the plot is an SVG file. End its name in .svg.")
    others = _settings(visits or [])
    save = _saver("score", run, [*tables, *map(Path, others.values())], plot, overwrite)
    with showing_progress() as progress:
        performance = finished.score(
            tables,
            rank=rank,
            time=time,
            threshold=threshold,
            harmonise=harmonise,
            **vars(reading),
            visits=others,
            progress=progress,
        )
        for note in performance.notes:
            progress.note(note)
    if plot:
        from houdini.report.figures.clinical import calibration

        if not performance.calibration:
            raise houdini.HoudiniError("This outcome has no calibration plot. Leave out --plot.")
        save(calibration(performance))
    if as_json:
        print(performance.model_dump_json(indent=2))
    else:
        console().print(*describe_performance(performance, details), sep="\n")


def predict(
    run: RunArgument,
    tables: TablesArgument,
    reading: Reading,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="CSV", help="Standard output by default."),
    ] = None,
    rank: RankOption = 1,
    time: Annotated[
        list[float] | None,
        typer.Option(
            help="Also give survival and incidence at this time. May be given several times."
        ),
    ] = None,
    harmonise: HarmoniseOption = None,
    visits: VisitsOption = None,
    overwrite: OverwriteFileOption = False,
) -> None:
    """Apply a run's top program to a table."""
    from houdini.report.progress import showing_progress
    from houdini.report.spreadsheet import as_csv

    finished = houdini.load_run(run)
    others = _settings(visits or [])
    save = _saver("predict", run, [*tables, *map(Path, others.values())], output, overwrite)
    with showing_progress() as progress:
        rows = finished.predict(
            tables,
            rank=rank,
            times=time or (),
            harmonise=harmonise,
            **vars(reading),
            visits=others,
            progress=progress,
        )
    text = as_csv(rows)
    if output:
        save(text)
    else:
        print(text, end="")


def whatif(
    run: RunArgument,
    tables: TablesArgument,
    reading: Reading,
    chosen: Annotated[
        list[str], typer.Option("--set", metavar="NAME=VALUE", help="May be given several times.")
    ],
    versus: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Each row's own by default.")
    ] = None,
    adjust: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Adjust for just these. May be given several times."),
    ] = None,
    time: Annotated[
        float | None, typer.Option(help="When survival is compared; the median time by default.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="CSV", help="Write each row's figures.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")] = False,
    seed: Annotated[int, typer.Option(help="Fixes the resamples.")] = 0,
    visits: VisitsOption = None,
    overwrite: OverwriteFileOption = False,
) -> None:
    """Estimate the effect of setting a variable, with an interval."""
    from dataclasses import asdict

    from houdini.report.progress import showing_progress
    from houdini.report.spreadsheet import as_csv
    from houdini.report.text import console
    from houdini.report.whatif import describe_whatif

    finished = houdini.load_run(run)
    others = _settings(visits or [])
    save = _saver("whatif", run, [*tables, *map(Path, others.values())], output, overwrite)
    with showing_progress() as progress:
        effect = finished.whatif(
            tables,
            _settings(chosen),
            _settings(versus or []),
            adjust=adjust,
            time=time,
            **vars(reading),
            visits=others,
            seed=seed,
            progress=progress,
        )
        for note in effect.notes:
            progress.note(note)
    if output:
        save(as_csv(effect.rows))
    if as_json:
        answer = {key: value for key, value in asdict(effect).items() if key != "rows"}
        print(json.dumps(answer | {"effects": [e.model_dump() for e in effect.effects]}, indent=2))
    else:
        console().print(*describe_whatif(effect), sep="\n")


def export(
    run: RunArgument,
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", help="model.py, formula.tex or model.pt2."),
    ],
    rank: RankOption = 1,
    overwrite: OverwriteFileOption = False,
) -> None:
    """Write a formula as Python or LaTeX, or any program for torch."""
    from houdini.report.text import console, paragraph

    houdini.load_run(run).export(output, rank=rank, overwrite=overwrite)
    console().print(paragraph(f"Wrote {output}. {_EXPORT_USES[output.suffix]}"))


def print_run(finished: "houdini.Run", details: bool = False) -> None:
    from houdini.report.terminal import describe_result, describe_summary
    from houdini.report.text import console, paragraph

    report, result = finished.folder / "report.html", finished.result
    more = f"For the details: houdini show {shlex.quote(str(finished.folder))} --details"
    place = f"The run is in {finished.folder}."
    if report.exists():
        place += f" Its report is {report}."
    if details:
        parts = [describe_result(result, finished.validation, console().width), paragraph(place)]
    else:
        summary = describe_summary(result, finished.validation)
        parts = [summary, paragraph(place), paragraph(more, "dim")]
    console().print(*parts, sep="\n")


def print_sequence(runs: "list[houdini.Run]") -> None:
    from houdini.report.library import describe_sequence
    from houdini.report.text import console, paragraph

    console().print(
        describe_sequence([finished.result for finished in runs]),
        paragraph(f"For more on a task: houdini show {runs[-1].folder}"),
    )


def _settings(pairs: list[str]) -> dict[str, str]:
    settings = {}
    for pair in pairs:
        name, equals, value = map(str.strip, pair.partition("="))
        if not equals or name in settings:
            raise houdini.HoudiniError(f"'{pair}': write NAME=VALUE, once for each variable.")
        settings[name] = value
    return settings


def _saver(
    command: str, run: Path, tables: list[Path], output: Path | None, overwrite: bool
) -> Callable[[str], None]:
    """Check the `output` of a command that applies a run to tables, and return what writes it."""
    from houdini.common.output.writer import Ledger, Writer, is_own
    from houdini.runs.folder import RunFolder

    if output is None:
        return lambda text: None
    folder, ledger = RunFolder(run), Ledger(command)
    # A table of visits may be found beside the rows, by its name in the task.
    named = (input_.table for input_ in folder.read_model().task.visits.values())
    beside = [tables[0].parent / Path(name).name for name in named if name]
    writer = Writer([*tables, *beside, *folder.files()], overwrite)
    writer.check_place(output)
    # The files that the cells name are inputs too, and are not known until they are read.
    if output.is_file() and output.resolve().suffix.casefold() not in (".csv", ".svg"):
        inputs = folder.read_model().task.inputs.values()
        names_files = any(i.item.name == "Image" or i.kind in ("Bag", "Graph") for i in inputs)
        if names_files and not is_own(output, ledger):
            raise houdini.HoudiniError(
                f"{output} may be an image or a graph that the table names, and an input is never "
                "replaced. Write to a .csv file."
            )
    writer.check(output, ledger)
    return lambda text: writer.write({output: text.encode()}, ledger)
