"""The commands that write and check a task."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

import houdini
from houdini.cli.options import (
    Competing,
    Decimal,
    Encoding,
    Entry,
    Environment,
    Event,
    Exposure,
    Follow,
    Group,
    Missing,
    OverwriteFile,
    Precede,
    Randomised,
    Seed,
    Sheet,
    TaskFile,
)


def init(
    tables: Annotated[
        list[Path], typer.Argument(metavar="TABLE...", help="A table, or one for each environment.")
    ],
    outcome: Annotated[str, typer.Option(metavar="COL", help="The column to explain.")],
    environment: Environment = None,
    event: Event = None,
    entry: Entry = None,
    competing: Competing = None,
    exposure: Exposure = None,
    group: Group = None,
    randomised: Randomised = None,
    precede: Precede = None,
    follow: Follow = None,
    sheet: Sheet = None,
    missing: Missing = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="TASK", help="The task file to write.")
    ] = Path("task.toml"),
    overwrite: OverwriteFile = False,
) -> None:
    """Write a task file for a table, with inferred types."""
    from houdini.errors import counted
    from houdini.report.progress import showing_progress
    from houdini.report.text import console, paragraph

    with showing_progress() as progress:
        task = houdini.init_task(
            tables,
            outcome,
            environment,
            event=event,
            entry=entry,
            competing=competing,
            exposure=exposure,
            group=group,
            randomised=randomised or (),
            precede=precede or (),
            follow=follow or (),
            sheet=sheet,
            missing=missing or (),
            decimal=decimal,
            encoding=encoding,
            out=output,
            overwrite=overwrite,
            progress=progress,
        )
    inputs = counted(len(task.spec.inputs), "input")
    console().print(
        paragraph(f"Wrote {output}, with {inputs}. Read it, and then: houdini check {output}")
    )


def check(task: TaskFile, seed: Seed = 0) -> None:
    """Validate a task and its data. Trains nothing."""
    from houdini.report.progress import showing_progress
    from houdini.report.terminal import describe_dataset
    from houdini.report.text import console
    from houdini.workflows.running import checked_dataset

    with showing_progress() as progress:
        dataset = checked_dataset(houdini.load_task(task), seed, progress)
        if named := dataset.cohort.task.modules_named:
            progress.note(f"Only a run with --library can check {', '.join(sorted(named))}.")
    console().print(describe_dataset(dataset))


def enumerate_(
    task: TaskFile, limit: Annotated[int, typer.Option(min=0, help="How many to print.")] = 20
) -> None:
    """Print well-typed programs, smallest first. Trains nothing."""
    for program in islice(houdini.enumerate_programs(task), limit):
        print(program)
