"""Arguments and options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer

import houdini

TaskArgument = Annotated[Path, typer.Argument(metavar="TASK", help="A task file, in TOML.")]
RunArgument = Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a finished run.")]
OutOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="A new one by default. An interrupted run resumes."),
]
SeedOption = Annotated[int, typer.Option(help="Fixes the split and all training.")]
OverwriteOption = Annotated[
    bool,
    typer.Option("--overwrite", help="Replace a finished run, and other files of the same names."),
]
OverwriteFileOption = Annotated[
    bool, typer.Option("--overwrite", help="Replace a file that is not an earlier output.")
]
LibraryOption = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Build on this library's modules, and add the top program's."),
]
DetailsOption = Annotated[
    bool, typer.Option("--details", help="Print everything, and not a summary.")
]
HorizonOption = Annotated[
    float | None,
    typer.Option(help="How long after entry survival is judged; the median follow-up by default."),
]
ThresholdOption = Annotated[
    float | None,
    typer.Option(help="The risk at which to give the net benefit; the mean risk by default."),
]
RefitOption = Annotated[
    bool,
    typer.Option(
        "--refit", help="Fit the top program to all rows, even with a split or a library."
    ),
]
DeviceOption = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
SourcesArgument = Annotated[
    list[Path],
    typer.Argument(
        metavar="TASK | TABLE...",
        help="A task file; or with --outcome a table, or one for each environment.",
    ),
]
MissingOption = Annotated[
    list[str] | None, typer.Option(metavar="VALUE", help="Another code for a missing value.")
]
AsIsOption = Annotated[
    list[str] | None, typer.Option(metavar="COL", help="Its odd-looking numbers are real.")
]
TablesArgument = Annotated[
    list[Path], typer.Argument(metavar="TABLE...", help="One table, or several.")
]
HarmoniseOption = Annotated[
    Path | None,
    typer.Option(metavar="LIBRARY/NAME", help="Put the images through this module first."),
]
VisitsOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME=FILE", help="An input's table of visits. May be repeated."),
]
RankOption = Annotated[int, typer.Option(help="Which of the ranked programs.")]


@dataclass(frozen=True)
class Reading:
    """How to read a table."""

    sheet: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which of a workbook's to read.")
    ] = None
    decimal: Annotated[
        Literal[".", ","] | None,
        typer.Option(help="The decimal mark, if the table leaves it open."),
    ] = None
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="That of a text file which is not Unicode.")
    ] = None


@dataclass(frozen=True)
class Execution:
    """How to carry out a run."""

    seed: SeedOption = 0
    overwrite: OverwriteOption = False
    device: DeviceOption = "auto"
    workers: Annotated[int, typer.Option(min=1, help="How many processes train programs.")] = 1
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Train on this Dask scheduler's workers.")
    ] = None


@dataclass(frozen=True)
class Omissions:
    """What to leave out of a task."""

    hide: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Leave this variable out. May be given several times."),
    ] = None
    environment_share: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="Use only this share of the environments; 0 uses none."),
    ] = None

    def applied_to(self, task: "houdini.Task", refit: bool = False) -> "houdini.Task":
        if refit:
            task = task.with_settings(training={"refit": True})
        hidden = [*task.declared.data.hide, *(self.hide or ())]
        return task.with_settings(
            data={"hide": hidden, "environment_share": self.environment_share}
        )
