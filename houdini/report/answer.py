"""What the top program learnt, and what being readable costs it or its rivals."""

import re
from collections.abc import Iterator

from rich.console import RenderableType
from rich.padding import Padding

from houdini.errors import listing
from houdini.formulas.presentation import is_short, printed_form
from houdini.language.syntax.parser import parse
from houdini.language.terms import leaf_names
from houdini.report.bags import notes_on_kinds
from houdini.report.shortcuts import describe_shortcuts
from houdini.report.text import add_row, figure, new_table, paragraph, with_interval
from houdini.runs.result import (
    CandidateRecord,
    ProgramKind,
    ProgramRole,
    RankedProgram,
    Reading,
    Result,
)

ROLES: dict[ProgramRole, str] = {"causes": "causal model", "stable": "best stable predictor"}
_PURPOSES: dict[ProgramRole, str] = {
    "causes": "reads only plausible causes. Use it to reason about changing them, and at a site "
    "unlike these.",
    "stable": "reads whatever predicts alike in all environments, which may include "
    "effects. Use it to predict at a site like these.",
}
_QUOTED_OR_TIMES = re.compile(r"""("(?:[^"\\]|\\.)*")| \* """)
_OTHERS: dict[ProgramKind, str] = {
    "formula": "the best short formula",
    "network": "the best network",
}
_NOTATION = {
    "{": "Each class is given its log odds against the class that is not named.",
    "ordinal(": "The log odds of being above the first class, the second and so on are the first "
    "argument less each of the others.",
}


def typeset(program: str) -> str:
    """A program with × for its products. It still parses."""
    return _QUOTED_OR_TIMES.sub(lambda match: match.group(1) or " × ", program)


def describe_answer(result: Result) -> Iterator[RenderableType]:
    """The top program as an equation, beside the best program of each other kind."""
    best, data = result.programs[0], result.data
    text = best.formula or best.program
    if short := _short_rival(result):
        yield from _without_a_law(result, short)
    yield paragraph(_equation(result, best), "" if short else "bold")
    for name, definition in best.abbreviation.definitions.items() if best.abbreviation else ():
        yield _indented(f"{name} = {typeset(definition)}, from the library", "")
    for name in (name for name in best.reads if name in data.readings):
        yield _indented(_reading(name, data.readings[name]), "")
    for check in result.images:
        for name in (name for name in best.reads if name in check.variables):
            yield _indented(f"{name} = cnn({check.image}), discovered without labels", "")
    for name in (name for name in best.reads if name in result.classes):
        source = f"cnn({result.classes[name]}), a class that a shared reader learnt without labels"
        yield _indented(f"{name} = {source}", "")
    notes = [note for start, note in _NOTATION.items() if text.startswith(start)]
    notes += notes_on_kinds(result.kinds, best)
    if filled := [
        f"{name} as {_short(best.imputed[name])}"
        for name in data.incomplete
        if name in best.imputed
    ]:
        notes.append(f"Where a value is missing, it reads {', '.join(filled)}.")
    if not best.reads:
        notes.append("The data give no clear evidence for anything but a constant.")
    if unread := [name for name in result.causes.certified if name not in best.reads]:
        notes.append(
            f"Certified as a cause, but left out: {listing(unread)}. A program is chosen to "
            "predict, so take effects from the verdict."
        )
    if best.is_shrunk:
        notes.append(
            "Its coefficients are shrunk towards zero, which predicts better with weak causes."
        )
    if best.formula and any(effect.variable in best.reads for effect in result.causes.effects):
        notes.append(
            "Its coefficients may differ from the effects below, which are not shrunk or "
            "curved, are adjusted for other variables, and compare patients within an environment."
        )
    if recurrence := result.recurrence:
        choice = "searched afresh" if recurrence.afresh else "chose again among the formulas found"
        notes.append(
            f"Of {recurrence.folds} folds that {choice}, {recurrence.same_form} gave its form."
        )
    yield from (_indented(note, "dim") for note in notes)
    yield from (_indented(f"Warning: {warning}", "bold yellow") for warning in result.warnings)

    relying = {rank for check in result.images for rank in check.relying if rank > 1}
    shown = [program for program in result.programs if program.rank not in relying]
    first = {program.kind: program for program in reversed(shown)}
    others = {
        name: first[kind] for kind, name in _OTHERS.items() if first.get(kind, best) is not best
    }
    losses = [f"{figure(p.loss.validation)} for {name}" for name, p in others.items()]
    constant = f"{figure(result.baseline.loss.validation)} for a constant"
    against = f"{', '.join(losses)} and {constant}" if losses else constant
    lead = "Before it was fitted to all rows, its" if result.refitted else "Its"
    yield paragraph(
        f"{lead} validation loss ({data.loss}) is {figure(best.loss.validation)}, against "
        f"{against}."
    )
    formula = first.get("formula") if best.kind != "formula" and not short else None
    if formula and not formula.reads:
        yield paragraph("The search found no short formula that does better than a constant.")
    elif formula:
        yield paragraph(f"The best short formula{_shortfall(result, formula)}:")
        yield _indented(_equation(result, formula), "bold")
    rivals = [
        program
        for program in shown[1:]
        if best.kind == program.kind == "formula"
        and program.fits_as_well
        and program.reads
        and printed_form(parse(program.program)) != printed_form(parse(best.program))
        and not best.is_shrunk
        if set(program.reads) <= set(best.reads)
    ]
    if rivals:
        yield paragraph("A formula that fits is no proof of the mechanism. These fit as well:")
        yield from (_indented(_equation(result, rival), "") for rival in rivals)
    yield from _other_role(result)
    yield from describe_shortcuts(result)


