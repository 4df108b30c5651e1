"""Arguments and options that several commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import houdini

if TYPE_CHECKING:
    from houdini.workflows.drafting import DraftQuery

TaskFile = Annotated[Path, typer.Argument(metavar="TASK", help="A task file, in TOML.")]
RunFolder = Annotated[Path, typer.Argument(metavar="RUN", help="The folder of a finished run.")]
Seed = Annotated[int, typer.Option(help="Fixes the split and all training.")]
Overwrite = Annotated[
    bool,
    typer.Option("--overwrite", help="Replace a finished run, and other files of the same names."),
]
OverwriteFile = Annotated[
    bool, typer.Option("--overwrite", help="Replace a file that is not an earlier output.")
]
LibraryFolder = Annotated[
    Path | None,
    typer.Option(metavar="DIR", help="Build on this library's modules, and add the top program's."),
]
Hide = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="Leave this variable out. May be given several times."),
]
Randomised = Annotated[
    list[str] | None,
    typer.Option(metavar="COL", help="It was assigned at random. May be given several times."),
]
Precede = Annotated[
    list[str] | None,
    typer.Option(metavar="COL", help="It came before the outcome. May be given several times."),
]
Follow = Annotated[
    list[str] | None,
    typer.Option(metavar="COL", help="It came after the outcome. May be given several times."),
]
Share = Annotated[
    float | None,
    typer.Option(min=0, max=1, help="Use only this share of the environments; 0 uses none."),
]
Details = Annotated[bool, typer.Option("--details", help="Print everything, and not a summary.")]
Horizon = Annotated[
    float | None,
    typer.Option(help="How long after entry survival is judged; the median follow-up by default."),
]
Threshold = Annotated[
    float | None,
    typer.Option(help="The risk at which to give the net benefit; the mean risk by default."),
]
Workers = Annotated[int, typer.Option(min=1, help="How many processes train programs.")]
Cluster = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Train on this Dask scheduler's workers.")
]
Refit = Annotated[
    bool, typer.Option("--refit", help="Once it is scored, fit the top program to all rows.")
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
Entry = Annotated[
    str | None, typer.Option(metavar="COL", help="With --event: when a row comes to be at risk.")
]
Competing = Annotated[
    list[str] | None,
    typer.Option(metavar="VALUE", help="The event's value for another event. May be repeated."),
]
Exposure = Annotated[
    str | None, typer.Option(metavar="COL", help="If the outcome is a count: the time observed.")
]
Group = Annotated[
    str | None, typer.Option(metavar="COL", help="A table's column of patients, if they repeat.")
]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="Which of a workbook's to read.")]
Missing = Annotated[
    list[str] | None, typer.Option(metavar="VALUE", help="Another code for a missing value.")
]
Decimal = Annotated[
    Literal[".", ","] | None, typer.Option(help="The decimal mark, if the table leaves it open.")
]
Encoding = Annotated[
    str | None, typer.Option(metavar="NAME", help="That of a text file which is not Unicode.")
]
Tables = Annotated[list[Path], typer.Argument(metavar="TABLE...", help="One table, or several.")]
Harmonise = Annotated[
    Path | None,
    typer.Option(metavar="LIBRARY/NAME", help="Put the images through this module first."),
]
Rank = Annotated[int, typer.Option(help="Which of the ranked programs.")]

_TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet", ".sav", ".dta")


def free_folder(name: str, overwrite: bool) -> Path:
    """The first of `name`, `name-2`, … that does not exist, or with `overwrite`, `name` itself."""
    folders = (Path(name + (f"-{n}" if n > 1 else "")) for n in count(1))
    return next(folder for folder in folders if overwrite or not folder.exists())


@contextmanager
def task_of(
    sources: list[Path], query: "DraftQuery", out: Path | None = None, overwrite: bool = False
) -> Iterator["houdini.Task"]:
    """Load a task file, or draft a task for tables and write it to `out` if the block succeeds."""
    suffix = sources[0].suffix.casefold()
    if suffix == ".toml" and query.is_for_a_table:
        raise houdini.HoudiniError(
            f"{sources[0]} names its own columns, and says how its table is read. Leave out the "
            "options for a table, such as --outcome."
        )
    if query.outcome is None:
        if len(sources) > 1 or suffix in _TABLE_SUFFIXES or query.is_for_a_table:
            raise houdini.HoudiniError(
                "A table needs --outcome COL. Add it, or give one task file and no columns."
            )
        yield houdini.load_task(sources[0]).with_design(query.design)
        return
    from houdini.common.output.writer import Writer, copy_of
    from houdini.tasks.tables.routes import Route
    from houdini.workflows.drafting import task_of_draft

    draft = query.answer(sources, Route.FILE)
    text, writer = draft.as_toml(sources, None), Writer(sources, overwrite)
    if out:
        writer.check(out, copy_of(text.encode()))
    yield task_of_draft(draft, text, out or sources[0], Route.FILE)
    if out:
        writer.write_generated({out: text.encode()})


def with_options(
    task: "houdini.Task", hide: list[str] | None, share: float | None, refit: bool = False
) -> "houdini.Task":
    """The task with `--hide`, `--environment-share` and `--refit` applied."""
    hidden = [*task.declared.data.hide, *(hide or ())]
    task = task.with_settings(training={"refit": True}) if refit else task
    return task.with_settings(data={"hide": hidden, "environment_share": share})
