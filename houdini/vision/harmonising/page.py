"""What `houdini harmonise` learnt, for the terminal and as a page."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from rich.console import RenderableType

from houdini.errors import counted
from houdini.report.html import blocks_of, templates
from houdini.report.text import add_row, figure, new_table, paragraph
from houdini.vision.harmonising.records import Harmonisation

_LITTLE_GAIN = 0.5


def describe_harmonisation(record: Harmonisation) -> Iterator[RenderableType]:
    count = sum(expert.number is not None for expert in record.experts)
    yield paragraph(f"@{record.module}: {record.type}, with {counted(count, 'expert')}", "bold")
    numbers = ("Images", "Share", "Size of its change")
    table = new_table("Expert", *numbers, right=numbers)
    for expert in record.experts:
        cells = f"{expert.images:,}", f"{expert.images / len(record.winners):.0%}"
        add_row(table, str(expert.number or "left as they are"), *cells, figure(expert.change))
    yield table
    before, after = record.distances
    yield paragraph(
        f"On new images that no expert trained on, the distance to the reference is "
        f"{figure(before)} before and {figure(after)} after."
    )
    if after > _LITTLE_GAIN * before:
        yield paragraph(
            "Warning: the experts undo less than half of the difference.", "bold yellow"
        )
    yield paragraph(
        "The experts see no labels. If the new site's patients differ, they may erase that too: "
        "look at the pictures, and check with `houdini score` where you have outcomes.",
        "dim",
    )
    module = shlex.quote(str(Path(record.library) / record.module))
    yield paragraph(f"To use it: houdini predict RUN TABLE --harmonise {module}")


def harmonisation_page(record: Harmonisation) -> str:
    summary = blocks_of(describe_harmonisation(record))
    return (
        templates("houdini.vision")
        .get_template("harmonisation.html")
        .render(record=record, summary=summary)
    )
