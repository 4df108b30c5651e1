"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

import json
from itertools import count, islice
from pathlib import Path
from typing import Annotated, Literal

import typer

import houdini
from houdini.cli import library as library_commands
from houdini.cli.plugins import load_plugin

app = typer.Typer(
    help="Synthesise typed neural programs, and find what causes an outcome.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(library_commands.app, name="library")

TaskFile = Annotated[Path, typer.Argument(metavar="TASK", help="A task file, in TOML.")]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a finished run.")]
Seed = Annotated[int, typer.Option(help="Fixes the split and all training.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace a run that is in the folder.")
]
LibraryFolder = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Build on this library's modules, and add the pick's."),
]
Hide = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Leave this variable out. May be given several times."),
]
Share = Annotated[
    float | None,
    typer.Option(min=0, max=1, help="Use only this share of the environments; 0 uses none."),
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(version("houdini-icp"))
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
    plugin: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Run this Python file first, to register primitives."),
    ] = None,
) -> None:
    for path in plugin or ():
        load_plugin(path)


@app.command()
def demo(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder; a new one by default.")
    ] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    outcome: Annotated[Literal["y0", "y1", "y2"], typer.Option(help="Of Intervened MNIST.")] = "y0",
    sequence: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Run one of HOUDINI's task sequences instead: counting, counting-backwards, "
            "counting-across, summing, shortest-path, shortest-path-across or long.",
        ),
    ] = None,
    mnist: Annotated[
        Path | None, typer.Option(metavar="DIR", help="All of MNIST, as four IDX files.")
    ] = None,
    fashion: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Fashion-MNIST, as four IDX files.")
    ] = None,
    library: LibraryFolder = None,
) -> None:
    """Run the main job on built-in data, offline."""
    from houdini.report.progress import showing_progress
    from houdini.report.text import console
    from houdini.tasks.intervened_mnist import OUTCOMES

    folders = (Path("houdini-demo" + (f"-{n}" if n > 1 else "")) for n in count(1))
    out = out or next(folder for folder in folders if overwrite or not folder.exists())
    if sequence is not None:
        with showing_progress() as progress:
            runs = houdini.demo_sequence(
                sequence,
                out,
                mnist=mnist,
                fashion=fashion,
                library=library,
                seed=seed,
                overwrite=overwrite,
                progress=progress,
            )
        _print_sequence(runs)
        return
    console().print(f"Intervened MNIST: {outcome} is {OUTCOMES[outcome]}.", end="\n\n")
    with showing_progress() as progress:
        finished = houdini.demo(
            out,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
            outcome=outcome,
            mnist=mnist,
            library=library,
        )
    _print_run(finished)
    console().print(f"To start a task of your own, copy {out / 'task.toml'}.")


@app.command()
def reproduce(
    parts: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[PART...]",
            help="Any of table2, gradients, ablations, stability, curves, runners-up, backbones "
            "and icp; all by default.",
        ),
    ] = None,
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="What is finished there is not run again.")
    ] = Path("houdini-paper"),
    mnist: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="MNIST's IDX files and QMNIST's label tables."),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="5,000 digits, and short runs.")] = False,
    seeds: Annotated[int | None, typer.Option(min=1, help="4, or 1 with --quick.")] = None,
    device: Device = "auto",
) -> None:
    """Run the experiments of the ε-ICP paper on Intervened MNIST."""
    from houdini.paper import reproduction
    from houdini.report.progress import showing_progress
    from houdini.report.text import add_row, console, new_table, paragraph

    with showing_progress() as progress:
        exhibits = reproduction.reproduce(out, parts or (), mnist, quick, seeds, device, progress)
    for exhibit in exhibits:
        table = new_table(*exhibit.headers)
        for row in exhibit.rows:
            add_row(table, *row)
        console().print(paragraph(exhibit.title, "bold"), table, "", sep="\n")
    console().print(paragraph(f"The tables, the figures and every run are in {out}."))


