"""The commands that bring their own data."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import houdini
from houdini.cli.default_folders import demo_folder
from houdini.cli.options import (
    DeviceOption,
    LibraryOption,
    OverwriteFileOption,
    OverwriteOption,
    SeedOption,
)
from houdini.cli.results import print_run, print_sequence


def demo(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The run folder; a new one by default.")
    ] = None,
    seed: SeedOption = 0,
    overwrite: OverwriteOption = False,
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
    library: LibraryOption = None,
) -> None:
    """Run the main job on built-in data, offline."""
    from houdini.report.progress import showing_progress
    from houdini.report.text import console
    from houdini.tasks.builtin.intervened_mnist import OUTCOMES

    out = out or demo_folder(None if sequence else outcome, overwrite)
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
        print_sequence(runs)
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
    print_run(finished)
    console().print(f"To start a task of your own, copy {out / 'task.toml'}.")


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
    device: DeviceOption = "auto",
    overwrite: OverwriteFileOption = False,
) -> None:
    """Run the experiments of the ε-ICP paper on Intervened MNIST."""
    from houdini.paper import reproduction
    from houdini.report.progress import showing_progress
    from houdini.report.text import add_row, console, new_table, paragraph

    with showing_progress() as progress:
        result_tables = reproduction.reproduce(
            out, parts or (), mnist, quick, seeds, device, progress, overwrite
        )
    for result_table in result_tables:
        table = new_table(*result_table.headers)
        for row in result_table.rows:
            add_row(table, *row)
        console().print(paragraph(result_table.title, "bold"), table, "", sep="\n")
    console().print(paragraph(f"The tables, the figures and every run are in {out}."))
