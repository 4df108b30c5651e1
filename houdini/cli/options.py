"""Arguments and options that several commands share."""

from itertools import count
from pathlib import Path
from typing import Annotated

import typer

import houdini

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
Sources = Annotated[
    list[Path],
    typer.Argument(
        metavar="TASK | TABLE...",
        help="A task file; or with --outcome a table, or one for each environment.",
    ),
]
Outcome = Annotated[str | None, typer.Option(metavar="COL", help="A table's column to explain.")]
Environment = Annotated[
    str | None, typer.Option(metavar="COL", help="A table's column of sites or experiments.")
]
Event = Annotated[
    str | None,
    typer.Option(metavar="COL", help="If the outcome is a time: 0 where it is censored."),
]
Group = Annotated[
    str | None, typer.Option(metavar="COL", help="A table's column of patients, if they repeat.")
]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="Which of a workbook's to read.")]
Rank = Annotated[int, typer.Option(help="Which of the ranked programs.")]

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".sav", ".dta")


def free_folder(name: str, overwrite: bool) -> Path:
    folders = (Path(name + (f"-{n}" if n > 1 else "")) for n in count(1))
    return next(folder for folder in folders if overwrite or not folder.exists())


def task_of(
    sources: list[Path],
    outcome: str | None,
    columns: tuple[str | None, str | None, str | None],
    sheet: str | None,
    progress: "houdini.Progress",
    out: Path | None = None,
    overwrite: bool = False,
) -> "houdini.Task":
    """`columns` are the environment, event and group. A task for tables is kept in `out`."""
    if outcome is not None:
        if sources[0].suffix.casefold() == ".toml":
            raise houdini.HoudiniError(f"{sources[0]} names its own outcome. Leave out --outcome.")
        environment, event, group = columns
        return houdini.init_task(
            sources,
            outcome,
            environment,
            event=event,
            group=group,
            sheet=sheet,
            out=out,
            overwrite=overwrite,
            progress=progress,
        )
    if (
        len(sources) > 1
        or sources[0].suffix.casefold() in _TABLE_SUFFIXES
        or any((*columns, sheet))
    ):
        raise houdini.HoudiniError(
            "A table needs --outcome COL. Add it, or give one task file and no columns."
        )
    return houdini.load_task(sources[0])


def narrowed(task: "houdini.Task", hide: list[str] | None, share: float | None) -> "houdini.Task":
    hidden = [*task.declared.data.hide, *(hide or ())]
    return task.with_settings(data={"hide": hidden, "environment_share": share})
