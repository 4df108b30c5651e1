"""The verdict on causes in plain words, for the terminal."""

from collections.abc import Iterator
from typing import get_args

from rich.console import RenderableType
from rich.table import Table

from houdini.causal.records import (
    Causes,
    Certificate,
    EnvironmentShift,
    Experiment,
    Ground,
    NearestSet,
    Standing,
)
from houdini.errors import counted, listing
from houdini.report.clinical.effects import contrast, effects_caveat, estimate, heading
from houdini.report.text import add_row, assumed, figure, new_table, p_value, paragraph

_SETS_SHOWN = 5
_MOST_WITHOUT_EVIDENCE = 50
_PLUS_ADDED_INPUTS = (
    "and on the inputs that improve its fit and are unlikely to be effects of the outcome"
)
_BASES = {
    "joint_model": "a joint model of which inputs act on which",
    "smallest_passing_set": f"the smallest passing set, {_PLUS_ADDED_INPUTS}",
    "nearest_set": f"the set nearest to passing, {_PLUS_ADDED_INPUTS}",
    "within_environments": "what predicts the outcome within environments, less the inputs that "
    "are unstable or likely effects",
    "gradient": "gradient norms above ε, which cannot tell a cause from an effect",
}


def describe_causes(causes: Causes) -> Iterator[RenderableType]:
    """All that `houdini causes` prints."""
    named = [name for name in causes.p_values if causes.standing(name) != "no_evidence"]
    most = len(named) + len(causes.effects) + _MOST_WITHOUT_EVIDENCE
    yield from describe_evidence(causes, most)
    yield from describe_verdict(causes)
    yield from describe_gradients(causes, most)
    yield from describe_tests(causes)


def describe_evidence(causes: Causes, most: int | None = None) -> Iterator[RenderableType]:
    """Each variable's standing, with its effect. `most` limits the rows."""
    if not causes.p_values:
        return
    order, effects = get_args(Standing), causes.effects
    by_evidence = sorted(causes.p_values, key=causes.p_values.__getitem__)
    names = list(dict.fromkeys([*(causes.gradients or ()), *by_evidence]))
    names.sort(key=lambda name: order.index(causes.standing(name)))
    others = [name for name in names if name not in causes.randomised]
    header = f"{heading(effects[0])} (95% interval)" if effects else ""
    headers = ["Variable", "Standing", *([header, "For"] if effects else []), "Causal p"]
    headers += ["Chance"] if causes.probabilities else []
    table = new_table(*headers, right=("Causal p", "Chance", header), name="evidence")
    no_size = ["", ""] if effects else []
    for name in names:
        if name in others and most and table.row_count >= most:
            continue
        is_tested = name in causes.p_values and (causes.sets_tested or name in causes.randomised)
        standing = _standing(causes, name)
        evidence = [p_value(causes.p_values[name]) if is_tested else "–"]
        evidence += [_chance(causes, name)] if causes.probabilities else []
        sizes = [[estimate(e), contrast(e)] for e in effects if e.variable == name][:most]
        for size in sizes or [no_size]:
            style = "bold" if name in causes.certified else ""
            add_row(table, name, standing, *size, *evidence, style=style)
            standing, evidence = "", []
        others = [other for other in others if other != name]
    if others:
        add_row(table, "…", f"and {len(others)} more", style="dim")
    yield table
    yield from (paragraph(note, "yellow") for note in causes.unestimated)
    yield from effects_caveat(effects)
    if causes.probabilities:
        yield paragraph(
            "Chance: that of being a direct cause, in a joint model of the inputs.", "dim"
        )
    yield ""


def _chance(causes: Causes, name: str) -> str:
    if name not in causes.probabilities or name in causes.randomised:
        return "–"
    chance = causes.probabilities[name].cause
    return ">99%" if chance > 0.99 else "<1%" if chance < 0.01 else f"{chance:.0%}"


def describe_lists(causes: Causes) -> Iterator[RenderableType]:
    """The verdict in a few lines."""
    if causes.certified:
        yield paragraph(f"Certified causes: {listing(causes.certified, 40)}.", "bold green")
        conditions = []
        if "randomisation" in causes.certified_by.values():
            conditions.append("the randomisation was as declared")
        if "invariance" in causes.certified_by.values():
            shift = "do not act on the outcome itself"
            if causes.tolerance is not None:
                shift = f"shift the outcome by at most {causes.tolerance:.2g} residual deviations"
            conditions += ["no cause or confounder is unrecorded", f"environments {shift}"]
        rate = f"The error rate is at most {100 * causes.alpha:.3g}%"
        yield paragraph(f"{rate} if {', and '.join(conditions)}.")
        yield from _fragility(causes)
    elif causes.p_values:
        yield _nothing_certified(causes)
    if causes.p_values:
        yield paragraph(
            f"Plausible, with no error rate: {listing(causes.plausible, 40) or 'none'}."
        )
    yield from _time_order(causes)


