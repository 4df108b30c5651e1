"""Fitting a formula's constants by maximum likelihood."""

import math

import numpy as np

from houdini.common.columns import Floats
from houdini.formulas.algebra import normalised
from houdini.formulas.fitting.conditions import with_best_conditions
from houdini.formulas.fitting.problem import Fit, Problem
from houdini.formulas.fitting.tape import Tape, finite
from houdini.language.terms import Number, Term, replace_at
from houdini.regression.likelihoods import LikelihoodState

_ITERATIONS = 25
_CONVERGED = 0.03  # nats
_RIDGE = 1e-14  # so small that a timestamp can still be told from the intercept
_DAMPING = (0.0, 1e-4, 1e-2, 1.0, 1e2)
_SCANS = 3


def fit(
    term: Term, problem: Problem, iterations: int = _ITERATIONS, target: float = math.inf
) -> Fit | None:
    """Fit the free constants, starting from their values. None if the formula is not finite.

    It gives up early if the loss does not look like getting down to `target`.
    """
    for scans_left in reversed(range(_SCANS)):
        tape = Tape(term, problem.table)
        if (state := _maximise(tape, problem, iterations, target)) is None or tape.has_pole():
            return None
        term = tape.term()
        if not scans_left or (rescanned := with_best_conditions(tape, state, problem)) is None:
            break
        term = rescanned
    assert state
    # The normal form splits roots and logarithms of products, which fails for negative factors.
    normal = normalised(term)
    loss = -state.log_likelihood if normal == term else problem.loss(normal)
    return Fit(normal, loss, problem.length(normal)) if math.isfinite(loss) else None


def inverse(information: Floats, damping: Floats | float = 0.0) -> Floats:
    """The inverse of an information matrix, whatever the units of its constants."""
    scales = np.sqrt(information.diagonal())
    scales = np.where(scales > 0, scales, 1.0)
    units = np.outer(scales, scales)
    scaled = finite(information / units) + np.eye(len(scales)) * (_RIDGE + damping)
    try:
        inverted: Floats = np.linalg.inv(scaled) / units
    except np.linalg.LinAlgError:  # rounding has cancelled so small a ridge
        inverted = np.linalg.pinv(scaled, hermitian=True) / units
    return inverted


def _maximise(
    tape: Tape, problem: Problem, iterations: int, target: float
) -> LikelihoodState | None:
    """Levenberg–Marquardt with variable projection. It leaves the best constants on the tape."""
    if (state := problem.state(tape.output)) is None or not tape.free:
        return state
    design, count, level = problem.design(tape), len(tape.free), 0
    linear, linear_steps = np.ones(len(design), dtype=bool), tape.linear_constants()
    linear[:count] = [step in linear_steps for step in tape.free]
    constants, predictor, is_curved = tape.constants, tape.output, not linear.all()
    for iteration in range(iterations):
        weighted = design * state.weights
        information, gradient = weighted @ design.T, design @ state.residuals
        if gradient @ inverse(information) @ gradient < _CONVERGED:
            break
        working = state.weights * predictor + state.residuals
        for level in range(max(level - 1, 0), len(_DAMPING)):  # noqa: B020
            # Damping the linear constants too ends any overshoot of a Newton step.
            damping = np.where(linear & (_DAMPING[level] < 1), 0.0, _DAMPING[level])
            step = (inverse(information, damping) @ gradient)[:count]
            tried, moved = constants + step, predictor + step @ design[:count]
            if is_curved:
                tape.constants = tried
                moved = tape.output
                if _DAMPING[level] < 1 and linear.any() and np.isfinite(moved.sum()):
                    basis = problem.design(tape)[linear]
                    shift = np.zeros(len(linear))
                    shift[linear] = inverse((basis * state.weights) @ basis.T) @ (
                        basis @ (working - state.weights * moved)
                    )
                    tried, moved = tried + shift[:count], moved + shift[linear] @ basis
            if (new := problem.state(moved)) and new.log_likelihood > state.log_likelihood:
                break
        else:
            break
        assert new
        gain = new.log_likelihood - state.log_likelihood
        constants, predictor, state = tried, moved, new
        is_hopeless = iteration > 0 and -state.log_likelihood - 4 * gain > target
        if gain < _CONVERGED or is_hopeless:
            break
        if is_curved:
            tape.constants = constants
            design = problem.design(tape)
    tape.constants = constants
    return state


def covariance_of(tape: Tape, problem: Problem) -> Floats | None:
    """`[free, free]`: the estimated covariance of the constants. None if it is not finite."""
    if not tape.free or (state := problem.state(tape.output)) is None:
        return None
    design, count = problem.design(tape), len(tape.free)
    return inverse((design * state.weights) @ design.T)[:count, :count]


def with_constant_fixed(
    tape: Tape, covariance: Floats, position: int, value: float, problem: Problem
) -> Term:
    """The formula with one constant fixed, and the others moved to make up for it if that helps."""
    constants, path = tape.constants, tape.steps[tape.free[position]].path
    shift = (value - constants[position]) / covariance[position, position]
    tape.constants = constants + shift * covariance[position]
    compensated = tape.term()
    tape.constants = constants
    options = (replace_at(term, path, Number(value)) for term in (tape.term(), compensated))
    return min(map(normalised, options), key=problem.loss)
