"""The `houdini library` commands."""

import json
from pathlib import Path
from typing import Annotated

import typer

import houdini

app = typer.Typer(help="Manage a library of trained modules.", no_args_is_help=True)

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The library's folder.")]
Name = Annotated[str, typer.Argument(metavar="NAME", help="A module's name.")]


def _without_at_sign(name: str) -> str:
    return name.removeprefix("@")


@app.command("list")
def list_(folder: Folder) -> None:
    """List the modules, with their types and meanings."""
    from houdini.report.library import describe_library
    from houdini.report.progress import showing_progress
    from houdini.report.text import console

    with showing_progress() as progress:
        entries = houdini.Library(folder).modules(progress)
    console().print(describe_library(entries))


@app.command()
def show(
    folder: Folder,
    name: Name,
    as_json: Annotated[bool, typer.Option("--json", help="Print its whole record.")] = False,
) -> None:
    """Say what a module reads and gives, and where it came from."""
    from houdini.report.library import describe_entry
    from houdini.report.text import console

    entry = houdini.Library(folder).module(_without_at_sign(name))
    if as_json:
        print(json.dumps(entry.model_dump(mode="json"), indent=2))
    else:
        console().print(
            describe_entry(_without_at_sign(name), entry, houdini.Library(folder).modules())
        )


@app.command()
def add(
    folder: Folder,
    source: Annotated[
        Path,
        typer.Argument(metavar="SOURCE", help="A run folder, or your network's safetensors file."),
    ],
    name: Annotated[
        str | None, typer.Option(help="The outcome's or the file's by default.")
    ] = None,
    rank: Annotated[int, typer.Option(help="Which of a run's programs to take.")] = 1,
    primitive: Annotated[
        str | None, typer.Option(help="Under what name your network's constructor is registered.")
    ] = None,
    reads: Annotated[str | None, typer.Option(help="The meaning of your network's input.")] = None,
    gives: Annotated[str | None, typer.Option(help="The meaning of its output.")] = None,
    levels: Annotated[str | None, typer.Option(help="Its classes, separated by commas.")] = None,
) -> None:
    """Add the modules that a run trained, or a network of your own."""
    from houdini.library.store.folder import Store, slugify

    library, name = houdini.Library(folder), name and _without_at_sign(name)
    before = Store(folder).names() if folder.exists() else []
    if primitive is not None:
        added = [name or slugify(source.stem)]
        classes = None if levels is None else [level.strip() for level in levels.split(",")]
        library.add_network(added[0], source, primitive, reads=reads, gives=gives, levels=classes)
    elif source.is_file() or reads or gives or levels:
        raise houdini.HoudiniError(
            f"{source}: a network of your own needs its constructor. Register it in a Python file "
            "with houdini.register_primitive, and run: houdini --plugin FILE library add DIR "
            "WEIGHTS --primitive NAME"
        )
    else:
        added = library.add_run(source, rank=rank, name=name)
    lines = (
        f"{module} is there already." if module in before else f"Added {module}."
        for module in added
    )
    print("\n".join(lines) or "That program trained nothing new.")


@app.command()
def rename(
    folder: Folder, name: Name, new_name: Annotated[str, typer.Argument(metavar="NEW")]
) -> None:
    """Give a module another name."""
    houdini.Library(folder).rename(_without_at_sign(name), _without_at_sign(new_name))


@app.command()
def remove(folder: Folder, name: Name) -> None:
    """Delete a module. Runs that used it have their own copies."""
    houdini.Library(folder).remove(_without_at_sign(name))


def scrub(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Libraries, runs, or folders of them.")
    ],
) -> None:
    """Remove what version 0.1.0 stored of single patients."""
    from houdini.report.text import plain

    changed = [path for folder in folders for path in houdini.scrub(folder)]
    print(plain("\n".join(f"Scrubbed {path}." for path in changed) or "Nothing needed scrubbing."))
