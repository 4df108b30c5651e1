"""The options that describe a table in place of a task file, which four commands share."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

import houdini
from houdini.cli.options import AsIsOption, MissingOption, Reading

_TABLE_SUFFIXES = (
    ".csv",
    ".tsv",
    ".xlsx",
    ".xls",
    ".ods",
    ".parquet",
    ".sav",
    ".dta",
    ".xpt",
    ".sas7bdat",
)


def _column(meaning: str) -> Any:
    return typer.Option(metavar="COL", help=meaning)


def _columns(meaning: str) -> Any:
    return _column(f"{meaning} May be given several times.")


@dataclass(frozen=True)
class _Roles:
    outcome: Annotated[str | None, _column("A table's column to explain.")] = None
    environment: Annotated[str | None, _column("A table's column of sites or experiments.")] = None
    event: Annotated[str | None, _column("If the outcome is a time: 0 where it is censored.")] = (
        None
    )
    entry: Annotated[str | None, _column("With --event: when a row comes to be at risk.")] = None
    competing: Annotated[
        list[str] | None,
        typer.Option(metavar="VALUE", help="The event's value for another event. May be repeated."),
    ] = None
    exposure: Annotated[str | None, _column("If the outcome is a count: the time observed.")] = None
    group: Annotated[str | None, _column("A table's column of patients, if they repeat.")] = None
    randomised: Annotated[list[str] | None, _columns("It was assigned at random.")] = None
    precede: Annotated[list[str] | None, _columns("It came before the outcome.")] = None
    follow: Annotated[list[str] | None, _columns("It came after the outcome.")] = None
    adjust: Annotated[list[str] | None, _columns("Effects are adjusted for just these.")] = None
    positive: Annotated[
        str | None,
        typer.Option(metavar="LEVEL", help="The outcome's level that counts as the event."),
    ] = None
    until: Annotated[
        float | None,
        typer.Option(metavar="TIME", help="With a row for each visit: read those up to this time."),
    ] = None
    missing: MissingOption = None
    as_is: AsIsOption = None


@dataclass(frozen=True)
class TableOptions(Reading, _Roles):
    """Each field is an option of the command, and an argument of `houdini.init_task`."""

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


def task_of(sources: list[Path], table: TableOptions) -> "houdini.Task":
    """Load a task file, or draft a task for tables."""
    from houdini.tasks.tables.routes import Route
    from houdini.workflows.drafting import DraftQuery, task_of_draft

    query, suffix = DraftQuery(**table.given), sources[0].suffix.casefold()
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
        return houdini.load_task(sources[0]).with_design(query.design)
    draft = query.answer(sources, Route.FILE)
    text = draft.as_toml(sources, None)
    return replace(task_of_draft(draft, text, sources[0], Route.FILE), draft=text)
