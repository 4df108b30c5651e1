"""Rounding a formula's constants as far as the data allow."""

import math
from collections.abc import Iterator

from houdini.language.arithmetic import PRODUCT
from houdini.language.terms import Number, Term, replace_at
from houdini.synthesis.formulas.fitting.conditions import profiles
from houdini.synthesis.formulas.fitting.problem import Problem
from houdini.synthesis.formulas.fitting.solver import covariance_of, fit, with_constant_fixed
from houdini.synthesis.formulas.fitting.tape import Tape

_MOST_DIGITS = 12
# The nats of likelihood that rounding may cost, by how many fewer digits it leaves than the data
# determine. A number that is much rounder than it needs to be is unlikely to be near by chance.
_ALLOWANCES = (0.12, 0.3, 2.5, 5.0)
_UNIT_ALLOWANCE = 2.0  # for a coefficient of 1, which need not be written


def rounded(term: Term, problem: Problem) -> Term:
    """Round each free constant in turn, and refit the others to make up for it."""
    while (shorter := _with_one_rounded(Tape(term, problem.table), problem)) is not None:
        term = shorter
    return term


def significant(value: float, digits: int) -> float:
    return float(f"{value:.{digits - 1}e}")


def _with_one_rounded(tape: Tape, problem: Problem) -> Term | None:
    if (state := problem.state(tape.output)) is None:
        return None
    term, loss = tape.term(), -state.log_likelihood
    if profile := next(profiles(tape, state), None):
        middle = profile.quantile(0.5)
        error = (profile.quantile(0.84) - profile.quantile(0.16)) / 2
        tried = (
            (replace_at(term, profile.path, Number(value)), allowance)
            for value, allowance in _roundings(middle, error, False)
        )
        exact = replace_at(term, profile.path, Number(significant(middle, _MOST_DIGITS)))
        limit = problem.loss(exact)
        return next((t for t, allowance in tried if problem.loss(t) <= limit + allowance), exact)
    if (covariance := covariance_of(tape, problem)) is None:
        return None
    # The linear constants go last, as they make up best for the others.
    linear = tape.linear_constants()
    position = min(range(len(tape.free)), key=lambda position: tape.free[position] in linear)
    index = tape.free[position]
    is_coefficient = any(s.name == PRODUCT and index in s.arguments for s in tape.steps)
    value, error = float(tape.values[index]), math.sqrt(abs(covariance[position, position]))
    for short, allowance in _roundings(value, error, is_coefficient):
        refitted = fit(with_constant_fixed(tape, covariance, position, short, problem), problem)
        if refitted and refitted.loss <= loss + allowance:
            return refitted.term
    return replace_at(term, tape.steps[index].path, Number(significant(value, _MOST_DIGITS)))


def _roundings(value: float, error: float, is_coefficient: bool) -> Iterator[tuple[float, float]]:
    """Ever longer roundings that are near enough, each with the loss that it may cost."""
    determined = math.log10(abs(value) / error) if value and 0 < error < math.inf else 0
    seen = set()
    for digits in range(1, _MOST_DIGITS):
        spare = min(max(math.floor(determined + 1.5) - digits, 0), len(_ALLOWANCES) - 1)
        short, allowance = significant(value, digits), _ALLOWANCES[spare]
        if is_coefficient and abs(short) == 1:
            allowance = max(allowance, _UNIT_ALLOWANCE)
        if short not in seen and not abs(short - value) > error * math.sqrt(2 * allowance):
            seen.add(short)
            yield short, allowance
