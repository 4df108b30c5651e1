"""Starts for a deep law, from sparse regressions that are linear under a link.

A power of the outcome may be a short sum of monomials, the outcome a quotient of two such sums, or
its logarithm a sum over a monomial and a few curved factors. One matrix product then scores a whole
dictionary. Rows are weighted so that each regression's errors are about those of the outcome.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from houdini.common.columns import Floats
from houdini.formulas.algebra import FILLED, call, free
from houdini.formulas.fitting.problem import Problem
from houdini.formulas.fitting.tape import finite
from houdini.formulas.laws.monomials import Monomials, product_of_powers
from houdini.formulas.laws.sparse import Support, supports
from houdini.formulas.structure.features import Feature
from houdini.formulas.structure.growing import orthonormal
from houdini.language.arithmetic import ONE, POWER, PRODUCT, SUM
from houdini.language.terms import Number, Term
from houdini.regression.likelihoods import Hyperbolic

_ROWS, _MOST_INPUTS = 320, 9
_SUMMANDS, _SUMMANDS_WITH_EXTRAS, _MOST_SUMMANDS = 6000, 4000, 4
_ARGUMENTS, _ARGUMENTS_KEPT, _MOST_FACTORS = 6000, 220, 3
_NEARLY = 0.07  # how far a fitted exponent may be from a multiple of a half, and be taken for it
_FREQUENCIES = tuple(0.4 * 1.16 ** np.arange(27))
# Each with the scales to try for its argument, which has a root mean square of 1.
_CURVES: list[tuple[Callable[[Feature], Feature], Sequence[float]]] = [
    (lambda u: u, (1,)),
    (lambda u: u.apply("exp"), (-1,)),
    (Feature.plus_one, (0.1, 0.3, 0.8, 2, 6)),
    (Feature.plus_one, (-0.03, -0.08, -0.15, -0.25, -0.4, -0.6, -0.9, -1.5, -3)),
    (lambda u: u.apply("tanh"), (0.4, 0.8, 1.5, 3, 6)),
    (lambda u: (-u.apply("exp")).plus_one(), (-6, -3, -1.2, -0.4, 0.4, 1.2, 3)),
    (lambda u: u.apply("logistic"), (-5, -2, -0.7, 2, 5)),
    (lambda u: u.apply("exp") + (-u).apply("exp"), (0.5, 1, 2, 4)),
    (lambda u: u.apply("log"), (0.6, 1, 1.5, 3, 8)),
    (lambda u: u.apply("asin"), (0.2, 0.35, 0.5)),
    (lambda u: u.apply("sin"), _FREQUENCIES),
    (lambda u: u.apply("cos"), _FREQUENCIES),
]
_EXPONENTIAL = 1


def starts(problem: Problem, inputs: Sequence[Term], fitted: Floats) -> Iterator[Term]:
    """`fitted` are the values of the best formula so far, which give the rows their weights."""
    likelihood = problem.likelihood
    assert isinstance(likelihood, Hyperbolic)
    spreads = np.ones(len(fitted)) if likelihood.spreads is None else likelihood.spreads
    noise = np.std((likelihood.y - fitted) / spreads)
    # Under a link, a row that is mostly noise says nothing.
    usable = np.flatnonzero(
        np.abs(fitted) / spreads >= min(2 * noise, np.median(abs(fitted / spreads)))
    )
    rows = usable[np.unique(np.arange(_ROWS) * len(usable) // _ROWS)]
    xs = [Feature(term, problem.table.values(term)[rows]) for term in inputs[:_MOST_INPUTS]]
    if not (xs := [x for x in xs if x.spread > 0]):
        return
    sign = np.sign(np.median(fitted)) or 1
    links = _Links(xs, sign * likelihood.y[rows], sign * fitted[rows], spreads[rows])
    moves = {"sums": links.sums, "quotients": links.quotients, "factors": links.factors}
    for term in (term for name, move in moves.items() if problem.uses(name) for term in move()):
        values = problem.table.values(term) / spreads
        yield call(
            FILLED, call(PRODUCT, free(values @ (fitted / spreads) / (values @ values)), term)
        )


@dataclass(frozen=True)
class _Links:
    xs: Sequence[Feature]
    y: Floats
    fitted: Floats
    spreads: Floats

    @cached_property
    def size(self) -> Floats:
        """The outcome's magnitude, between what was seen and what was fitted."""
        size: Floats = np.sqrt((self.y**2 + self.fitted**2) / 2) + 1e-300
        return size

    @cached_property
    def weights(self) -> Floats:
        """Those of a regression of the logarithm."""
        weights: Floats = np.minimum(abs(self.y), abs(self.fitted)) / self.spreads
        return weights / float(weights.max())

    @cached_property
    def logs(self) -> Floats:
        """`[1 + inputs, rows]`, weighted: a constant, and the logarithm of each input's size."""
        logs = [np.ones(len(self.y)), *(np.log(abs(x.values) + 1e-300) for x in self.xs)]
        weighted: Floats = np.array(logs) * self.weights
        return weighted

    @cached_property
    def log_y(self) -> Floats:
        weighted: Floats = np.log(abs(self.y) + 1e-300) * self.weights
        return weighted

    @cached_property
    def powers(self) -> dict[int, float]:
        """The inputs that are only a factor with a simple exponent, each with that exponent."""
        logs = np.array([np.log(abs(x.values) + 1e-300) for x in self.xs])
        logs -= np.average(logs, axis=1, weights=self.weights**2, keepdims=True)
        first, second = np.triu_indices(len(logs))
        design = np.vstack([np.ones(len(self.y)), logs, logs[first] * logs[second]]) * self.weights
        beta = np.linalg.lstsq(design.T, self.log_y)[0]
        errors = np.std(self.log_y - beta @ design) * np.sqrt(
            np.linalg.pinv(design @ design.T).diagonal()
        )
        is_bent = (abs(beta) > 4 * errors)[1 + len(logs) :]
        bent = {*first[is_bent], *second[is_bent]}
        slopes = zip(beta[1:], errors[1:], self.xs, strict=False)
        return {
            index: half
            for index, (slope, error, x) in enumerate(slopes)
            if index not in bent and x.least > 0
            if abs(slope - (half := round(2 * slope) / 2)) < min(0.01 + 4 * error, 3 * _NEARLY)
        }

    def _ways(self) -> Iterator[tuple[dict[int, float], list[int]]]:
        """Inputs to divide out, and those that are left: without the plain factors, and with."""
        every = list(range(len(self.xs)))
        if 0 < len(self.powers) < len(every):
            yield self.powers, [index for index in every if index not in self.powers]
        yield {}, every

    def _factor(self, powers: dict[int, float]) -> Feature:
        factor = Feature(ONE, np.ones(len(self.y)))
        for index, power in powers.items():
            factor = self.xs[index] ** power * factor if power else factor
        return factor

    def sums(self) -> Iterator[Term]:
        is_positive = np.quantile(self.y, 0.02) > 0
        for powers, varied in self._ways():
            factor = self._factor(powers)
            monomials = Monomials.of(self.xs, varied, _SUMMANDS, _SUMMANDS_WITH_EXTRAS)
            values, y, size = monomials.values(), self.y / factor.values, self.size / factor.values
            for link in (1, -1, 2, -2) if is_positive else (1, -1):
                weights = size ** (1 - link) * factor.values / self.spreads
                target = (
                    y if link > 0 else np.sign(y) * np.maximum(abs(y), size / 3)
                ) ** link * weights
                for fit in _sparse(values * weights, target, _MOST_SUMMANDS):
                    total = call(SUM, *(monomials.term(*each) for each in fit))
                    yield call(PRODUCT, factor.term, call(POWER, total, Number(1 / link)))

    def quotients(self) -> Iterator[Term]:
        """y × (1 + Q) = P is linear in the coefficients of both sums."""
        powers, varied = next(self._ways())
        factor, monomials = self._factor(powers), Monomials.of(self.xs, varied, _SUMMANDS // 8, 0)
        values, y = monomials.values(), self.y / factor.values
        count, weights = len(values), factor.values / self.spreads
        below = -values * y * (monomials.exponents.any(axis=1) & (monomials.extra == 0))[:, None]
        for fit in _sparse(np.vstack([values, below]) * weights, y * weights, _MOST_SUMMANDS + 1):
            above = [monomials.term(index, c) for index, c in fit if index < count]
            if 0 < len(above) < len(fit):
                rest = (monomials.term(index - count, c) for index, c in fit if index >= count)
                divisor = call(POWER, call(SUM, ONE, *rest), Number(-1))
                yield call(PRODUCT, factor.term, call(SUM, *above), divisor)

    def factors(self) -> Iterator[Term]:
        arguments = self._arguments()
        values = arguments.values()
        scales = np.sqrt(np.mean(values**2, axis=1))
        values = (values / scales[:, None]).astype(np.float32)
        grid = [(number, scale) for number, (_, own) in enumerate(_CURVES) for scale in own]

        def logged(place: int, units: Floats, stretch: float = 1.0) -> Floats:
            number, scale = grid[place]
            curve = _CURVES[number][0](Feature(ONE, units * units.dtype.type(scale * stretch)))
            logs: Floats = np.log(np.abs(curve.values).clip(1e-6, 1e30))
            return logs * self.weights.astype(units.dtype)

        regressors = np.vstack([logged(place, values) for place in range(len(grid))])
        regressors[~np.isfinite(regressors.sum(axis=1))] = 0

        @cache
        def columns(index: int) -> Floats:
            """Its logarithm, and the slope of that by the scale, which the grid only nears."""
            place, units = index // len(values), values[index % len(values)].astype(float)
            own = logged(place, units)
            slope = (logged(place, units, 1.0001) - own) * 1e4
            return finite(np.array([own, slope * (grid[place][0] > _EXPONENTIAL)]))

        def held(support: Support) -> Floats:
            return np.vstack([self.logs, *map(columns, support)])

        edges = (len(values) * np.cumsum([0, *(len(own) for _, own in _CURVES)])).tolist()
        for support in supports(regressors, self.log_y, held, _MOST_FACTORS, edges):
            stretches = np.linalg.lstsq(held(support).T, self.log_y)[0][len(self.logs) :]
            stretches = np.exp(finite(stretches[1::2] / stretches[::2]).clip(-0.2, 0.2))
            places, indices = np.divmod(support, len(values))
            logs = map(logged, places, values[indices].astype(float), stretches)
            beta = np.linalg.lstsq(finite(np.vstack([self.logs, *logs])).T, self.log_y)[0]
            pairs = zip(beta[1:], self.xs, strict=False)
            parts = [product_of_powers(self.xs, [_exponent(b, x.least > 0) for b, x in pairs])]
            for place, index, stretch, power in zip(
                places, indices, stretches, beta[len(self.logs) :], strict=True
            ):
                number, scale = grid[place]
                if number == _EXPONENTIAL:
                    scale, power = scale * power, 1
                inner = arguments.term(index, scale * stretch / scales[index])
                curve = _CURVES[number][0](Feature(inner, values[index] * scale * stretch))
                curve = -curve if curve.values.max() < 0 else curve
                parts.append(
                    call(
                        POWER,
                        curve.term,
                        _exponent(power, curve.least > 0 and number < len(_CURVES) - 2),
                    )
                )
            yield call(PRODUCT, *parts)

    def _arguments(self) -> Monomials:
        """The simplest monomials, and those along which the logarithm bends most."""
        chosen = []
        for _, varied in self._ways():
            monomials = Monomials.of(self.xs, varied, _ARGUMENTS, _ARGUMENTS // 3)
            values = monomials.values()
            usable = np.flatnonzero(np.isfinite(values.sum(axis=1)) & (np.ptp(values, axis=1) > 0))
            costs = np.abs(monomials.exponents).sum(axis=1) + 1.5 * (monomials.extra > 0)
            by_cost = usable[np.argsort(costs[usable], kind="stable")]
            by_bend = usable[np.argsort(-self._bends(values[usable]), kind="stable")]
            kept = np.union1d(by_cost[: _ARGUMENTS_KEPT // 2], by_bend[: _ARGUMENTS_KEPT // 2])
            chosen.append(monomials.take(kept))
        extras = [each for own in chosen for each in own.extras]
        offsets = np.cumsum([0, *(len(own.extras) for own in chosen)])
        extra = np.concatenate([own.extra + at for own, at in zip(chosen, offsets, strict=False)])
        return Monomials(self.xs, extras, np.vstack([own.exponents for own in chosen]), extra)

    def _bends(self, values: Floats) -> Floats:
        """For each argument, what a smooth curve of it adds to a power law."""
        units = (values / np.sqrt(np.mean(values**2, axis=1, keepdims=True))).astype(np.float32)
        bounded, logs = units / (1 + np.abs(units)), np.log(np.abs(units) + np.float32(1e-9))
        curves = np.stack([units, bounded, bounded**2, logs**2], axis=1)
        curves *= self.weights.astype(np.float32)
        basis = orthonormal(self.logs).astype(np.float32)
        curves -= (curves.reshape(-1, len(self.y)) @ basis.T @ basis).reshape(curves.shape)
        gram, scores = (curves @ curves.mT).astype(float), curves @ self.log_y.astype(np.float32)
        gram += (1e-5 * np.trace(gram, axis1=1, axis2=2) + 1e-30)[:, None, None] * np.eye(4)
        gains: Floats = (scores * np.linalg.solve(gram, scores[..., None])[..., 0]).sum(axis=1)
        return gains


def _sparse(regressors: Floats, target: Floats, most: int) -> Iterator[list[tuple[int, float]]]:
    """Short regressions, each as the indices of its regressors with their coefficients."""
    norms = np.sqrt(np.einsum("ij,ij->i", regressors, regressors))
    units = finite(regressors / norms[:, None])
    size = float(np.linalg.norm(target))
    for support in supports(
        units.astype(np.float32), target / size, lambda s: units[list(s)], most
    ):
        beta = np.linalg.lstsq(units[list(support)].T, target)[0] / norms[list(support)]
        if support[1:]:
            yield list(zip(support, beta.tolist(), strict=True))


def _exponent(value: float, is_positive: bool) -> Number:
    """A base that changes its sign needs a whole exponent."""
    if not is_positive:
        return Number(round(value))
    half = round(2 * value) / 2
    return Number(half) if abs(value - half) < _NEARLY else free(value)
