"""Shortening a formula: dropping what the data do not need, and making exponents simple."""

import math
from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np

from houdini.common.columns import Floats
from houdini.formulas.algebra import FILLED, ZERO, call, form, free, normalised
from houdini.formulas.fitting.problem import CURVES, EXPONENT_COSTS, Fit, Problem
from houdini.formulas.fitting.solver import covariance_of, fit, with_constant_fixed
from houdini.formulas.fitting.tape import Path, Tape
from houdini.language.arithmetic import (
    ONE,
    POWER,
    PRODUCT,
    SUM,
    is_call,
    operands,
    product_of,
    sum_of,
)
from houdini.language.operators import is_condition
from houdini.language.terms import Call, Number, Term, replace_at, substitute

_OPTIMISM = 0.5  # Wald's statistic overstates the loss where a formula is far from linear
_MOST_FAILURES = 4
_SURELY = 5  # standard errors from 0, or a constant that is near 1 by chance would come cheap
_MOST_LOST = 100  # nats, before refitting
_STRAIGHT = 0.9995  # the correlation of a curve with its argument


def pruned(start: Fit, problem: Problem) -> Iterator[Fit]:
    """Ever shorter formulas, each with a better score than the last. It tries by Wald tests."""
    current, failed = start, set[str]()
    while len(failed) < _MOST_FAILURES:
        untried = (term for term in _shorter(current, problem) if form(term) not in failed)
        if (term := next(untried, None)) is None:
            return
        shorter = fit(term, problem, target=current.score - problem.length(term))
        if shorter and shorter.score < current.score and shorter.length <= current.length:
            yield (current := shorter)
        else:
            failed.add(form(term))


def _shorter(current: Fit, problem: Problem) -> Iterator[Term]:
    """Shorter formulas, the most promising first."""
    tape = Tape(current.term, problem.table)
    if problem.uses("straighten"):
        yield from _least_harmful(current, _straightened(tape), problem)
    if (covariance := covariance_of(tape, problem)) is None:
        return
    options = []
    for position, value in _simple_values(tape, covariance, problem):
        index = tape.free[position]
        loss = (tape.values[index] - value) ** 2 / covariance[position, position] / 2
        if _OPTIMISM * loss < current.length:
            term = normalised(replace_at(current.term, tape.steps[index].path, Number(value)))
            if _OPTIMISM * loss < (saved := current.length - problem.length(term)):
                options.append((loss - saved, position, value))
    for _, position, value in sorted(options):
        yield with_constant_fixed(tape, covariance, position, value, problem)
    steps = filter(tape.is_in_hole, tape.steps)
    merged = ((step.path, part) for step in steps for part in _merged(step.term, problem))
    if problem.uses("merge"):
        yield from _least_harmful(current, merged, problem)


def _least_harmful(
    current: Fit, replacements: Iterable[tuple[Path, Term]], problem: Problem
) -> list[Term]:
    """The formula with each replacement that loses little, the least first."""
    terms = (normalised(replace_at(current.term, path, part)) for path, part in replacements)
    lost = {term: problem.loss(term) - current.loss for term in terms}
    return sorted((term for term in lost if lost[term] < _MOST_LOST), key=lost.__getitem__)


def _merged(term: Term, problem: Problem) -> Iterator[Term]:
    """The term without one of its parts, or with two of them made one."""
    if is_call(term, "and"):
        for rest in combinations(term.args, len(term.args) - 1):
            yield call("and", *rest) if len(rest) > 1 else rest[0]
    if is_call(term, PRODUCT):
        for test in filter(is_condition, term.args):
            yield product_of(factor for factor in term.args if factor is not test)
    if is_call(term, "if"):
        test, *sides = term.args
        yield from sides
        if sides[0] == ZERO and (opposite := problem.opposite(test)):
            yield call(PRODUCT, opposite, sides[1])
        then, otherwise = ({form(s): s for s in operands(side, SUM)} for side in sides)
        for key in then if len(then) + len(otherwise) > 2 else ():
            if key in otherwise:
                apart = (
                    sum_of(s for k, s in side.items() if k != key) for side in (then, otherwise)
                )
                yield call(SUM, then[key], call("if", test, *apart))
    if not is_call(term, SUM):
        return
    for summand in term.args:  # one without a constant has no Wald test
        first = operands(summand, PRODUCT)[0]
        # The 1 of `a * (1 + c * b)` drifts to nothing, as `a` shrinks and `c` grows.
        if not isinstance(first, Number) or (not first.is_free and problem.uses("drift")):
            yield sum_of(other for other in term.args if other is not summand)
    parts = [(s, f) for s in term.args for f in operands(s, PRODUCT) if is_condition(f)]
    for (one, test), (other, rival) in combinations(parts, 2):
        if (
            one is not other
            and operands(test, "and") == (test,)
            and _subject(test) == _subject(rival)
        ):
            sides = [substitute(one, {test: ONE}), substitute(other, {rival: ONE})]
            others = (s for s in term.args if s is not one and s is not other)
            yield sum_of([*others, call("if", test, *sides)])


def _straightened(tape: Tape) -> Iterator[tuple[Path, Term]]:
    """A line for each curve that hardly bends, such as `exp(0.01 * u)`.

    No Wald test finds it, as the curve's inner and outer coefficients make up for each other.
    """
    for step, curve in zip(tape.steps, tape.values, strict=True):
        if step.name in (*CURVES, POWER) and tape.is_in_hole(step) and np.ndim(curve):
            inner = np.broadcast_to(tape.values[step.arguments[0]], curve.shape)
            (variance, covariance), (_, curve_variance) = np.cov(inner, curve)
            if covariance**2 > _STRAIGHT**2 * variance * curve_variance:
                slope = covariance / variance
                line = call(PRODUCT, free(slope), tape.term(step.arguments[0]))
                yield step.path, call(SUM, line, free(np.mean(curve - slope * inner)))


def _subject(test: Term) -> Term:
    assert isinstance(test, Call)
    return test.args[0]


def _simple_values(tape: Tape, covariance: Floats, problem: Problem) -> Iterator[tuple[int, float]]:
    """For the constants in holes, values that shorten the formula."""
    likelihood = problem.likelihood
    parents = {argument: step for step in tape.steps for argument in step.arguments}
    for position, index in enumerate(tape.free):
        if not tape.is_in_hole(tape.steps[index]):
            continue
        is_intercept = parents[index].name == SUM and parents[index].path == (0,)
        if is_intercept and likelihood.needs_intercept and likelihood.is_logarithmic:
            continue  # a law of physics may have none, but even odds are nothing special
        if parents[index].name == POWER:
            value = tape.values[index]
            nearest = sorted([0, 1, *EXPONENT_COSTS], key=lambda simple: abs(simple - value))
            yield from ((position, simple) for simple in nearest[:2])
        elif parents[index].name in (SUM, PRODUCT, "if"):
            yield position, ZERO.value
        # A user's sketch, or a law's own units, may leave a part with no need of a coefficient.
        size, error = abs(tape.values[index]), math.sqrt(abs(covariance[position, position]))
        is_unit = problem.is_law and problem.uses("units") and max(0.5, _SURELY * error) < size < 2
        is_sketched = parents[index].name == PRODUCT and tape.steps[-1].name != FILLED
        if is_sketched or (is_unit and parents[index].name in (SUM, PRODUCT)):
            yield position, math.copysign(1, tape.values[index])
