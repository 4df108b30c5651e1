"""The commands that write and check a task."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

import houdini
from houdini.cli.options import OverwriteFileOption, SeedOption, TaskArgument
from houdini.cli.table_options import TableOptions


def init(
    tables: Annotated[
        list[Path], typer.Argument(metavar="TABLE...", help="A table, or one for each environment.")
    ],
    outcome: Annotated[str, typer.Option(metavar="COL", help="The column to explain.")],
    table: TableOptions,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="TASK", help="The task file to write.")
    ] = Path("task.toml"),
    overwrite: OverwriteFileOption = False,
) -> None:
    """Write a task file for a table, with inferred types."""
    from houdini.errors import counted
    from houdini.report.progress import showing_progress
    from houdini.report.text import console, paragraph

    with showing_progress() as progress:
        task = houdini.init_task(
            tables, **table.given, out=output, overwrite=overwrite, progress=progress
        )
    inputs = counted(len(task.spec.inputs), "input")
    console().print(
        paragraph(f"Wrote {output}, with {inputs}. Read it, and then: houdini check {output}")
    )


def check(task: TaskArgument, seed: SeedOption = 0) -> None:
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
    task: TaskArgument, limit: Annotated[int, typer.Option(min=0, help="How many to print.")] = 20
) -> None:
    """Print well-typed programs, smallest first. Trains nothing."""
    for program in islice(houdini.enumerate_programs(task), limit):
        print(program)
