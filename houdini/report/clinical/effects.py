"""Effect sizes in tables and plain words."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.table import Table

from houdini.causal.records import Effect, Size
from houdini.errors import counted, listing
from houdini.report.text import add_row, new_table, p_value, paragraph, with_interval

ESTIMATE = "Effect (95% interval)"


def contrast(effect: Effect) -> str:
    """What is compared."""
    compared = f"{effect.level} against {effect.reference}"
    if effect.level is None:
        compared = "each unit" if effect.step == 1 else f"each {effect.step:,.12g}"
    return compared + (f", for {effect.classes}" if effect.classes else "")


def measure(effect: Effect) -> str:
    return effect.measure.replace("_", " ") + (f" of {effect.of}" if effect.of else "")


def heading(effect: Effect) -> str:
    text = measure(effect)
    return text[0].upper() + text[1:]


def estimate(size: Size) -> str:
    return with_interval(size.step_estimate, size.step_interval)


def effects_table(effects: Sequence[Effect]) -> Table:
    numbers = (ESTIMATE, "p-value", "Rows")
    table = new_table(
        "Variable", "For", "Measure", *numbers, "Adjusted for", right=numbers, name="effects"
    )
    for effect in effects:
        figures = estimate(effect), p_value(effect.p_value), f"{effect.rows:,}"
        adjusted = listing(effect.adjusted_for, 50) or "nothing"
        add_row(table, effect.variable, contrast(effect), measure(effect), *figures, adjusted)
    return table


def effects_caveat(effects: Sequence[Effect], most_subgroups: int = 3) -> Iterator[RenderableType]:
    """What a reader must know before quoting the effects."""
    if any(not effect.is_randomised for effect in effects):
        yield paragraph(
            "Except for a randomised variable, an effect is causal only if the adjustment is "
            "right, and its interval ignores that these same rows selected the variables.",
            "dim",
        )
    if spanning := list(dict.fromkeys(effect.variable for effect in effects if effect.either_way)):
        unsure = dict.fromkeys(name for effect in effects for name in effect.either_way)
        yield paragraph(
            f"For {listing(spanning)}, the interval spans the analyses with and without "
            f"{listing(unsure)}, whose time order is unknown.",
            "dim",
        )
    if imputed := max((effect.imputed_rows for effect in effects), default=0):
        yield paragraph(f"Missing inputs were imputed in up to {counted(imputed, 'row')}.", "dim")
    for effect in (effect for effect in effects if effect.by_subgroup and most_subgroups):
        parts = (f"{part.level}: {estimate(part)}" for part in effect.by_subgroup)
        most_subgroups -= 1
        yield paragraph(
            f"The effect of {effect.variable} ({contrast(effect)}) depends on "
            f"{effect.by_subgroup[0].variable}. {'; '.join(parts)}."
        )
    if curved := list(dict.fromkeys(effect.variable for effect in effects if effect.is_curved)):
        yield paragraph(
            f"A curve fits better, so the effect is an average: {listing(curved)}.", "dim"
        )


def describe_effects(effects: Sequence[Effect]) -> Iterator[RenderableType]:
    """Each effect's adjustment, its heterogeneity and its E-value."""
    if not effects:
        return
    yield effects_table(effects)
    if any(effect.by_subgroup for effect in effects):
        table = new_table("Variable", "For", "Where", ESTIMATE, right=(ESTIMATE,), name="subgroups")
        for effect in effects:
            for part in effect.by_subgroup:
                where = f"{part.variable}: {part.level}"
                add_row(table, effect.variable, contrast(effect), where, estimate(part))
        yield table
    if not any(effect.heterogeneity or effect.e_value for effect in effects):
        return
    numbers = ("I²", "Heterogeneity p", "E-value", "E-value of interval")
    table = new_table("Variable", "For", *numbers, right=numbers, name="robustness")
    for effect in effects:
        spread = effect.heterogeneity
        cells = [f"{spread.i_squared:.0%}", p_value(spread.p_value)] if spread else ["–"] * 2
        cells += [f"{value:.3g}" for value in effect.e_value] if effect.e_value else ["–"] * 2
        add_row(table, effect.variable, contrast(effect), *cells)
    yield table
    yield paragraph(
        "I² is the share of the variation between environments' estimates that is beyond chance. "
        "An E-value is the risk ratio that an unrecorded confounder would need, with both the "
        "variable and the outcome, to explain the effect away. For a number, it is that of one "
        "standard deviation.",
        "dim",
    )


def describe_site_effects(effects: Sequence[Effect]) -> Iterator[RenderableType]:
    numbers = (f"{heading(effects[0])} (95% interval)" if effects else "", "Rows")
    table = new_table(
        "Variable", "For", "Environment", *numbers, right=numbers, name="effects-by-site"
    )
    for effect in effects:
        for site in effect.by_environment:
            figures = estimate(site), f"{site.rows:,}"
            add_row(table, effect.variable, contrast(effect), site.environment, *figures)
    if table.rows:
        yield table