def _fragility(causes: Causes) -> Iterator[RenderableType]:
    for name, certificate in causes.certificates.items():
        if limits := ", or ".join(_limits(certificate)):
            yield paragraph(f"{name} would lose its certificate {limits}.")


def _time_order(causes: Causes) -> Iterator[RenderableType]:
    """Ask for what the data cannot tell, and the user may know."""
    if causes.unordered:
        yield paragraph(
            f"Did these come before the outcome: {listing(causes.unordered, 40)}? The data alone "
            "cannot settle that, and it changes the answer. Say so with --precede or --follow.",
            "yellow",
        )


def describe_gradients(causes: Causes, most: int | None = None) -> Iterator[RenderableType]:
    """The gradient norms, largest first. `most` limits the rows."""
    if not causes.gradients:
        return
    numbers = ("Gradient norm", "Rank", "Above ε")
    table = new_table("Variable", *numbers, right=numbers, name="gradients")
    for name, gradient in list(causes.gradients.items())[:most]:
        norm = f"{gradient.norm:.3f} ± {gradient.spread:.3f}"
        rank = f"{gradient.rank:.1f} ± {gradient.rank_spread:.1f}"
        add_row(table, name, norm, rank, "yes" if gradient.norm > (causes.epsilon or 0) else "")
    if hidden := len(causes.gradients) - table.row_count:
        add_row(table, "…", f"and {hidden} more", style="dim")
    yield table
    yield paragraph(
        f"ε = {figure(causes.epsilon)}: {causes.epsilon_rule}. Norms are ± their spread over "
        "seeds, and ranks ± theirs over seeds and environments. Neither is a sampling error.",
        "dim",
    )


def describe_verdict(causes: Causes) -> Iterator[RenderableType]:
    if not causes.p_values:
        yield paragraph(
            "Nothing is said of causes: only columns and visible variables can be tested."
        )
        return
    yield from _verdict(causes)
    for name, reason in causes.withheld.items():
        yield paragraph(f"Not certified: {name}. {reason}", "yellow")
    subject = "Beyond the certified, this" if causes.certified else "This"
    yield paragraph(
        f"Plausible, with no error rate: {listing(causes.plausible, 40) or 'none'}. "
        f"{subject} rests on {_BASES[causes.basis]}."
    )
    yield from _time_order(causes)
    if causes.unstable:
        yield paragraph(
            f"Unstable: {listing(causes.unstable, 40)}. How each relates to the outcome differs "
            "between environments, so it may mislead at a new one."
        )


def describe_tests(causes: Causes) -> Iterator[RenderableType]:
    """The sets that passed, the advice, the notes and the assumptions."""
    if not causes.p_values:
        return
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
        yield paragraph(" ".join(_advice(causes.next_experiment, bool(causes.certified))))
    for note in causes.notes:
        yield paragraph(f"Note: {note}", "yellow")
    if causes.sets_tested or causes.certified:
        yield from assumed("The test assumes:", causes.assumptions)


def _standing(causes: Causes, name: str) -> str:
    standing = causes.standing(name)
    words = standing.replace("_", " ")
    if standing == "certified":
        words += f" by {causes.certified_by[name]}"
    if standing == "predictor":
        words = "predicts"
    if standing == "no_evidence" and name in causes.randomised:
        words = "randomised, no clear effect"
    if name in causes.withheld:
        words += ", certificate withheld"
    if standing != "unstable" and name in causes.unstable:
        words += ", unstable"
    return words


def _verdict(causes: Causes) -> Iterator[RenderableType]:
    if causes.certified:
        yield paragraph(f"Certified causes: {listing(causes.certified, 40)}.", "bold green")
        yield paragraph(" ".join(_grounds(causes)))
        yield from _fragility(causes)
    if arms := [name for name in causes.randomised if name not in causes.certified]:
        yield paragraph(f"Randomised, with no clear effect on the outcome: {listing(arms, 40)}.")
    if causes.nearest and causes.certified:
        yield paragraph("No set of inputs is invariant, so invariance certifies nothing.", "yellow")
    if not causes.certified:
        yield _nothing_certified(causes)
    if causes.nearest:
        yield paragraph(_nearest(causes.nearest, causes.least_shift))
    elif not causes.certified:
        yield paragraph(_why_undetermined(causes))


