"""A learnt graph as a picture, and its edges' intervals as rows accrue."""

from collections.abc import Sequence

import networkx as nx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import FancyArrowPatch
from matplotlib.text import Text

from houdini.causal.structure.records import Edge, Graph, Strength
from houdini.report.figures.canvas import COLOURS, GREY, Canvas, canvas, label
from houdini.report.figures.fonts import fallback_fonts
from houdini.report.structure.description import edge_text

_WIDEST = 11  # points


def picture(graph: Graph, suffix: str) -> bytes:
    """Draw the graph, in the file format that `suffix` names."""
    side = max(5.0, 1.7 * len(graph.nodes) ** 0.5)
    with canvas(width=side, height=side) as drawing:
        (axes,) = drawing.panels
        box = {"boxstyle": "round,pad=0.4", "facecolor": "white", "edgecolor": GREY}
        nodes = {
            name: axes.text(
                *position, label(name, 20), ha="center", va="center", bbox=box, zorder=3
            )
            for name, position in _positions(graph).items()
        }
        most = max((max(-edge.low, edge.high) for edge in graph.edges), default=1)
        for edge in graph.edges:
            _draw(axes, edge, _WIDEST / most, nodes[edge.source], nodes[edge.target])
        axes.set(xlim=(-1.25, 1.25), ylim=(-1.15, 1.15))
        axes.set_axis_off()
        axes.set_title(
            "Blue is positive and orange negative. An edge is as wide as its 95% interval allows:\n"
            "dark for the least strength, and pale for the most. A wide halo means doubt.",
            y=0,
            va="top",
            fontsize="small",
            color="#444444",
        )
        return _saved(drawing, suffix)


def interval_growth(
    edges: Sequence[Edge],
    sizes: Sequence[int],
    strengths: Sequence[Sequence[Strength]],
    suffix: str,
) -> bytes:
    """Plot each edge's strength and interval against the number of rows."""
    with canvas(len(edges), 3, width=3.2, height=2.2) as drawing:
        for axes, edge, by_size in zip(drawing.panels, edges, strengths, strict=True):
            axes.fill_between(
                sizes, [s.low for s in by_size], [s.high for s in by_size], alpha=0.25
            )
            axes.plot(sizes, [s.strength for s in by_size])
            axes.axhline(0, color=GREY, linewidth=0.8)
            axes.set(title=label(edge_text(edge), 40), xscale="log", ylim=(-1, 1))
            axes.set(xlabel="Rows", ylabel="Strength")
            ticks = sorted({*sizes[:: len(sizes) // 3 + 1], sizes[-1]})
            axes.set_xticks(ticks, [f"{size:,}" for size in ticks])
            axes.minorticks_off()
        return _saved(drawing, suffix)


def _saved(drawing: Canvas, suffix: str) -> bytes:
    with fallback_fonts(drawing.figure, suffix):
        return drawing.saved(suffix)


def _positions(graph: Graph) -> dict[str, tuple[float, float]]:
    """Lay the nodes out on a circle, so that no edge crosses a name and neighbours are close."""
    undirected: nx.Graph[str] = nx.Graph()
    undirected.add_nodes_from(graph.nodes)
    undirected.add_edges_from((edge.source, edge.target) for edge in graph.edges)
    order = list(nx.dfs_preorder_nodes(undirected))
    angles = np.pi / 2 - 2 * np.pi * np.arange(len(order)) / len(order)
    return dict(zip(order, zip(np.cos(angles), np.sin(angles), strict=True), strict=True))


def _draw(axes: Axes, edge: Edge, scale: float, source: Text, target: Text) -> None:
    least = 0.0 if edge.low < 0 < edge.high else min(abs(edge.low), abs(edge.high))
    colour, ends = COLOURS[edge.strength < 0], (source.get_position(), target.get_position())
    for strength, alpha in ((max(-edge.low, edge.high), 0.25), (least, 0.9)):
        width = scale * strength
        axes.plot(
            *zip(*ends, strict=True), color=colour, alpha=alpha, lw=width, solid_capstyle="butt"
        )
    if edge.directed:
        start, end = (tuple(np.average(ends, axis=0, weights=(1 - at, at))) for at in (0.6, 0.68))
        size = 18 + 2 * scale * abs(edge.strength)
        head = FancyArrowPatch(start, end, arrowstyle="-|>", mutation_scale=size, zorder=2.5)
        axes.add_patch(head).set(facecolor="black", linewidth=0)
