"""Intervals for the constants of the top formula."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from houdini.common.columns import Indices
from houdini.common.thinning import thinned
from houdini.formulas.algebra import call, coefficient_and_factors, free, freed
from houdini.formulas.fitting.problem import Problem
from houdini.formulas.fitting.solver import covariance_of
from houdini.formulas.fitting.tape import Tape
from houdini.language.arithmetic import PRODUCT, SUM, is_call, operands, product_of
from houdini.language.registry import Node, Registry
from houdini.language.syntax.printer import show
from houdini.language.terms import Hole, Term
from houdini.runs.result import Constant
from houdini.synthesis.formula_search.inputs import SharedAtoms
from houdini.synthesis.training.data import TrainingData

_MOST_ROWS = 50_000


def linear_predictors(formula: Term, data: TrainingData) -> tuple[TrainingData, list[Term]]:
    """The formula's part for each regression, and the data with the targets that they are for."""
    if is_call(formula, "ordinal"):  # whose thresholds the likelihood finds for itself
        formula = replace(formula, args=(formula.args[0], *[Hole()] * len(formula.args[1:])))
    parts = None if data.known is not None else data.outcome.formula_parts(data.targets, formula)
    return (replace(data, targets=parts[0]), parts[1]) if parts else (data, [])


def constants_of(
    formula: Node, is_shrunk: bool, data: TrainingData, rows: Indices, registry: Registry
) -> Iterator[Constant]:
    """Wald intervals, given the formula's form. Thresholds and exponents count as its form."""
    data, parts = linear_predictors(formula.term, data)
    rows = thinned(data.informative(rows), _MOST_ROWS, data.outcome.cases())
    atoms = SharedAtoms(data, registry, rows)
    for part, response in zip(parts, data.outcome.formula_regressions(data.targets), strict=False):
        own = response.rows(rows)
        problem = Problem(atoms.on(own), response.likelihood(own), 1, {}, data.design_effect)
        with np.errstate(all="ignore"):
            problem = problem.with_relative_noise(part) or problem
        summands = operands(part, SUM)
        freed_summands = [_with_free_constants(summand, is_shrunk) for summand in summands]
        tape = Tape(call(SUM, *freed_summands), problem.table)
        with np.errstate(all="ignore"):
            covariance = covariance_of(tape, problem)
        for position, index in enumerate(tape.free if covariance is not None else ()):
            assert covariance is not None
            path, value = tape.steps[index].path, float(tape.values[index])
            margin = 1.96 * float(np.sqrt(abs(covariance[position, position])))
            factors = coefficient_and_factors(summands[path[0]])[1]
            yield Constant(
                term=show(product_of(factors)) if factors else "",
                is_coefficient=len(path) == 1
                or (path[1:] == (0,) and is_call(freed_summands[path[0]], PRODUCT)),
                value=value,
                interval=(value - margin, value + margin),
            )


def _with_free_constants(summand: Term, is_shrunk: bool) -> Term:
    """In a shrunken formula, the numbers inside a term were not fitted."""
    coefficient, factors = coefficient_and_factors(summand)
    if not is_shrunk and factors and coefficient.value == 1 and freed(summand) != summand:
        return freed(summand)  # whose own constants give it a scale
    inner = factors if is_shrunk else map(freed, factors)
    return product_of([free(coefficient.value), *inner])
