"""A bag's kinds of item, in words and in a table."""

from collections.abc import Iterator, Mapping

from rich.console import RenderableType

from houdini.bags.records import Kinds
from houdini.errors import counted, listing
from houdini.report.text import add_row, new_table, paragraph
from houdini.runs.result import RankedProgram


def notes_on_kinds(bags: Mapping[str, Kinds], program: RankedProgram) -> Iterator[str]:
    """What a reader of the program must know of each bag."""
    for bag, found in bags.items():
        source = "discovered without labels"
        if found.accuracy is not None:
            source = f"learnt from labels and {found.accuracy:.0%} right"
        yield (
            f"{bag} has {counted(len(found.kinds), 'kind')} of item, {source}. private.html has a "
            "gallery of each."
        )
        if marks := [kind.name for kind in found.kinds if kind.marks_site]:
            yield f"Left out, since some sites have none of it: kind {listing(marks)}."
        for name in found.pooled.intersection(program.reads):
            yield f"{name} is a pooling network's score. {_comparison(found)}"


def describe_kinds(bags: Mapping[str, Kinds]) -> Iterator[RenderableType]:
    for bag, found in bags.items():
        numbers = ("Mean share", "In how many bags")
        table = new_table(f"Kind in {bag}", *numbers, right=numbers, name="kinds")
        for kind in found.kinds:
            name = f"{kind.name} (left out: it marks a site)" if kind.marks_site else kind.name
            add_row(table, name, f"{kind.share:.1%}", f"{kind.presence:.0%}")
        yield table
        yield paragraph(_comparison(found), "dim")


def _comparison(found: Kinds) -> str:
    kinds, pooled = (max(found.explained[key], 0) for key in ("kinds", "pooled"))
    return (
        f"In cross-validation the kinds explain {kinds:.0%} of the outcome's variance, and a "
        f"pooling network {pooled:.0%}."
    )
