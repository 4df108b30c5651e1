"""A learnt graph, for the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from houdini.causal.structure.records import Edge, Graph, Reversal
from houdini.errors import counted, listing
from houdini.report.text import add_row, assumed, new_table, p_value, paragraph

_REVERSALS_SHOWN = 5


def describe_graph(graph: Graph) -> Iterator[RenderableType]:
    sizes = f"{counted(len(graph.edges), 'edge')} among {counted(len(graph.nodes), 'variable')}"
    yield paragraph(f"{sizes}, from {counted(graph.rows, 'row')}", "bold")
    yield from _edges_and_notes(graph)
    ends = {name for edge in graph.edges for name in (edge.source, edge.target)}
    if alone := [name for name in graph.nodes if name not in ends]:
        yield paragraph(f"Without an edge: {listing(alone, 40)}.")
    yield from assumed("The graph assumes:", graph.assumptions)


def describe_neighbourhood(graph: Graph) -> Iterator[RenderableType]:
    yield paragraph(
        "With no environments to compare, these are the outcome's neighbours in a graph learnt by "
        "PC. This is weaker evidence than a certified cause, and has no error rate.",
        "bold",
    )
    yield from _edges_and_notes(graph) if graph.edges else [paragraph("It has none.")]
    yield from assumed("The graph assumes:", graph.assumptions)


def edge_text(edge: Edge) -> str:
    return f"{edge.source} {'→' if edge.directed else '—'} {edge.target}"


def _edges_and_notes(graph: Graph) -> Iterator[RenderableType]:
    numbers = ("Strength", "95% interval", "p-value")
    table = new_table("Edge", *numbers, "Weakest given", right=numbers)
    for edge in sorted(graph.edges, key=lambda edge: -abs(edge.strength)):
        remark = listing(edge.given, 4) if edge.basis == "tests" else f"({edge.basis})"
        tested = "–" if edge.p_value is None else p_value(edge.p_value)
        interval = f"{edge.low:+.2f} to {edge.high:+.2f}"
        add_row(table, edge_text(edge), f"{edge.strength:+.2f}", interval, tested, remark)
    if graph.edges:
        yield table
    yield paragraph(
        "The data fit a class of graphs: → points alike in all of them, and — could point either "
        f"way. The test is {graph.test}, at α = {graph.alpha:g}. Strength is the {graph.measure}, "
        "given the set under which the edge was weakest.",
        "dim",
    )
    shown = {name for edge in graph.edges for name in (edge.source, edge.target)}
    orders = [
        f"{name}: {' < '.join(levels)}"
        for name, levels in graph.levels.items()
        if name in shown and name not in graph.unordered and not "".join(levels).isdecimal()
    ]
    if orders:
        yield paragraph(f"Signs follow these orders. {'; '.join(orders)}.", "dim")
    if unordered := [name for name in graph.unordered if name in shown]:
        yield paragraph(
            f"Signs say little for {listing(unordered)}, whose levels have no order.", "dim"
        )
    for joint in graph.interactions:
        yield paragraph(
            f"{listing(joint.variables)} depend on each other together, as in XOR, where pairs do "
            f"not show it (S = {joint.strength:+.2f}). Only tiers can tell which is the effect."
        )
    for reversal in sorted(graph.reversals, key=lambda reversal: reversal.p_value)[
        :_REVERSALS_SHOWN
    ]:
        yield paragraph(_reversal(reversal, graph.alpha), "yellow")
    if (more := len(graph.reversals) - _REVERSALS_SHOWN) > 0:
        yield paragraph(f"The JSON lists {counted(more, 'more reversal')}.", "yellow")
    for note in graph.notes:
        yield paragraph(f"Note: {note}", "yellow")


def _reversal(reversal: Reversal, alpha: float) -> str:
    inside = listing(f"{value:+.2f}" for value in reversal.in_strata)
    doubt = ", which may be chance" if reversal.p_value > alpha else ""
    return (
        f"Simpson's reversal: {' and '.join(reversal.variables)} correlate by "
        f"{reversal.overall:+.2f} in all, and by {inside} within the strata of {reversal.within} "
        f"(p = {p_value(reversal.p_value)}{doubt})."
    )
