"""The formula for many weak causes: every input shrunk, with the curves that earn their place.

The coefficients share a normal prior whose width the data choose. The formula's score is then its
negative log marginal likelihood, in the same nats as that of a formula from the search.
"""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from houdini.common.columns import Flags, Floats
from houdini.formulas.algebra import FILLED, among, call, free
from houdini.formulas.fitting.problem import Fit, Problem
from houdini.formulas.fitting.rounding import significant
from houdini.formulas.fitting.solver import inverse
from houdini.formulas.fitting.tape import Atoms
from houdini.formulas.structure.features import Feature, Input
from houdini.language.arithmetic import POWER, PRODUCT, SUM, is_call, sum_of
from houdini.language.operators import is_condition
from houdini.language.syntax.printer import show
from houdini.language.terms import Number, Term, subterms

_PRICE = 0.9  # nats, which pure noise gains by shrinkage in about one study of fifteen
_LOG_PRICE = 1.0  # for reading a number on a logarithmic scale
_PRODUCT_PRICE = 3.0  # beyond its length, since there are many pairs and few interact
_WIDTHS = np.geomspace(0.1, 1e5, 40)  # the prior's variance, in squared standard errors
_MOST_TERMS, _MOST_CURVED, _MOST_PAIRED = 400, 16, 8
_OPTIONS_FITTED, _NEWTON_STEPS = 3, 12
_SHORT, _NEGLIGIBLE = 20, 0.05  # a short formula's numbers, and the share of the gain it may cost
_LEAST_SPREAD = 0.5  # of a level's indicator, so that a rare level is not expected to matter more


@dataclass(frozen=True, eq=False)
class _Regressor:
    term: Term
    values: Floats
    """Centred, and divided by `scale`."""
    centre: float
    scale: float
    is_shrunk: bool
    price: float


@dataclass(frozen=True, eq=False)
class _Ridge:
    """A fitted model. The first of its coefficients is the intercept."""

    regressors: Sequence[_Regressor]
    coefficients: Floats
    covariance: Floats
    residuals: Floats
    weights: Floats
    loss: float
    score: float


def additive_formula(
    problem: Problem,
    inputs: Sequence[Input],
    required: Sequence[Term] = (),
    offered: Sequence[Term] = (),
    is_allowed: Callable[[Term], bool] = lambda term: True,
    offenders: Callable[[Term], list[Term]] = lambda term: [],
) -> Fit | None:
    """The best such formula, with rounded constants.

    `offered` are further terms to try. `offenders` gives the variables in which a formula moves the
    wrong way.
    """
    fixed = list(_regressors(required, problem, is_shrunk=False))
    plain = [term for term in linear_terms(inputs, problem.table) if term not in required]
    shrunk = _strongest(list(_regressors(filter(is_allowed, plain), problem)), problem)
    if not shrunk or (model := _fitted([*fixed, *shrunk], problem)) is None:
        return None
    while model and (wrong := offenders(_written(model, problem))):
        own = [r for r in model.regressors if r.is_shrunk and wrong[0] in subterms(r.term)]
        if not own:
            return None
        alone = (r for r in own if offenders(_written(model, problem, only=r)))
        dropped = next(alone, own[0])
        model = _fitted([r for r in model.regressors if r is not dropped], problem, model)
    if model is None:
        return None
    by_strength = _numbers(inputs, model)
    logs = {x: r for x in by_strength for r in _regressors(_log(x, problem), problem)}
    logs = {x: replace(r, price=_LOG_PRICE) for x, r in logs.items() if is_allowed(r.term)}
    curves = filter(is_allowed, [*offered, *_curves(by_strength, model, problem)])
    extras = list(_regressors(curves, problem, is_shrunk=False))
    while better := next(
        (m for m in _improved(model, logs, extras, problem) if not offenders(_written(m, problem))),
        None,
    ):
        model = better
    short = _shortened(model, fixed, problem)
    model = model if offenders(_written(short, problem)) else short
    term = _written(model, problem)
    return Fit(term, model.loss, model.score - model.loss, is_shrunk=True)


def linear_terms(inputs: Sequence[Input], table: Atoms) -> Iterator[Term]:
    """Each number, each step of ordered levels, and each other level but the commonest."""
    for given in (given for given in inputs if given.is_combined):
        term, levels = given.term, given.levels
        if not levels or (given.is_ordered and given.is_number):
            yield term
        elif given.is_ordered:
            yield from (among(term, *levels[cut:]) for cut in range(1, len(levels)))
        else:
            shares = [table.values(among(term, level)).mean() for level in levels]
            reference = levels[int(np.argmax(shares)) if len(levels) > 2 else 0]
            yield from (among(term, level) for level in levels if level != reference)


