"""The commands on images."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import houdini
from houdini.cli.options import DeviceOption, OverwriteFileOption, RankOption, RunArgument

_Seed = Annotated[int, typer.Option(help="Fixes all training.")]


def harmonise(
    reference: Annotated[
        Path,
        typer.Argument(help="Images like those that trained your model: a folder or a .npy file."),
    ],
    new: Annotated[Path, typer.Argument(help="Images from elsewhere, without labels.")],
    library: Annotated[Path, typer.Option(metavar="DIR", help="Where the module goes.")],
    name: Annotated[str | None, typer.Option(help="The module's; harmoniser by default.")] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the page goes.")] = Path(
        "houdini-harmonise"
    ),
    shape: Annotated[
        str | None, typer.Option(metavar="C,H,W", help="Bring all images to this shape.")
    ] = None,
    experts: Annotated[int, typer.Option(help="The most experts to keep.")] = 8,
    seed: _Seed = 0,
    device: DeviceOption = "auto",
    overwrite: OverwriteFileOption = False,
) -> None:
    """Learn to undo a new site's changes to images."""
    from houdini.report.progress import showing_progress
    from houdini.report.text import console, paragraph
    from houdini.vision.harmonising.page import describe_harmonisation

    with showing_progress() as progress:
        record = houdini.harmonise(
            reference,
            new,
            library,
            out,
            name=name,
            shape=None if shape is None else _shape(shape),
            experts=experts,
            seed=seed,
            device=device,
            overwrite=overwrite,
            progress=progress,
        )
    pictures = paragraph(f"The pictures are in {out / 'harmonisation.html'}.")
    console().print(*describe_harmonisation(record), pictures, sep="\n")


def explain(
    run: RunArgument,
    tables: Annotated[
        list[Path] | None, typer.Argument(metavar="[TABLE]...", help="The task's own by default.")
    ] = None,
    method: Annotated[
        Literal["concepts", "hybrids"] | None, typer.Option(help="Both by default.")
    ] = None,
    row: Annotated[
        list[int] | None, typer.Option(metavar="LINE", help="Explain this line. May be repeated.")
    ] = None,
    image: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which input, if there are several.")
    ] = None,
    rank: RankOption = 1,
    concepts: Annotated[int, typer.Option(help="How many concepts to look for.")] = 12,
    modules: Annotated[int, typer.Option(help="How many parts to divide the images into.")] = 3,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="RUN/explanation by default.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print everything as JSON.")] = False,
    seed: _Seed = 0,
    device: DeviceOption = "auto",
    overwrite: OverwriteFileOption = False,
) -> None:
    """Show what in an image causes a run's prediction."""
    from houdini.report.progress import showing_progress
    from houdini.report.text import console, paragraph
    from houdini.vision.explaining.page import describe_explanation

    finished, out = houdini.load_run(run), out or run / "explanation"
    with showing_progress() as progress:
        record = finished.explain(
            tables or None,
            rank=rank,
            image=image,
            method=method,
            rows=row or (),
            concepts=concepts,
            modules=modules,
            out=out,
            seed=seed,
            device=device,
            overwrite=overwrite,
            progress=progress,
        )
        for note in record.notes:
            progress.note(note)
    if as_json:
        print(record.model_dump_json(indent=2))
    else:
        pictures = paragraph(f"The pictures are in {out / 'explanation.html'}.")
        console().print(*describe_explanation(record), pictures, sep="\n")


def _shape(text: str) -> tuple[int, int, int]:
    try:
        channels, height, width = map(int, text.split(","))
    except ValueError:
        raise houdini.HoudiniError(
            f"--shape {text}: expected channels, height and width. Write them as in 3,128,128."
        ) from None
    return channels, height, width
