"""A learnt graph for other programs: networkx, JSON, DOT and GraphML."""

from __future__ import annotations

import json

import networkx as nx

from houdini.causal.structure.records import Graph
from houdini.report.text import plain


def as_networkx(graph: Graph) -> nx.DiGraph[str]:
    """The graph as a DiGraph, in which an undirected edge runs both ways."""
    digraph: nx.DiGraph[str] = nx.DiGraph()
    digraph.graph.update(graph.model_dump(exclude={"format", "nodes", "edges"}))
    digraph.add_nodes_from(graph.nodes)
    for edge in graph.edges:
        attributes = edge.model_dump(exclude={"source", "target"})
        digraph.add_edge(edge.source, edge.target, **attributes)
        if not edge.directed:
            digraph.add_edge(edge.target, edge.source, **attributes)
    return digraph


def as_json(graph: Graph) -> str:
    return json.dumps(graph.model_dump(mode="json"), indent=2) + "\n"


def as_graphml(graph: Graph) -> str:
    digraph = nx.relabel_nodes(as_networkx(graph), plain)
    for attributes in (digraph.graph, *(data for _, _, data in digraph.edges(data=True))):
        for key, value in attributes.items():  # GraphML has no lists, and no null
            attributes[key] = json.dumps(value) if isinstance(value, list | dict) else value
        if attributes.get("p_value", 0) is None:
            del attributes["p_value"]
    return "\n".join(nx.generate_graphml(digraph, named_key_ids=True)) + "\n"


def as_dot(graph: Graph) -> str:
    def quoted(name: str) -> str:
        return '"' + plain(name).replace("\\", "\\\\").replace('"', '\\"') + '"'

    lines = [f"  {quoted(name)};" for name in graph.nodes]
    for edge in graph.edges:
        label = f"{edge.strength:+.2f} ({edge.low:+.2f} to {edge.high:+.2f})"
        style = f'label="{label}", dir={"forward" if edge.directed else "none"}'
        lines.append(f"  {quoted(edge.source)} -> {quoted(edge.target)} [{style}];")
    return "\n".join(["digraph {", *lines, "}", ""])


def as_file(graph: Graph, suffix: str) -> bytes:
    """The contents of a file in the format that `suffix` names, text or picture."""
    writers = {".json": as_json, ".dot": as_dot, ".graphml": as_graphml}
    if suffix in writers:
        return writers[suffix](graph).encode()
    from houdini.report.figures.graph_plots import picture

    return picture(graph, suffix)