def _regressors(
    terms: Iterable[Term], problem: Problem, is_shrunk: bool = True
) -> Iterator[_Regressor]:
    for term in terms:
        values = problem.table.values(term)
        if not 0 < (scale := float(values.std())) < math.inf or not np.ptp(values):
            continue
        if is_condition(term):
            scale = max(scale, _LEAST_SPREAD)
        price = 0.0 if is_shrunk else problem.constant_cost + problem.length(term)
        if not is_shrunk and is_call(term, PRODUCT):
            price += _PRODUCT_PRICE
        centre = float(values.mean())
        yield _Regressor(term, (values - centre) / scale, centre, scale, is_shrunk, price)


def _strongest(regressors: list[_Regressor], problem: Problem) -> list[_Regressor]:
    """Of too many, those that go most with the outcome. The choice among the rest is paid for."""
    if len(regressors) <= _MOST_TERMS or (null := _fitted([], problem)) is None:
        return regressors
    regressors.sort(key=lambda regressor: -abs(regressor.values @ null.residuals))
    price = 1 + math.log(len(regressors) / _MOST_TERMS)
    return [replace(regressor, price=price) for regressor in regressors[:_MOST_TERMS]]


def _numbers(inputs: Sequence[Input], model: _Ridge) -> list[Term]:
    """The numbers that could be curved, the most important first."""
    sizes = dict(
        zip((r.term for r in model.regressors), np.abs(model.coefficients[1:]), strict=True)
    )
    numbers = [given.term for given in inputs if given.is_number and given.term in sizes]
    return sorted(numbers, key=lambda term: -sizes[term])[:_MOST_CURVED]


def _log(x: Term, problem: Problem) -> list[Term]:
    """Its logarithm, shifted if it has zeros."""
    values = problem.table.values(x)
    if values.min() < 0 or len(np.unique(values)) < 5:
        return []
    if values.min() > 0:
        return [call("log", x)]
    shift = significant(float(np.quantile(values[values > 0], 0.25)), 1)
    return [call("log", call(SUM, x, Number(shift)))]


def _curves(numbers: Sequence[Term], model: _Ridge, problem: Problem) -> Iterator[Term]:
    """Squares, bends at the quartiles, and products of the most important terms."""

    def shifted(x: Term, by: float) -> Term:
        return call(SUM, x, Number(-significant(by, 2))) if by else x

    for x in numbers:
        values = problem.table.values(x)
        if len(np.unique(values)) > 4:
            yield call(POWER, shifted(x, float(values.mean())), Number(2))
            yield from (call("hinge", shifted(x, cut)) for cut in Feature(x, values).quantiles(3))
    order = np.argsort(-np.abs(model.coefficients[1:]), kind="stable")[:_MOST_PAIRED]
    factors = [model.regressors[index] for index in order]
    centred = [r.term if is_condition(r.term) else shifted(r.term, r.centre) for r in factors]
    yield from (call(PRODUCT, *pair) for pair in combinations(centred, 2))


def _fitted(
    regressors: Sequence[_Regressor], problem: Problem, start: _Ridge | None = None
) -> _Ridge | None:
    """Newton's method, which at each step also chooses the prior's width."""
    design = np.vstack([np.ones(problem.table.rows), *(r.values for r in regressors)])
    is_shrunk = np.array([False, *(r.is_shrunk for r in regressors)])
    known = dict(zip(start.regressors, start.coefficients[1:], strict=True)) if start else {}
    beta = np.array(
        [start.coefficients[0] if start else 0, *(known.get(r, 0.0) for r in regressors)]
    )
    for _ in range(_NEWTON_STEPS):
        if (state := problem.state(beta @ design)) is None:
            return None
        information, gradient = (design * state.weights) @ design.T, design @ state.residuals
        precision, occam = _prior(information, gradient + information @ beta, is_shrunk)
        covariance = inverse(information + np.diag(precision * is_shrunk))
        gradient -= precision * is_shrunk * beta
        step = covariance @ gradient
        if gradient @ step < 0.01:
            break
        # On a log scale, a step of more than 2 in the predictor may overshoot.
        beta = beta + step / max(
            1, (step @ design).std() / 2 if problem.likelihood.is_logarithmic else 1
        )
    price = _PRICE + sum(r.price for r in regressors) + problem.intercept_cost
    penalty = precision * float(beta[is_shrunk] @ beta[is_shrunk]) / 2
    assert state
    loss = -state.log_likelihood
    score = loss + penalty + occam + price
    return _Ridge(regressors, beta, covariance, state.residuals, state.weights, loss, score)