def _nothing_certified(causes: Causes) -> RenderableType:
    lead = "The environments cannot tell" if causes.sets_tested else "There is too little evidence"
    lead = "No set of inputs is invariant" if causes.nearest else lead
    return paragraph(f"{lead}, so nothing is certified.", "bold yellow")


def _grounds(causes: Causes) -> Iterator[str]:
    names = {
        ground: [name for name, given in causes.certified_by.items() if given == ground]
        for ground in get_args(Ground)
    }
    if randomised := names["randomisation"]:
        verbs = (
            "was randomised, and changes" if len(randomised) == 1 else "were randomised, and change"
        )
        yield f"{listing(randomised, 40)} {verbs} the outcome."
    if names["invariance"]:
        held = listing(names["invariance"], 40) if randomised else "these"
        yield f"Every set of inputs that predicts the outcome alike everywhere holds {held}."
    yield (
        "Under the assumptions below, such a list holds a false cause in at most "
        f"{100 * causes.alpha:.3g}% of studies."
    )
    if names["invariance"] and causes.tolerance is not None:
        yield f"That rate holds if {_shift_allowed(causes)}."
    yield "The list may lack causes that nothing in the study moved."


def _shift_allowed(causes: Causes) -> str:
    least = causes.least_shift
    shown = f"a shift of at least {least:.2g}" if least else "no such shift"
    return (
        f"environments shift the outcome itself by at most {causes.tolerance:.2g} residual "
        f"standard deviations; the data show {shown}"
    )


def _limits(certificate: Certificate) -> Iterator[str]:
    if certificate.lost_at_shift is not None:
        yield f"at a shift of {certificate.lost_at_shift:.2g}"
    if sites := certificate.depends_on:
        which = "any one of the environments" if sites[1:] else "the environment"
        yield f"without {which} {listing(sites)}"


def _why_undetermined(causes: Causes) -> str:
    if not causes.sets_tested:
        return "Invariance needs at least two environments that were not made from the inputs."
    if causes.basis == "gradient" or any(not each.variables for each in causes.passing_sets):
        return "The outcome looks alike in every environment, so none shows what moves it."
    if not causes.passing_sets:
        return "The only sets that pass could not really be tested, for the reasons below."
    if set.intersection(*(set(passing.variables) for passing in causes.passing_sets)) & {
        *causes.withheld
    }:
        return "The evidence for the variables below is too fragile."
    allowance = f" This allows that {_shift_allowed(causes)}." if causes.tolerance else ""
    return f"Several sets predict the outcome alike, and no variable is in all of them.{allowance}"


def _nearest(nearest: NearestSet, least_shift: float | None) -> str:
    departures = listing(map(_shift_text, nearest.breaking))
    rest = "Without those it passes." if nearest.passes_without_them else "Others may break it too."
    lead = (
        f"Given any set, environments shift the outcome by at least {least_shift:.2g} residual "
        "standard deviations. "
        if least_shift
        else ""
    )
    return (
        f"{lead}The best candidate is {_set(nearest.variables)}, with a p-value of "
        f"{p_value(nearest.p_value)}. It deviates most in: {departures}. "
        f"Those shifts are in {nearest.unit}. "
        f"{rest} An environment may act on the outcome itself, a cause may be unrecorded, or the "
        "fit may not follow the mechanism."
    )


def _shift_text(departure: EnvironmentShift) -> str:
    spread = "" if departure.spread is None else f", spread × {departure.spread:.2f}"
    return f"{departure.environment} (shift {departure.shift:+.2f}{spread}, z = {departure.z:+.1f})"


def _advice(experiment: Experiment, has_certified: bool) -> Iterator[str]:
    variables = experiment.variables
    if variables:
        yield (
            "The experiment that would tell most: gather a new environment in which "
            f"{variables[0]} is shifted from outside, and nothing acts on the outcome itself."
        )
    else:
        lead = "No other" if has_certified else "No"
        yield f"{lead} input is left that a new experiment could show to be a cause."
    if variables[1:]:
        yield f"Next would be {listing(variables[1:], 4)}."
    if experiment.traits:
        yield (
            f"No experiment can set {listing(experiment.traits, 4)}, but a new site could recruit "
            "people who differ in that."
        )


def _intervals(intervals: dict[str, tuple[float, float]], alpha: float) -> Table:
    level = f"{100 * (1 - alpha):.4g}% interval"
    table = new_table(
        "Coefficient", f"{level} from", "to", right=(f"{level} from", "to"), name="intervals"
    )
    for name, (low, high) in intervals.items():
        add_row(table, name, figure(low), figure(high))
    return table


def _set(names: list[str]) -> str:
    return "{" + ", ".join(names) + "}"
