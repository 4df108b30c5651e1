"""One regression to find a formula for, and the description length that scores a formula."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from houdini.common.columns import Floats
from houdini.formulas.algebra import FILLED, among, form, is_known
from houdini.formulas.fitting.tape import Atoms, Tape
from houdini.language.arithmetic import FIELD, POWER, PRODUCT, SUM, is_call, is_negative, operands
from houdini.language.lists.terms import (
    ACC,
    ITEM,
    PAIR,
    has_item_formula,
    is_summary,
    outer_subterms,
)
from houdini.language.operators import OPERATIONS, OPERATORS, WITH_FORMULAS, is_condition
from houdini.language.terms import Call, Levels, Number, Quoted, Term, subterms
from houdini.regression.likelihoods import Hyperbolic, Likelihood, LikelihoodState

CURVES = tuple(name for name, operation in OPERATIONS.items() if operation.is_curve)
_DOUBTFUL, _HIGHEST_POWERS = ("sin", "cos", "missing"), {False: 3, True: 5}  # the second in a law
_READABLE_NUMBERS = 14  # each further one needs as much evidence as a wave
_PRIOR_SPREAD, _MOST_REMEMBERED = 5, 2**14
_SIDES = [Levels((side,)) for side in PAIR]
_OPPOSITES = {">": "<=", "<=": ">"}

# What each part of a formula adds to its description length, in nats.
_OPERAND_COST, _NESTING_COST, _FREE_POWER_COST = 0.7, 3.0, 2.5
_FACTOR_COST, _BRACKET_COST, _REPEAT_COST = 1.5, 3.0, 1.5
_DOUBT, _DOUBT_A_ROW, _DOUBT_IN_A_LAW = 10.0, 0.005, 1.0
_LAW = 1.15  # nats a row over a constant, which leaves a tenth of the variance
_NOISE_FLOORS = (0.003, 0.1, 1)  # for relative noise, as shares of the typical value
_TIE_BREAK = 0.01  # so that a flag is tested for being true
EXPONENT_COSTS = {-1: 2.0, 2: 2.6, 0.5: 3.0, -2: 3.0, -0.5: 3.2, 3: 3.6}
EXPONENT_COSTS |= dict.fromkeys((-3, 4, -4, 1.5, -1.5), 4.0)


@dataclass(frozen=True)
class Problem:
    """One regression: its rows, its likelihood, and what formulas may read."""

    table: Atoms
    likelihood: Likelihood
    inputs: int
    """How many there are to choose among."""
    levels: Mapping[Term, tuple[str, ...]] = field(default_factory=dict)
    """The levels of each variable whose sets of levels may be changed."""

    design_effect: float = 1.0
    """How many rows count as one, where they share groups."""
    off: frozenset[str] = frozenset()
    """The moves of the search that are switched off, to measure what each gains."""
    is_law: bool = False
    """Whether a formula is known to leave little noise. Waves and poles are then ordinary."""

    def uses(self, move: str) -> bool:
        return move not in self.off

    def leaves_little_noise(self, loss: float) -> bool:
        """Whether a formula with this loss explains nearly all of a number."""
        if not isinstance(likelihood := self.likelihood, Hyperbolic):
            return False
        weights = None if likelihood.spreads is None else likelihood.spreads**-2
        constant = self.state(np.full(self.table.rows, np.average(likelihood.y, weights=weights)))
        gain = -constant.log_likelihood - loss if constant else 0.0
        return gain > _LAW * self.table.rows / self.design_effect

    def with_relative_noise(self, term: Term) -> "Problem | None":
        """With noise in proportion to a law's values, if its errors clearly show that."""
        likelihood, sizes = self.likelihood, np.abs(self.table.values(term))
        if not (
            isinstance(likelihood, Hyperbolic) and self.uses("relative") and np.median(sizes) > 0
        ):
            return None
        spreads = (sizes + floor * np.median(sizes) for floor in _NOISE_FLOORS)
        options = (replace(self, likelihood=Hyperbolic(likelihood.y, each)) for each in spreads)
        best = min(options, key=lambda option: option.loss(term))
        is_clear = (
            likelihood.spreads is None and best.loss(term) < self.loss(term) - self.constant_cost
        )
        return best if is_clear and best.leaves_little_noise(best.loss(term)) else None

    @cached_property
    def doubt_cost(self) -> float:
        """What a wave or a pole must gain. With many rows, even an imitation gains much."""
        return _DOUBT + _DOUBT_A_ROW * self.likelihood.information / self.design_effect

    @cached_property
    def constant_cost(self) -> float:
        return max(2.0, math.log(max(self.likelihood.information, 1)) / 2)

    @property
    def intercept_cost(self) -> float:
        return self.constant_cost if self.likelihood.needs_intercept else 0.0

    @cached_property
    def input_cost(self) -> float:
        return math.log(max(self.inputs, 1)) / 2

    def length(self, term: Term) -> float:
        """The nats that it takes to write the term down."""
        if (nats := self._lengths.get(term)) is None:
            if len(self._lengths) > _MOST_REMEMBERED:
                self._lengths.clear()
            nats = self._lengths[term] = self._length(term)
        return nats

    @cached_property
    def _lengths(self) -> dict[Term, float]:
        return {}

    def _length(self, term: Term) -> float:
        if is_known(term):
            return self.table.registry[term.name].nats + self.constant_cost * _free_in(term)
        if isinstance(term, Number):
            return self.constant_cost * term.is_free
        if isinstance(term, Levels):
            return 0.0
        if term in (ITEM, ACC):
            return _OPERAND_COST
        if not isinstance(term, Call) or not term.args or not self._is_operator(term):
            return _OPERAND_COST + self.input_cost
        return self._own_cost(term) + sum(map(self.length, term.args))

    def _own_cost(self, term: Call) -> float:
        last = term.args[-1]
        if term.name == FILLED:
            # A first input pays in full for having been chosen among many, so noise gets none.
            # A second use of a variable costs extra, since it often corrects a wrong form.
            named = [part for part in outer_subterms(last) if self._is_number(part)]
            repeats = len(named) - len(set(named))
            cost = self.input_cost * (not isinstance(last, Number)) + _REPEAT_COST * repeats
            numbers = sum(isinstance(part, Number) for part in subterms(last))
            # With few rows, each constant flatters the fit more than the last, as in AICc.
            fitted = _free_in(last)
            cost += fitted * (fitted + 1) / max(self.table.rows - fitted - 1, 0.01)
            return cost + self.doubt_cost * max(numbers - _READABLE_NUMBERS, 0)
        if term.name == PRODUCT:
            factors = [factor for factor in term.args if not isinstance(factor, Number)]
            return _FACTOR_COST * max(len(factors) - 1, 0) + sum(map(_bracket_cost, factors))
        if term.name == POWER and isinstance(last, Number):
            cost = _FREE_POWER_COST if last.is_free else EXPONENT_COSTS.get(last.value, 4.0)
            cost += _bracket_cost(term.args[0])
            # Dividing by a difference puts a pole near the data, which is seldom really there.
            is_difference = len(set(map(is_negative, operands(term.args[0], SUM)))) > 1
            if abs(last.value) > _HIGHEST_POWERS[self.is_law]:
                return cost + self.doubt_cost
            is_doubtful = last.value < 0 and is_difference
            return cost + self._oddity_cost if is_doubtful else cost
        if term.name == SUM:
            return _OPERAND_COST * sum(isinstance(s, Number) and not s.is_free for s in term.args)
        if term.name == FIELD:
            return self.input_cost * (last not in _SIDES)
        if isinstance(last, Levels):
            levels = self.levels.get(term.args[0], last.names)
            tie_break = _TIE_BREAK * (levels[0] in last.names)
            return len(last.names) * math.log(max(len(levels) - 1, 1)) + tie_break
        if has_item_formula(term):
            return WITH_FORMULAS[term.name].nats
        operator = self.table.registry[term.name]
        if operator is not OPERATORS.get(term.name):
            return 0.0  # a user's own function is likely to be the right one
        inner = (part for argument in term.args for part in subterms(argument))
        nested = sum(is_call(part, *CURVES) for part in inner) if term.name in CURVES else 0
        doubt = self._oddity_cost if term.name in _DOUBTFUL else 0.0
        return operator.nats + _NESTING_COST * nested + doubt

    @property
    def _oddity_cost(self) -> float:
        return _DOUBT_IN_A_LAW if self.is_law else self.doubt_cost

    def _is_number(self, term: Term) -> bool:
        is_variable = isinstance(term, Quoted) or (isinstance(term, Call) and not term.args)
        return (is_variable or is_summary(term)) and term not in self.levels

    def _is_operator(self, term: Call) -> bool:
        return term.name == FILLED or not self.table.registry[term.name].is_network

    def opposite(self, test: Term) -> Term | None:
        """The condition that holds where a comparison or a set of levels does not."""
        if is_call(test, *_OPPOSITES):
            return replace(test, name=_OPPOSITES[test.name])
        if is_call(test, "in") and isinstance(levels := test.args[1], Levels):
            others = [n for n in self.levels.get(test.args[0], ()) if n not in levels.names]
            return among(test.args[0], *others) if others else None
        return None

    def state(self, predictor: Floats) -> LikelihoodState | None:
        """The likelihood at a formula's values, or None if they are not all finite."""
        if not np.isfinite(predictor.sum()):
            return None
        state = self.likelihood.at(predictor)
        if self.likelihood.is_logarithmic:
            # A vague prior on the predictor's size keeps it finite where classes are separated.
            centred = predictor - predictor.mean() * (not self.likelihood.needs_intercept)
            precision = 1 / (len(predictor) * _PRIOR_SPREAD**2)
            state = replace(
                state,
                log_likelihood=state.log_likelihood - precision * float(centred @ centred) / 2,
                residuals=state.residuals - precision * centred,
                weights=state.weights + precision,
            )
        if (factor := self.design_effect) > 1:
            parts = state.log_likelihood / factor, state.residuals / factor, state.weights / factor
            state = LikelihoodState(*parts, predictor)
        return state if math.isfinite(state.log_likelihood) else None

    def loss(self, term: Term) -> float:
        state = self.state(self.table.values(term))
        return -state.log_likelihood if state else math.inf

    def design(self, tape: Tape) -> Floats:
        """The tape's Jacobian, with a last row for any intercept that the likelihood absorbs."""
        jacobian = tape.jacobian()
        if self.likelihood.needs_intercept:
            return jacobian
        return np.vstack([jacobian, np.ones(self.table.rows)])


def _free_in(term: Term) -> int:
    return sum(isinstance(part, Number) and part.is_free for part in subterms(term))


def _bracket_cost(factor: Term) -> float:
    """A sum in a product or a power is hard to read and imitates much, unless it only shifts."""
    summands = [s for s in operands(factor, SUM) if not isinstance(s, Number)]
    tests = sum(is_condition(part) for s in summands for part in operands(s, PRODUCT))
    return _BRACKET_COST * (len(summands) - 1 + 2 * tests) if is_call(factor, SUM) else 0.0


@dataclass(frozen=True)
class Fit:
    """A formula with fitted constants. `loss` is its negative log-likelihood."""

    term: Term
    loss: float
    length: float
    is_shrunk: bool = False
    """Whether its constants are final, and not those of maximum likelihood."""

    @property
    def score(self) -> float:
        """The description length of the formula and the outcomes together. Lower is better."""
        return self.loss + self.length

    @cached_property
    def form(self) -> str:
        return form(self.term)
