"""The answer to a what-if, for the terminal."""

from collections.abc import Iterator, Mapping

from rich.console import RenderableType

from houdini.causal.effects.records import WhatIf
from houdini.errors import counted
from houdini.report.text import add_row, figure, new_table, paragraph


def describe_whatif(found: WhatIf) -> Iterator[RenderableType]:
    chosen, versus = _setting(found.set), _setting(found.versus) or "the rows as they are"
    yield paragraph(f"{chosen}, versus {versus}", "bold")
    numbers = ("Set", "Versus", "Effect", f"{found.level:.0%} interval")
    table = new_table("Measure", *numbers, "Conclusion", right=numbers)
    for own in found.contrasts:
        figures = map(figure, (own.with_set, own.with_versus, own.effect))
        interval = f"{figure(own.low)} to {figure(own.high)}"
        add_row(table, own.measure, *figures, interval, own.conclusion)
    yield table
    if any(own.conclusion == "inconclusive" for own in found.contrasts):
        yield paragraph(
            "An interval that includes zero is inconclusive: it does not show no effect."
        )
    yield paragraph(
        f"{found.scope} It is the mean over {counted(len(found.rows), 'row')}, and its interval "
        f"comes from {found.resamples} resamples of {counted(found.groups, 'group')}."
    )
    for warning in found.warnings:
        yield paragraph(f"Warning: {warning}", "bold yellow")


def _setting(values: Mapping[str, str]) -> str:
    return " and ".join(f"{name} = {value}" for name, value in values.items())
