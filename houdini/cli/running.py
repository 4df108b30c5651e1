"""The commands that analyse a task."""

import json
from pathlib import Path
from typing import Annotated

import typer

import houdini
from houdini.cli.options import (
    Cluster,
    Competing,
    Decimal,
    Details,
    Device,
    Encoding,
    Entry,
    Environment,
    Event,
    Exposure,
    Follow,
    Group,
    Hide,
    Horizon,
    LibraryFolder,
    Missing,
    Outcome,
    Overwrite,
    Precede,
    Randomised,
    Refit,
    Seed,
    Share,
    Sheet,
    Sources,
    Threshold,
    Workers,
    free_folder,
    task_of,
    with_options,
)
from houdini.cli.results import print_run, print_sequence
from houdini.common.choices import METHODS


def run(
    sources: Sources,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A new one by default. An interrupted run resumes."),
    ] = None,
    outcome: Outcome = None,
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
    seed: Seed = 0,
    overwrite: Overwrite = False,
    library: LibraryFolder = None,
    hide: Hide = None,
    environment_share: Share = None,
    device: Device = "auto",
    workers: Workers = 1,
    cluster: Cluster = None,
    refit: Refit = False,
    details: Details = False,
) -> None:
    """Synthesise, train and rank programs for a task or a table, and write a report."""
    from houdini.report.progress import showing_progress
    from houdini.tasks.data.events import OutcomeColumns
    from houdini.tasks.spec.settings import design_of
    from houdini.workflows.drafting import DraftQuery

    out = out or free_folder("houdini-run", overwrite)
    columns = OutcomeColumns.of(event, entry, competing, exposure)
    design = design_of(randomised, precede, follow)
    query = DraftQuery(
        outcome, environment, columns, group, sheet, missing, decimal, encoding, design
    )
    with (
        showing_progress() as progress,
        task_of(sources, query, out / "task.toml", overwrite) as task,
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


def validate(
    sources: Sources,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A new one by default. An interrupted run resumes."),
    ] = None,
    outcome: Outcome = None,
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
    seed: Seed = 0,
    overwrite: Overwrite = False,
    hide: Hide = None,
    environment_share: Share = None,
    device: Device = "auto",
    workers: Workers = 1,
    cluster: Cluster = None,
    refit: Refit = False,
    folds: Annotated[
        int, typer.Option(min=2, help="More environments than this are left out in groups.")
    ] = 10,
    time: Horizon = None,
    threshold: Threshold = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print all figures as JSON.")] = False,
    details: Details = False,
) -> None:
    """Repeat a whole run without each environment in turn, and score it there."""
    from houdini.report.progress import showing_progress
    from houdini.tasks.data.events import OutcomeColumns
    from houdini.tasks.spec.settings import design_of
    from houdini.workflows.drafting import DraftQuery

    out = out or free_folder("houdini-validation", overwrite)
    columns = OutcomeColumns.of(event, entry, competing, exposure)
    design = design_of(randomised, precede, follow)
    query = DraftQuery(
        outcome, environment, columns, group, sheet, missing, decimal, encoding, design
    )
    with (
        showing_progress() as progress,
        task_of(sources, query, out / "task.toml", overwrite) as task,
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
    seed: Seed = 0,
    overwrite: Overwrite = False,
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
    sources: Sources,
    outcome: Outcome = None,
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
    seed: Seed = 0,
    hide: Hide = None,
    environment_share: Share = None,
) -> None:
    """Say which inputs cause the outcome, at a known error rate."""
    from houdini.report.causes import describe_causes
    from houdini.report.progress import showing_progress
    from houdini.report.text import console
    from houdini.tasks.data.events import OutcomeColumns
    from houdini.tasks.spec.settings import design_of
    from houdini.workflows.drafting import DraftQuery

    columns = OutcomeColumns.of(event, entry, competing, exposure)
    design = design_of(randomised, precede, follow)
    query = DraftQuery(
        outcome, environment, columns, group, sheet, missing, decimal, encoding, design
    )
    with showing_progress() as progress, task_of(sources, query) as full_task:
        task = with_options(full_task, hide, environment_share)
        verdict = houdini.find_causes(
            task, method=method, alpha=alpha, seed=seed, progress=progress
        )
    if as_json:
        print(json.dumps(verdict.model_dump(mode="json"), indent=2))
        return
    for part in describe_causes(verdict):
        console().print(part)
