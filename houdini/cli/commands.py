"""The commands. Each imports what it needs when it runs, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated

import typer

from houdini.cli import built_in, graphs, preparing, results, running, vision
from houdini.cli import library as library_commands
from houdini.cli.plugins import load_plugin
from houdini.cli.records import with_records_expanded

app = typer.Typer(
    help="Synthesise typed neural programs, and find what causes an outcome.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(library_commands.app, name="library")

for _command in (
    built_in.demo,
    preparing.init,
    preparing.check,
    preparing.enumerate_,
    running.causes,
    running.run,
    running.validate,
    running.sequence,
    results.show,
    results.score,
    results.predict,
    results.whatif,
    results.export,
    library_commands.scrub,
    vision.explain,
    vision.harmonise,
    graphs.graph,
    built_in.reproduce,
):
    app.command(_command.__name__.rstrip("_"))(with_records_expanded(_command))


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
        typer.Option(
            metavar="FILE", help="Run this Python file first, to register your extensions."
        ),
    ] = None,
) -> None:
    for path in plugin or ():
        load_plugin(path)
