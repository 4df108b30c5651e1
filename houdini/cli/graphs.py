"""The `houdini graph` command."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import houdini
from houdini.cli.options import AsIsOption, MissingOption, OverwriteFileOption, Reading

_PICTURES = (".svg", ".png", ".pdf")
_SUFFIXES = (".json", ".dot", ".graphml", *_PICTURES)
_MOST_EDGES_PLOTTED = 12


def graph(
    table: Annotated[Path, typer.Argument(metavar="TABLE", help="Observational rows.")],
    reading: Reading,
    test: Annotated[
        Literal["fisher-z", "g2", "exact", "mixed", "i2"] | None,
        typer.Option(help="By default it follows from the columns' types."),
    ] = None,
    alpha: Annotated[float, typer.Option(help="The level of each test.")] = 0.05,
    column: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Use only these columns.")
    ] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Leave these columns out.")
    ] = None,
    tier: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="Give one for each stage of time, the earliest first."),
    ] = None,
    require: Annotated[
        list[str] | None, typer.Option(metavar="'A->B'", help="An edge that is there.")
    ] = None,
    forbid: Annotated[
        list[str] | None, typer.Option(metavar="'A->B'", help="An edge that is not.")
    ] = None,
    lags: Annotated[int, typer.Option(help="Unroll a time series over this many steps.")] = 0,
    time: Annotated[
        str | None, typer.Option(metavar="COL", help="What orders its rows; the file by default.")
    ] = None,
    group: Annotated[
        str | None, typer.Option(metavar="COL", help="Patients or series. No lag crosses one.")
    ] = None,
    max_depth: Annotated[
        int | None, typer.Option(help="The most variables to condition on; any by default.")
    ] = None,
    order: Annotated[int, typer.Option(help="The most variables in an interaction.")] = 3,
    missing: MissingOption = None,
    as_is: AsIsOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the graph as JSON.")] = False,
    output: Annotated[
        list[Path] | None,
        typer.Option("--output", "-o", metavar="FILE", help=f"Also write {', '.join(_SUFFIXES)}."),
    ] = None,
    growth: Annotated[
        Path | None,
        typer.Option(metavar="PICTURE", help="Plot how the edges' intervals narrow with the rows."),
    ] = None,
    overwrite: OverwriteFileOption = False,
) -> None:
    """Learn a causal graph from an observational table, by PC."""
    from houdini.causal.structure import discovery
    from houdini.common.output.writer import Ledger, Writer
    from houdini.report.progress import showing_progress
    from houdini.report.structure import files as graph_files
    from houdini.report.structure.description import describe_graph
    from houdini.report.text import console
    from houdini.tasks.tables.formats import ReadOptions
    from houdini.tasks.tables.routes import Route
    from houdini.workflows.graphs import GraphQuery

    writer = Writer([table], overwrite)
    for path, suffixes in (*((path, _SUFFIXES) for path in output or ()), (growth, _PICTURES)):
        if path:
            writer.check_place(path)
        if path and path.suffix.casefold() not in suffixes:
            raise houdini.HoudiniError(f"{path}: end its name in one of {', '.join(suffixes)}.")
    query = GraphQuery(
        discovery.GraphOptions(test, alpha, max_depth, order),
        [name for names in column or () for name in _names(names)],
        [name for names in exclude or () for name in _names(names)],
        list(map(_names, tier or ())),
        require or (),
        forbid or (),
        lags,
        time,
        group,
        missing or (),
        ReadOptions(**vars(reading), route=Route.GRAPH),
        as_is or (),
    )
    with showing_progress() as progress:
        learnt, observed = query.answer(table, progress)
        files = {path: graph_files.as_file(learnt, path.suffix.casefold()) for path in output or ()}
        drawn = {path: [v.name for v in observed.variables] for path in output or ()}
        paired = [edge for edge in learnt.edges if edge.basis != "interaction"]
        if growth and paired:
            from houdini.report.figures.graph_plots import interval_growth

            edges = sorted(paired, key=lambda edge: -abs(edge.strength))[:_MOST_EDGES_PLOTTED]
            sizes_and_strengths = discovery.growth(observed.variables, learnt, edges)
            files[growth] = interval_growth(edges, *sizes_and_strengths, growth.suffix.casefold())
            drawn[growth] = [name for edge in edges for name in (edge.source, edge.target)]
        elif growth:
            progress.note(f"No pair has an edge, so {growth} was not written.")
        _note_undrawn(drawn, progress)
    writer.write(files, Ledger("graph"))
    if as_json:
        print(graph_files.as_json(learnt), end="")
    else:
        console().print(*describe_graph(learnt), sep="\n")


def _note_undrawn(names: dict[Path, list[str]], progress: "houdini.Progress") -> None:
    """Say which of each picture's names no installed font can draw."""
    for path in (path for path in names if path.suffix.casefold() in _PICTURES):
        from houdini.report.figures.fonts import font_note

        if note := font_note(path, names[path]):
            progress.note(note)


def _names(text: str) -> list[str]:
    """Split at commas. A name that contains one is quoted, as in CSV."""
    import csv

    return [name.strip() for row in csv.reader([text], skipinitialspace=True) for name in row]
