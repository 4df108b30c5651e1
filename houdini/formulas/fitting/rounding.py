"""Rounding a formula's constants as far as the data allow."""

import math
from collections.abc import Iterator

from houdini.formulas.fitting.conditions import profiles
from houdini.formulas.fitting.problem import Problem
from houdini.formulas.fitting.solver import covariance_of, fit, with_constant_fixed
from houdini.formulas.fitting.tape import Tape
from houdini.language.terms import Number, Term, replace_at

_MOST_DIGITS = 12
_LEAST_ALLOWANCE, _MOST_ALLOWANCE = 0.12, 5.0  # the nats of likelihood that one rounding may cost
_CHANCE_WIDTH = 7  # in standard errors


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
            for value, allowance in _roundings(middle, error)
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
    value, error = float(tape.values[index]), math.sqrt(abs(covariance[position, position]))
    for short, allowance in _roundings(value, error):
        refitted = fit(with_constant_fixed(tape, covariance, position, short, problem), problem)
        if refitted and refitted.loss <= loss + allowance:
            return refitted.term
    return replace_at(term, tape.steps[index].path, Number(significant(value, _MOST_DIGITS)))


def _roundings(value: float, error: float) -> Iterator[tuple[float, float]]:
    """Ever longer roundings that are near enough, each with the loss that it may cost.

    A number far rounder than the data determine is unlikely to be near by chance, so may cost more.
    """
    if not value or not 0 < error < math.inf:
        yield significant(value, 2), _LEAST_ALLOWANCE
        return
    for digits in range(1, _MOST_DIGITS):
        short = significant(value, digits)
        step = 10.0 ** (math.floor(math.log10(abs(short))) + 1 - digits)
        evidence = math.log(step / error / _CHANCE_WIDTH)
        allowance = min(max(evidence, _LEAST_ALLOWANCE), _MOST_ALLOWANCE)
        reach = max(math.sqrt(2 * allowance), 2 * evidence)  # in standard errors, which are rough
        if (digits > 1 or evidence > 0) and abs(short - value) <= reach * error:
            yield short, allowance
