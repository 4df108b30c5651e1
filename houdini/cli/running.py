"""The commands that analyse a task."""

import json
from pathlib import Path
from typing import Annotated

import typer

import houdini
from houdini.cli.default_folders import default_folder
from houdini.cli.options import (
    DetailsOption,
    Execution,
    HorizonOption,
    LibraryOption,
    Omissions,
    OutOption,
    OverwriteOption,
    RefitOption,
    SeedOption,
    SourcesArgument,
    ThresholdOption,
)
from houdini.cli.results import print_run, print_sequence
from houdini.cli.table_options import TableOptions, task_of
from houdini.common.choices import METHODS


def run(
    sources: SourcesArgument,
    table: TableOptions,
    omissions: Omissions,
    execution: Execution,
    out: OutOption = None,
    library: LibraryOption = None,
    refit: RefitOption = False,
    details: DetailsOption = False,
) -> None:
    """Synthesise, train and rank programs for a task or a table, and write a report."""
    from houdini.report.progress import showing_progress

    with showing_progress() as progress:
        task = task_of(sources, table)
        out = out or default_folder("houdini-run", task, execution.overwrite)
        finished = houdini.run(
            omissions.applied_to(task, refit),
            out,
            progress=progress,
            library=library,
            **vars(execution),
        )
    print_run(finished, details)


def validate(
    sources: SourcesArgument,
    table: TableOptions,
    omissions: Omissions,
    execution: Execution,
    out: OutOption = None,
    refit: RefitOption = False,
    folds: Annotated[
        int, typer.Option(min=2, help="More environments than this are left out in groups.")
    ] = 10,
    time: HorizonOption = None,
    threshold: ThresholdOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print all figures as JSON.")] = False,
    details: DetailsOption = False,
) -> None:
    """Repeat a whole run without each environment in turn, and score it there."""
    from houdini.report.progress import showing_progress

    with showing_progress() as progress:
        task = task_of(sources, table)
        out = out or default_folder("houdini-validation", task, execution.overwrite)
        finished = houdini.validate(
            omissions.applied_to(task, refit),
            out,
            progress=progress,
            folds=folds,
            time=time,
            threshold=threshold,
            **vars(execution),
        )
    if as_json and (validation := finished.validation):
        print(validation.model_dump_json(indent=2))
    else:
        print_run(finished, details)


def sequence(
    tasks: Annotated[list[Path], typer.Argument(metavar="TASK...", help="Task files, in order.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets a run folder for each task.")],
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
    library: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The library; OUT/library by default.")
    ] = None,
) -> None:
    """Run several tasks in turn, each building on the modules of those before it."""
    from houdini.report.progress import showing_progress

    with showing_progress() as progress:
        runs = houdini.run_sequence(
            tasks, out, library=library, seed=seed, overwrite=overwrite, progress=progress
        )
    print_sequence(runs)


def causes(
    sources: SourcesArgument,
    table: TableOptions,
    omissions: Omissions,
    method: Annotated[
        str | None,
        typer.Option(
            metavar=f"<{'|'.join(METHODS)}>", help="The task's own by default, or else auto."
        ),
    ] = None,
    alpha: Annotated[
        float | None, typer.Option(help="The error rate; the task's own by default, or else 0.05.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the verdict as JSON.")] = False,
    seed: SeedOption = 0,
) -> None:
    """Say which inputs cause the outcome, at a known error rate."""
    from houdini.report.causes import describe_causes
    from houdini.report.progress import showing_progress
    from houdini.report.text import console

    with showing_progress() as progress:
        task = omissions.applied_to(task_of(sources, table))
        verdict = houdini.find_causes(
            task, method=method, alpha=alpha, seed=seed, progress=progress
        )
    if as_json:
        print(json.dumps(verdict.model_dump(mode="json"), indent=2))
        return
    for part in describe_causes(verdict):
        console().print(part)
