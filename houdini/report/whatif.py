"""The answer to a what-if, for the terminal."""

from collections.abc import Iterator, Mapping

from rich.console import RenderableType

from houdini.causal.effects.records import WhatIf
from houdini.errors import counted
from houdini.report.clinical.effects import effects_table
from houdini.report.text import add_row, figure, new_table, paragraph


def describe_whatif(whatif: WhatIf) -> Iterator[RenderableType]:
    chosen, versus = _setting(whatif.set), _setting(whatif.versus) or "the rows as they are"
    yield paragraph(f"{chosen}, versus {versus}", "bold")
    numbers = ("Set", "Versus", "Effect", f"{whatif.level:.0%} interval")
    table = new_table("Measure", *numbers, "Conclusion", right=numbers)
    for contrast in whatif.contrasts:
        figures = map(figure, (contrast.with_set, contrast.with_versus, contrast.effect))
        interval = f"{figure(contrast.low)} to {figure(contrast.high)}"
        add_row(table, contrast.measure, *figures, interval, contrast.conclusion)
    yield table
    if any(contrast.conclusion == "inconclusive" for contrast in whatif.contrasts):
        yield paragraph(
            "An interval that includes zero is inconclusive: it does not show no effect."
        )
    yield paragraph(
        f"{whatif.scope} It is the mean over {counted(len(whatif.rows), 'row')}, and its interval "
        f"comes from {whatif.resamples} resamples of {counted(whatif.groups, 'group')}."
    )
    if whatif.effects:
        yield paragraph("In a plain regression, as in the verdict:")
        yield effects_table(whatif.effects)
    for warning in whatif.warnings:
        yield paragraph(f"Warning: {warning}", "bold yellow")


def _setting(values: Mapping[str, str]) -> str:
    return " and ".join(f"{name} = {value}" for name, value in values.items())
