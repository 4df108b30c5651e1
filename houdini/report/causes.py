"""What a run says about causes, for the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from houdini.errors import listing
from houdini.report.text import add_row, figure, new_table, paragraph
from houdini.synthesis.records import Causes


def describe_causes(causes: Causes) -> Iterator[RenderableType]:
    numbers = ("Gradient norm", "Rank")
    table = new_table("Variable", *numbers, "Above ε", right=numbers)
    for name, found in causes.gradients.items():
        norm = f"{found.norm:.3f} ± {found.spread:.3f}"
        rank = f"{found.rank:.1f} ± {found.rank_spread:.1f}"
        add_row(table, name, norm, rank, "yes" if found.norm > causes.epsilon else "")
    yield table
    yield paragraph(f"ε = {figure(causes.epsilon)}: {causes.epsilon_rule}.", "dim")
    yield paragraph(
        f"Above ε: {listing(causes.plausible) or 'none'}. Nothing is certified: a gradient cannot "
        "tell a cause from an effect."
    )
