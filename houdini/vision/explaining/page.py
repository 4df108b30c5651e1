"""What `houdini explain` found, for the terminal and as a page."""

from collections.abc import Iterator

from rich.console import RenderableType

from houdini.report.html import blocks_of, templates
from houdini.report.text import add_row, figure, new_table, p_value, paragraph
from houdini.vision.explaining.records import (
    Agreement,
    BagExplanation,
    Concepts,
    Explanation,
    Hybrids,
)

_FAITHFUL = 0.9


def describe_explanation(record: Explanation) -> Iterator[RenderableType]:
    yield from _lead(record)
    for part in (_concepts(record.concepts), _hybrids(record.hybrids), _kinds(record.bag)):
        yield from (["", *lines] if (lines := list(part)) else [])


def explanation_page(record: Explanation) -> str:
    parts = {
        "lead": _lead(record),
        "concepts": _concepts(record.concepts),
        "hybrids": _hybrids(record.hybrids),
        "kinds": _kinds(record.bag),
    }
    blocks = {name: blocks_of(part) for name, part in parts.items()}
    return (
        templates("houdini.vision").get_template("explanation.html").render(blocks, record=record)
    )


def _lead(record: Explanation) -> Iterator[RenderableType]:
    yield paragraph("These are causes of the prediction, and not of the outcome.", "bold")
    if record.bag:
        yield paragraph(
            f"An item's weight is the change in {record.unit} if its bag held nothing else. "
            "items.csv lists every item's kind, and the weights in the rows that are shown."
        )
        return
    yield paragraph(
        f"A shortcut that the network relies on ranks high. Each effect is the mean size of the "
        f"change in {record.unit}, on images that the explanation did not learn from."
    )


def _concepts(found: Concepts | None) -> Iterator[RenderableType]:
    if found is None:
        return
    yield paragraph(f"Concepts in the layer {found.layer}, each switched off in turn:")
    is_tested = any(concept.p_value is not None for concept in found.ranked)
    headers = ["Effect", "Signed effect"]
    if is_tested:
        headers.append("Alike at all sites, p")
    table = new_table("Concept", *headers, right=headers)
    for concept in found.ranked:
        p = "–" if concept.p_value is None else p_value(concept.p_value)
        cells = [figure(concept.effect), figure(concept.signed_effect), p][: len(headers)]
        name = f"{concept.number} (unstable)" if concept.is_unstable else str(concept.number)
        add_row(table, name, *cells)
    yield table
    if any(concept.is_unstable for concept in found.ranked):
        yield paragraph(
            "How an unstable concept goes with the outcome differs between environments, as for a "
            "shortcut.",
            "yellow",
        )
    yield _agreement("With the concepts in place of the layer", found.agreement)
    yield paragraph(
        "A signed effect is what the concept adds to the prediction, or to the last class.", "dim"
    )


def _kinds(found: BagExplanation | None) -> Iterator[RenderableType]:
    if found:
        table = new_table("Kind", "Mean weight", right=("Mean weight",))
        for kind in found.colours:
            add_row(table, kind, figure(found.weights.get(kind)))
        yield table


def _hybrids(found: Hybrids | None) -> Iterator[RenderableType]:
    if found is None:
        return
    yield paragraph("Modules of a generator, each swapped between two images in turn:")
    table = new_table("Module", "Channels", "Effect", right=("Channels", "Effect"))
    for module in found.ranked:
        add_row(table, str(module.number), str(module.channels), figure(module.effect))
    yield table
    yield _agreement("With each image as the generator draws it", found.agreement)


def _agreement(condition: str, agreement: Agreement) -> RenderableType:
    value, is_poor = agreement.value, agreement.value < _FAITHFUL
    kept = (
        f"an R² of {value:.2f}"
        if agreement.measure == "R²"
        else f"their class in {value:.1%} of images"
    )
    text = f"{condition}, predictions keep {kept}."
    if is_poor:
        return paragraph(f"{text} That is too little to trust these effects.", "bold yellow")
    return paragraph(text)
