"""The verdict on causes in plain words, for the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.table import Table

from houdini.causal.records import Causes, EnvironmentShift, NearestSet
from houdini.errors import counted, listing
from houdini.report.text import add_row, assumed, figure, new_table, p_value, paragraph

_SETS_SHOWN = 5
_PLUS_ADDED_INPUTS = (
    "and on the inputs that improve its fit and are unlikely to be effects of the outcome"
)
_BASES = {
    "smallest_passing_set": f"the smallest passing set, {_PLUS_ADDED_INPUTS}",
    "nearest_set": f"the set nearest to passing, {_PLUS_ADDED_INPUTS}",
    "gradient": "gradient norms above ε, which cannot tell a cause from an effect",
}


def describe_causes(causes: Causes) -> Iterator[RenderableType]:
    if causes.p_values:
        yield from _variables_and_epsilon(causes)
    yield from describe_verdict(causes)
    if causes.p_values:
        yield from _supporting_details(causes)


def describe_evidence(causes: Causes) -> Iterator[RenderableType]:
    """The parts of `describe_causes` other than the verdict."""
    if causes.p_values:
        yield from _variables_and_epsilon(causes)
        yield from _supporting_details(causes)


def _variables_and_epsilon(causes: Causes) -> Iterator[RenderableType]:
    yield _variables(causes)
    if causes.epsilon is not None:
        yield paragraph(
            f"ε = {figure(causes.epsilon)}: {causes.epsilon_rule}. Norms are ± their spread over "
            "seeds, and ranks ± theirs over seeds and environments.",
            "dim",
        )
    yield ""


def describe_verdict(causes: Causes) -> Iterator[RenderableType]:
    if not causes.p_values:
        yield paragraph(
            "Nothing is said of causes: only columns and visible variables can be tested."
        )
        return
    yield from _verdict(causes)
    yield paragraph(
        f"Plausible, with no error rate: {listing(causes.plausible, 40) or 'none'}. "
        f"This rests on {_BASES[causes.basis]}."
    )


def _supporting_details(causes: Causes) -> Iterator[RenderableType]:
    if causes.passing_sets:
        shown = [
            f"{_set(s.variables)} ({p_value(s.p_value)})" for s in causes.passing_sets[:_SETS_SHOWN]
        ]
        yield paragraph(
            f"{causes.sets_passed:,} of {counted(causes.sets_tested, 'set')} passed. The smallest, "
            f"with their p-values: {', '.join(shown)}. Passing is not proof."
        )
    if causes.screened is not None:
        pool = listing(causes.screened, 20) or "none"
        yield paragraph(f"There are too many inputs to test every set. Screening kept: {pool}.")
    if causes.intervals:
        yield _intervals(causes.intervals, causes.alpha)
    if causes.next_experiment:
        yield paragraph(_experiment(causes.next_experiment.variables, bool(causes.certified)))
    for note in causes.notes:
        yield paragraph(f"Note: {note}", "yellow")
    if causes.sets_tested:
        yield from assumed("The test assumes:", causes.assumptions)


def _variables(causes: Causes) -> Table:
    gradients = causes.gradients or {}
    numbers = ("p-value", *(("Gradient norm", "Rank", "Above ε") if gradients else ()))
    table = new_table("Variable", "Verdict", *numbers, right=numbers)
    by_evidence = sorted(causes.p_values, key=causes.p_values.__getitem__)
    for name in sorted(
        dict.fromkeys([*gradients, *by_evidence]), key=lambda n: n not in causes.plausible
    ):
        verdict = (
            "certified" if name in causes.certified else "plausible" * (name in causes.plausible)
        )
        cells = [
            p_value(causes.p_values[name])
            if causes.sets_tested and name in causes.p_values
            else "–"
        ]
        if gradient := gradients.get(name):
            cells += [
                f"{gradient.norm:.3f} ± {gradient.spread:.3f}",
                f"{gradient.rank:.1f} ± {gradient.rank_spread:.1f}",
                "yes" * (gradient.norm > (causes.epsilon or 0)),
            ]
        add_row(table, name, verdict, *cells, style="bold" if name in causes.certified else "")
    return table


def _verdict(causes: Causes) -> Iterator[RenderableType]:
    if causes.status == "identified":
        yield paragraph(f"Certified causes: {listing(causes.certified, 40)}.", "bold green")
        yield paragraph(
            "Every set of inputs that predicts the outcome alike in all environments holds these. "
            "Under the assumptions below, such a list holds a false cause in at most "
            f"{100 * causes.alpha:.3g}% of studies. It may lack causes that no environment moved."
        )
    elif causes.nearest:
        yield paragraph("No set of inputs is invariant, so nothing is certified.", "bold yellow")
        yield paragraph(_nearest(causes.nearest, causes.alpha))
    else:
        yield paragraph("The environments cannot tell, so nothing is certified.", "bold yellow")
        yield paragraph(_why_undetermined(causes))


def _why_undetermined(causes: Causes) -> str:
    if not causes.sets_tested:
        return "Invariance needs at least two environments that were not made from the inputs."
    if causes.basis == "gradient":
        return "The outcome looks alike in every environment, so none shows what moves it."
    if not causes.passing_sets:
        return "The only sets that pass could not really be tested; see the notes."
    return "Several sets predict the outcome alike everywhere, and no variable is in all of them."


def _nearest(nearest: NearestSet, alpha: float) -> str:
    departures = listing(map(_shift_text, nearest.breaking))
    rest = "Without those it passes." if nearest.passes_without_them else "Others may break it too."
    return (
        f"The nearest is {_set(nearest.variables)}, with a p-value of {p_value(nearest.p_value)} "
        f"where more than {alpha:g} is needed. It deviates most in: {departures}. "
        f"Shifts are in {nearest.unit}. "
        f"{rest} An environment may act on the outcome itself, a cause may be unrecorded, or the "
        "fit may not follow the mechanism."
    )


def _shift_text(departure: EnvironmentShift) -> str:
    spread = "" if departure.spread is None else f", spread × {departure.spread:.2f}"
    return f"{departure.environment} (shift {departure.shift:+.2f}{spread}, z = {departure.z:+.1f})"


def _experiment(variables: list[str], has_certified: bool) -> str:
    if not variables:
        lead = "No other" if has_certified else "No"
        return f"{lead} input is left that an experiment could show to be a cause."
    others = f" Next would be {listing(variables[1:], 4)}." if variables[1:] else ""
    return (
        f"The experiment that would tell most: gather a new environment in which {variables[0]} is "
        f"shifted from outside, and nothing acts on the outcome itself.{others}"
    )


def _intervals(intervals: dict[str, tuple[float, float]], alpha: float) -> Table:
    level = f"{100 * (1 - alpha):.4g}% interval"
    table = new_table("Coefficient", f"{level} from", "to", right=(f"{level} from", "to"))
    for name, (low, high) in intervals.items():
        add_row(table, name, figure(low), figure(high))
    return table


def _set(names: list[str]) -> str:
    return "{" + ", ".join(names) + "}"