@app.command()
def check(task: TaskFile, seed: Seed = 0) -> None:
    """Validate a task and its data. Trains nothing."""
    from houdini.report.progress import showing_progress
    from houdini.report.terminal import describe_dataset
    from houdini.report.text import console
    from houdini.workflows.runs import checked_dataset

    with showing_progress() as progress:
        dataset = checked_dataset(houdini.load_task(task), seed, progress)
        if named := dataset.cohort.task.modules_named:
            progress.note(f"Only a run with --library can check {', '.join(sorted(named))}.")
    console().print(describe_dataset(dataset))


@app.command("enumerate")
def enumerate_(
    task: TaskFile, limit: Annotated[int, typer.Option(min=0, help="How many to print.")] = 20
) -> None:
    """Print well-typed programs, smallest first. Trains nothing."""
    for program in islice(houdini.enumerate_programs(task), limit):
        print(program)


@app.command()
def run(
    task: TaskFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run folder to write.")],
    seed: Seed = 0,
    overwrite: Overwrite = False,
    library: LibraryFolder = None,
    hide: Hide = None,
    environment_share: Share = None,
    device: Device = "auto",
) -> None:
    """Synthesise, train and rank programs for a task."""
    from houdini.report.progress import showing_progress

    with showing_progress() as progress:
        finished = houdini.run(
            _task(task, hide, environment_share),
            out,
            seed=seed,
            overwrite=overwrite,
            progress=progress,
            library=library,
            device=device,
        )
    _print_run(finished)


@app.command()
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
    _print_sequence(runs)


@app.command()
def causes(
    task: TaskFile,
    method: Annotated[
        Literal["auto", "linear", "nonlinear", "active"] | None,
        typer.Option(help="The task's own by default, or else auto."),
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

    with showing_progress() as progress:
        found = houdini.find_causes(
            _task(task, hide, environment_share),
            method=method,
            alpha=alpha,
            seed=seed,
            progress=progress,
        )
    if as_json:
        print(json.dumps(found.model_dump(mode="json"), indent=2))
        return
    for part in describe_causes(found):
        console().print(part)


@app.command()
def show(run: RunFolder) -> None:
    """Print the result of a finished run."""
    from houdini.report.progress import showing_progress

    finished = houdini.load_run(run)
    with showing_progress() as progress:
        for note in finished.result.data.notes:
            progress.note(note)
    _print_run(finished)


@app.command()
def predict(
    run: RunFolder,
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="The rows to predict for.")],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="CSV", help="Standard output by default."),
    ] = None,
    rank: Annotated[int, typer.Option(help="Which of the ranked programs to apply.")] = 1,
) -> None:
    """Apply a run's top program to a table."""
    from houdini.common.files import write_bytes
    from houdini.report.progress import showing_progress
    from houdini.report.spreadsheet import as_csv

    if output and output.resolve() == table.resolve():
        raise houdini.HoudiniError(f"{output} is the table itself. Write to another file.")
    with showing_progress() as progress:
        text = as_csv(houdini.load_run(run).predict(table, rank=rank, progress=progress))
    if output:
        write_bytes(output, text.encode())
    else:
        print(text, end="")


def _task(path: Path, hide: list[str] | None, environment_share: float | None) -> "houdini.Task":
    task = houdini.load_task(path)
    hidden = [*task.declared.data.hide, *(hide or ())]
    return task.with_settings(data={"hide": hidden, "environment_share": environment_share})


def _print_run(finished: "houdini.Run") -> None:
    from houdini.report.terminal import describe_result
    from houdini.report.text import console, paragraph

    console().print(
        describe_result(finished.result, console().width),
        paragraph(f"The run is in {finished.folder}."),
    )


def _print_sequence(runs: "list[houdini.Run]") -> None:
    from houdini.report.library import describe_sequence
    from houdini.report.text import console, paragraph

    console().print(
        describe_sequence([finished.result for finished in runs]),
        paragraph(f"For more on a task: houdini show {runs[-1].folder}"),
    )