def _prior(information: Floats, target: Floats, shrunk: Flags) -> tuple[float, float]:
    """The precision with the largest marginal likelihood, and the nats that its spread costs."""
    if not shrunk.any():
        return 0.0, 0.0
    others = ~shrunk
    across = information[np.ix_(shrunk, others)]
    through = across @ inverse(information[np.ix_(others, others)])
    values, vectors = np.linalg.eigh(information[np.ix_(shrunk, shrunk)] - through @ across.T)
    values, along = values.clip(min=0), (target[shrunk] - through @ target[others]) @ vectors
    precisions = information[0, 0] / _WIDTHS[:, None]
    occam = np.log1p(values / precisions).sum(axis=1) / 2
    best = int(np.argmax((along**2 / (values + precisions)).sum(axis=1) / 2 - occam))
    return float(precisions[best, 0]), float(occam[best])


def _improved(
    model: _Ridge, logs: dict[Term, _Regressor], extras: Sequence[_Regressor], problem: Problem
) -> list[_Ridge]:
    """The better models with one number on a log scale or with one more term, the best first."""
    present = {regressor.term: regressor for regressor in model.regressors}
    options = [
        (new, present[x]) for x, new in logs.items() if x in present and present[x].is_shrunk
    ]
    changes: list[tuple[_Regressor, _Regressor | None]] = [*options]
    changes += [(new, None) for new in extras if new.term not in present]
    if not changes:
        return []
    design = np.vstack([np.ones(problem.table.rows), *(r.values for r in model.regressors)])
    novel = np.array([new.values for new, _ in changes])
    novel -= (novel * model.weights) @ design.T @ model.covariance @ design
    gains = (novel @ model.residuals) ** 2 / (novel**2 @ model.weights).clip(min=1e-9) / 2
    promise = gains - [new.price for new, _ in changes]
    fits = []
    for index in np.argsort(-promise, kind="stable")[:_OPTIONS_FITTED]:
        new, old = changes[index]
        if promise[index] > -1:
            fits.append(
                _fitted([*(r for r in model.regressors if r is not old), new], problem, model)
            )
    return sorted((f for f in fits if f and f.score < model.score - 0.01), key=lambda f: f.score)


def _shortened(model: _Ridge, required: Sequence[_Regressor], problem: Problem) -> _Ridge:
    """The model without its weakest terms, if that makes it short and costs almost nothing.

    It keeps the whole model's score, since the terms were dropped after seeing the data.
    """
    short, null = model, _fitted([], problem)
    allowance = _NEGLIGIBLE * (null.loss - model.loss) + 2 if null else 0
    while _numbers_in(short) > _SHORT:
        evidence = short.coefficients[1:] ** 2 / short.covariance.diagonal()[1:]
        evidence[[regressor in required for regressor in short.regressors]] = np.inf
        weakest = np.argsort(evidence, kind="stable")[: max(1, (len(evidence) - _SHORT) // 2)]
        kept = [r for index, r in enumerate(short.regressors) if index not in weakest]
        shorter = _fitted(kept, problem, short)
        if (
            shorter is None
            or np.isinf(evidence[weakest]).any()
            or shorter.loss > model.loss + allowance
        ):
            return model
        short = shorter
    return replace(short, score=model.score)


def _numbers_in(model: _Ridge) -> int:
    """How many numbers a reader meets in it."""
    text = " ".join(show(regressor.term) for regressor in model.regressors)
    return 1 + len(model.regressors) + len(re.findall(r"(?<![\w.])\d[\d.]*", text))


def _written(model: _Ridge, problem: Problem, only: _Regressor | None = None) -> Term:
    """In the inputs' units, with each constant as round as the data allow."""

    def rounded(value: float, error: float) -> float:
        options = (significant(value, digits) for digits in range(2, 12))
        return next((short for short in options if abs(short - value) < error / 4), value)

    summands: list[Term] = []
    intercept = float(model.coefficients[0])
    for regressor, beta in zip(model.regressors, model.coefficients[1:], strict=True):
        error = float(regressor.values**2 @ model.weights) ** -0.5
        slope = rounded(beta / regressor.scale, error / regressor.scale)
        if only in (None, regressor):
            summands.append(call(PRODUCT, free(slope), regressor.term))
        intercept -= slope * regressor.centre
    if problem.likelihood.needs_intercept:
        summands.append(free(rounded(intercept, float(model.weights.sum()) ** -0.5)))
    return call(FILLED, sum_of(summands))
