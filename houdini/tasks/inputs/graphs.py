"""From a column's cells to networkx graphs, and from those to plain arrays."""

from __future__ import annotations

import json
from collections.abc import Container, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias
from xml.etree.ElementTree import ParseError, parse

from houdini.errors import HoudiniError, listing, suggestion
from houdini.tasks.tables.numbers import MISSING
from houdini.tasks.tables.table import Table, normalise_name
from houdini.tasks.tables.text import read_text

if TYPE_CHECKING:
    import networkx as nx

InputGraph: TypeAlias = "nx.Graph[Any]"


class _NodeError(ValueError):
    """A well-formed file whose nodes are inconsistent. The message includes the remedy."""


def read_graphs(table: Table, name: str) -> list[tuple[InputGraph, Path | None] | None]:
    """Each row's graph with the folder of its file, or None for an empty cell."""
    import networkx as nx

    graphs: list[tuple[InputGraph, Path | None] | None] = []
    for row, cell in enumerate(table.cells[name]):
        given = table.value(name, row)
        if isinstance(given, nx.Graph):
            graphs.append((given, None))
        elif not isinstance(given, str):
            problem = f"expected a networkx graph or a path, found a {type(given).__name__}."
            raise table.error(name, row, f"{problem} Correct the cell.")
        elif cell.casefold() in MISSING:
            graphs.append(None)
        else:
            path = None if cell.startswith("{") else table.find_file(name, row, cell)
            try:
                graphs.append((_load(path), path.parent) if path else (_of_json(cell), None))
            except _NodeError as error:
                raise table.error(name, row, f"in {path or 'the cell'}, {error}") from None
            except (
                *(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError),
                *(ParseError, HoudiniError, nx.NetworkXError),
            ) as error:
                raise table.error(
                    name,
                    row,
                    f"{path or 'the cell'} is not a readable graph ({error}). Save it from "
                    "networkx as GraphML, GML or node-link JSON.",
                ) from None
    return graphs


def node_values(
    graphs: Sequence[InputGraph | None], attribute: str, table: Table, name: str
) -> list[list[object] | None]:
    """For each graph, the attribute of each node, or None for a node that lacks it."""
    keys = {key for graph in graphs for _, attributes in _nodes(graph) for key in attributes}
    matches = [key for key in keys if key == attribute] or [
        key for key in keys if normalise_name(str(key)) == normalise_name(attribute)
    ]
    if keys and not matches:
        hint = suggestion(attribute, sorted(map(str, keys)))
        problem = f"no node has the attribute '{attribute}'. {hint} Name it with attribute = \"…\"."
        raise table.error(name, None, problem)
    if not keys and any(map(_nodes, graphs)):
        problem = f"no node has any attribute. Give each node a value under '{attribute}'."
        raise table.error(name, None, problem)
    return [
        None if graph is None else [attributes.get(matches[0]) for _, attributes in _nodes(graph)]
        for graph in graphs
    ]


def adjacency(graph: InputGraph) -> list[list[int]]:
    """For each node, the indices of its neighbours, or in a directed graph its predecessors."""
    indices = {node: index for index, node in enumerate(graph)}
    neighbours = graph.pred if graph.is_directed() else graph.adj  # type: ignore[attr-defined]
    return [sorted(indices[other] for other in neighbours[node]) for node in graph]


def approximate_diameter(graph: InputGraph) -> int:
    """Estimate the diameter as the eccentricity of the node farthest from the first node."""
    import networkx as nx

    undirected, start = graph.to_undirected(as_view=True), next(iter(graph))
    for _ in range(2):
        *_, (start, steps) = nx.single_source_shortest_path_length(undirected, start).items()
    return int(steps)


def _nodes(graph: InputGraph | None) -> list[tuple[Any, dict[Any, Any]]]:
    return [] if graph is None else list(graph.nodes(data=True))


def _load(path: Path) -> InputGraph:
    import networkx as nx

    match path.suffix.casefold():
        case ".graphml" | ".xml":
            graph: InputGraph = nx.read_graphml(path)
            if not all(attributes for _, attributes in _nodes(graph)):  # else none can be unlisted
                _refuse_unlisted(
                    graph, {node.get("id") for node in parse(path).iterfind(".//{*}node")}
                )
            defaults = graph.graph.get("node_default", {})  # which networkx leaves to its caller
            for _, attributes in _nodes(graph):
                attributes.update(defaults | attributes)
            return graph
        case ".gml":
            return _of_gml(read_text(path).text)
        case ".json":
            return _of_json(read_text(path).text)
    raise ValueError("its name does not end in .graphml, .gml or .json")


def _of_gml(text: str) -> InputGraph:
    """Nodes are named by their labels if those tell them apart, and otherwise by their ids."""
    import networkx as nx

    graph: InputGraph = nx.parse_gml(text, label="id")
    labels = {attributes.get("label") for _, attributes in _nodes(graph)} - {None}
    if len(labels) < len(graph):
        return graph
    return nx.relabel_nodes(graph, {node: data.pop("label") for node, data in _nodes(graph)})


def _of_json(text: str) -> InputGraph:
    import networkx as nx

    document = json.loads(text)
    edges = "links" if "links" in document else "edges"  # networkx has written both
    if edges not in document:
        raise ValueError("it has no list of edges or links")
    listed = nx.node_link_graph(document | {edges: []}, edges=edges)
    if len(listed) < len(document["nodes"]):
        raise _NodeError("several nodes have the same id. Give each node its own.")
    graph: InputGraph = nx.node_link_graph(document, edges=edges)
    _refuse_unlisted(graph, listed)
    return graph


def _refuse_unlisted(graph: InputGraph, listed: Container[object]) -> None:
    """networkx adds an empty node for each end of an edge that the file does not list."""
    if unlisted := [repr(node) for node in graph if node not in listed]:
        raise _NodeError(
            f"edges name nodes that do not exist: {listing(unlisted, 5)}. Make each source and "
            "target the id of a node, or add those nodes."
        )
