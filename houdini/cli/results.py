"""The commands that use a finished run."""

import json
from pathlib import Path
from typing import Annotated

import typer

import houdini
from houdini.cli.options import (
    Rank,
    RunFolder,
    Sheet,
    Tables,
)


def show(run: RunFolder) -> None:
    """Print the result of a finished run."""
    from houdini.report.progress import showing_progress

    finished = houdini.load_run(run)
    with showing_progress() as progress:
        for note in finished.result.data.notes:
            progress.note(note)
    print_run(finished)


def predict(
    run: RunFolder,
    tables: Tables,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="CSV", help="Standard output by default."),
    ] = None,
    rank: Rank = 1,
    time: Annotated[
        list[float] | None,
        typer.Option(help="Also give survival at this time. May be given several times."),
    ] = None,
    sheet: Sheet = None,
) -> None:
    """Apply a run's top program to a table."""
    from houdini.common.files import write_bytes
    from houdini.report.progress import showing_progress
    from houdini.report.spreadsheet import as_csv

    finished = houdini.load_run(run)
    refuse_to_replace(tables, output, finished.result.data.outcome)
    with showing_progress() as progress:
        text = as_csv(
            finished.predict(tables, rank=rank, times=time or (), sheet=sheet, progress=progress)
        )
    if output:
        write_bytes(output, text.encode())
    else:
        print(text, end="")


def whatif(
    run: RunFolder,
    tables: Tables,
    chosen: Annotated[
        list[str], typer.Option("--set", metavar="NAME=VALUE", help="May be given several times.")
    ],
    versus: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Each row's own by default.")
    ] = None,
    time: Annotated[
        float | None, typer.Option(help="When survival is compared; the median time by default.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="CSV", help="Write each row's figures.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the answer as JSON.")] = False,
    seed: Annotated[int, typer.Option(help="Fixes the resamples.")] = 0,
    sheet: Sheet = None,
) -> None:
    """Estimate the effect of setting a variable, with an interval."""
    from dataclasses import asdict

    from houdini.common.files import write_bytes
    from houdini.report.progress import showing_progress
    from houdini.report.spreadsheet import as_csv
    from houdini.report.text import console
    from houdini.report.whatif import describe_whatif

    finished = houdini.load_run(run)
    refuse_to_replace(tables, output, finished.result.data.outcome)
    with showing_progress() as progress:
        effect = finished.whatif(
            tables,
            _settings(chosen),
            _settings(versus or []),
            time=time,
            sheet=sheet,
            seed=seed,
            progress=progress,
        )
        for note in effect.notes:
            progress.note(note)
    if output:
        write_bytes(output, as_csv(effect.rows).encode())
    if as_json:
        print(
            json.dumps(
                {key: value for key, value in asdict(effect).items() if key != "rows"}, indent=2
            )
        )
    else:
        console().print(*describe_whatif(effect), sep="\n")


def export(
    run: RunFolder,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Such as model.pt2.")
    ],
    rank: Rank = 1,
) -> None:
    """Write a program as a file that torch runs without Houdini."""
    from houdini.report.text import console, paragraph

    houdini.load_run(run).export(output, rank=rank)
    console().print(paragraph(f"Wrote {output}. Open it with torch.export.load."))


def print_run(finished: "houdini.Run") -> None:
    from houdini.report.terminal import describe_result
    from houdini.report.text import console, paragraph

    report = finished.folder / "report.html"
    console().print(
        describe_result(finished.result, console().width),
        paragraph(
            f"The run is in {finished.folder}." + f" Its report is {report}." * report.exists()
        ),
    )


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


def refuse_to_replace(tables: list[Path], output: Path | None, outcome: str | None = None) -> None:
    """Raise an error if `output` is an input table, or another table with the outcome's column.

    An earlier output may be replaced.
    """
    if output and output.resolve() in map(Path.resolve, tables):
        raise houdini.HoudiniError(f"{output} is the table itself. Write to another file.")
    if output and outcome and output.is_file():
        from houdini.tasks.tables.formats import read_table

        try:
            read_table(output, [outcome])
        except houdini.HoudiniError:
            return
        if outcome not in ("line", "prediction", "risk"):
            raise houdini.HoudiniError(
                f"{output} holds data on '{outcome}'. Write to another file."
            )
