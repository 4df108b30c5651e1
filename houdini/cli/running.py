"""The commands that analyse a task."""

import json
from pathlib import Path
from typing import Annotated

import typer

import houdini
from houdini.cli.options import (
    ClusterOption,
    DetailsOption,
    DeviceOption,
    HideOption,
    HorizonOption,
    LibraryOption,
    OutOption,
    OverwriteOption,
    RefitOption,
    SeedOption,
    ShareOption,
    SourcesArgument,
    ThresholdOption,
    WorkersOption,
    free_folder,
    with_options,
)
from houdini.cli.results import print_run, print_sequence
from houdini.cli.table_options import TableOptions, task_of, with_table_options
from houdini.common.choices import METHODS


@with_table_options
def run(
    sources: SourcesArgument,
    table: TableOptions,
    out: OutOption = None,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
    library: LibraryOption = None,
    hide: HideOption = None,
    environment_share: ShareOption = None,
    device: DeviceOption = "auto",
    workers: WorkersOption = 1,
    cluster: ClusterOption = None,
    refit: RefitOption = False,
    details: DetailsOption = False,
) -> None:
    """Synthesise, train and rank programs for a task or a table, and write a report."""
    from houdini.report.progress import showing_progress

    out = out or free_folder("houdini-run", overwrite)
    with (
        showing_progress() as progress,
        task_of(sources, table, out / "task.toml", overwrite) as task,
    ):
        finished = houdini.run(
            with_options(task, hide, environment_share, refit),
            out,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
            library=library,
            device=device,
            workers=workers,
            cluster=cluster,
        )
    print_run(finished, details)


@with_table_options
def validate(
    sources: SourcesArgument,
    table: TableOptions,
    out: OutOption = None,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
    hide: HideOption = None,
    environment_share: ShareOption = None,
    device: DeviceOption = "auto",
    workers: WorkersOption = 1,
    cluster: ClusterOption = None,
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

    out = out or free_folder("houdini-validation", overwrite)
    with (
        showing_progress() as progress,
        task_of(sources, table, out / "task.toml", overwrite) as task,
    ):
        finished = houdini.validate(
            with_options(task, hide, environment_share, refit),
            out,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
            folds=folds,
            time=time,
            threshold=threshold,
            device=device,
            workers=workers,
            cluster=cluster,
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


@with_table_options
def causes(
    sources: SourcesArgument,
    table: TableOptions,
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
    hide: HideOption = None,
    environment_share: ShareOption = None,
) -> None:
    """Say which inputs cause the outcome, at a known error rate."""
    from houdini.report.causes import describe_causes
    from houdini.report.progress import showing_progress
    from houdini.report.text import console

    with showing_progress() as progress, task_of(sources, table) as full_task:
        task = with_options(full_task, hide, environment_share)
        verdict = houdini.find_causes(
            task, method=method, alpha=alpha, seed=seed, progress=progress
        )
    if as_json:
        print(json.dumps(verdict.model_dump(mode="json"), indent=2))
        return
    for part in describe_causes(verdict):
        console().print(part)