def _short_rival(result: Result) -> CandidateRecord | None:
    """The best short formula, if a network or a tangle of curves predicts a number better."""
    best = result.programs[0]
    text = best.abbreviation.formula if best.abbreviation else best.program
    is_unreadable = best.kind == "network" or (
        best.formula and not best.is_shrunk and not is_short(parse(text))
    )
    if result.data.outcome_type != "Real" or not is_unreadable:
        return None
    formulas = (c for c in result.search.candidates if c.kind == "formula" and not c.failure)
    short = [
        c
        for c in formulas
        if c.validation_loss and is_short(parse(c.program)) and leaf_names(parse(c.program))
    ]
    rival = min(short, key=lambda candidate: candidate.validation_loss or 0, default=None)
    return rival if rival and (rival.validation_loss or 0) > (best.loss.validation or 0) else None


def _without_a_law(result: Result, short: CandidateRecord) -> Iterator[RenderableType]:
    yield paragraph("No short formula fits to within the noise. The best short formula:", "yellow")
    yield paragraph(f"{result.data.predictor} = {typeset(short.program)}", "bold")
    yield paragraph(
        f"Its validation loss is {figure(short.validation_loss)}, so it"
        f"{_lost(result, short.validation_loss or 0)}. The top program, which is what predicts, is "
        "an approximation and no law:"
    )


def _other_role(result: Result) -> Iterator[RenderableType]:
    """The causal model and the best stable predictor, if they are two programs."""
    best = result.programs[0]
    other = next((program for program in result.programs[1:] if program.roles), None)
    if other and best.roles:
        own, role = best.roles[0], other.roles[0]
        yield paragraph(f"The top program is the {ROLES[own]}: it {_PURPOSES[own]}")
        yield paragraph(
            f"The {ROLES[role]} is program {other.rank}, with a validation loss of "
            f"{figure(other.loss.validation)}. It {_PURPOSES[role]}"
        )
        yield _indented(_equation(result, other), "bold")


def describe_constants(result: Result) -> Iterator[RenderableType]:
    """The top formula's constants, each with its interval and how often its term recurs."""
    if not (constants := result.programs[0].constants):
        return
    numbers = ["Constant (95% interval)"]
    if result.recurrence:
        numbers.append(f"In how many of {result.recurrence.folds} folds")
    table = new_table("Term", *numbers, right=numbers, name="constants")
    for constant in constants:
        term = typeset(constant.term) or "(intercept)"
        cells = [
            term if constant.is_coefficient else f"within {term}",
            with_interval(constant.value, constant.interval),
        ]
        if result.recurrence:
            cells.append("–" if constant.folds is None else str(constant.folds))
        add_row(table, *cells)
    yield table
    yield paragraph("The intervals take the formula's form as given.", "dim")


def describe_formulas(result: Result) -> Iterator[RenderableType]:
    """Every formula that was ranked, the smallest first."""
    formulas = [c for c in result.search.candidates if c.kind == "formula" and not c.failure]
    if len(formulas) > 1:
        numbers = ("Size", "Validation loss")
        table = new_table(*numbers, "Program", right=numbers, name="formulas")
        for formula in sorted(formulas, key=lambda formula: formula.complexity or 0):
            loss = figure(formula.validation_loss)
            add_row(table, str(formula.complexity), loss, typeset(formula.program))
        yield table


def _equation(result: Result, program: RankedProgram) -> str:
    is_in_units = program.formula or program.kind in ("formula", "mixed")
    left = result.data.predictor if is_in_units else None
    text = program.formula or program.program
    if program.abbreviation and program.rank == 1:
        text = program.abbreviation.formula
    return f"{left or result.data.outcome} = {typeset(text)}"


def _shortfall(result: Result, formula: RankedProgram) -> str:
    own = formula.loss.validation or 0.0
    if formula.fits_as_well or own <= (result.programs[0].loss.validation or 0.0):
        return " fits as well, and ranks lower by its inputs or its FID"
    return _lost(result, own)


def _lost(result: Result, own: float) -> str:
    constant, top = (s.loss.validation or 0.0 for s in (result.baseline, result.programs[0]))
    share = (own - top) / (constant - top) if constant > top else 1
    lost = "all" if share >= 1 else f"{share:.0%}" if share >= 0.01 else "under 1%"
    return f" loses {lost} of what the top program gains over a constant"


def _reading(name: str, reading: Reading) -> str:
    is_class = reading.measure == "accuracy"
    quality = f"{reading.value:.1%} right" if is_class else f"off by {reading.value:.2g} on average"
    return f"{name} = cnn({reading.image}), {quality}"


def _short(value: float | str) -> str:
    return value if isinstance(value, str) else f"{value:.10g}"


def _indented(text: str, style: str) -> RenderableType:
    return Padding(paragraph(text, style), (0, 0, 0, 2), expand=False)
