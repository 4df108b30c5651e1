"""Starts for a deep law, from sparse regressions that are linear under a link.

A power of the outcome may be a short sum of monomials, the outcome a quotient of two such sums, or
its logarithm a sum over a monomial and a few curved factors. One matrix product then scores a whole
dictionary. Rows are weighted so that each regression's errors are about those of the outcome.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from houdini.common.columns import Floats
from houdini.formulas.algebra import FILLED, call, free
from houdini.formulas.fitting.problem import Problem
from houdini.formulas.fitting.tape import finite
from houdini.formulas.laws.factors import Factors
from houdini.formulas.laws.monomials import Monomials
from houdini.formulas.laws.sparse import eliminated, supports
from houdini.formulas.structure.features import Feature
from houdini.formulas.structure.growing import orthonormal
from houdini.language.arithmetic import ONE, POWER, PRODUCT, SUM
from houdini.language.terms import Number, Term
from houdini.regression.likelihoods import Hyperbolic

_ROWS, _MOST_INPUTS = 320, 9
_SUMMANDS, _SUMMANDS_WITH_EXTRAS, _MOST_SUMMANDS = 6000, 4000, 4
_ARGUMENTS, _ARGUMENTS_KEPT = 6000, 220
_NEARLY = 0.2  # how far a slope may be from a multiple of a half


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
    links = _Links(
        xs, sign * likelihood.y[rows], sign * fitted[rows], spreads[rows], problem.uses("units")
    )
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
    has_units: bool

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
            if abs(slope - (half := round(2 * slope) / 2)) < min(0.01 + 4 * error, _NEARLY)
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
                for fit in _sparse(values * weights, monomials.prices, target, _MOST_SUMMANDS):
                    total = call(SUM, *(monomials.term(*each) for each in fit))
                    yield call(PRODUCT, factor.term, call(POWER, total, Number(1 / link)))

    def quotients(self) -> Iterator[Term]:
        """y × (1 + Q) = P is linear in the coefficients of both sums."""
        powers, varied = next(self._ways())
        factor, monomials = self._factor(powers), Monomials.of(self.xs, varied, _SUMMANDS // 8, 0)
        values, y = monomials.values(), self.y / factor.values
        count, weights = len(values), factor.values / self.spreads
        below = -values * y * (monomials.exponents.any(axis=1) & (monomials.extra == 0))[:, None]
        for fit in _sparse(
            np.vstack([values, below]) * weights,
            np.tile(monomials.prices, 2),
            y * weights,
            _MOST_SUMMANDS + 1,
        ):
            above = [monomials.term(index, c) for index, c in fit if index < count]
            if 0 < len(above) < len(fit):
                rest = (monomials.term(index - count, c) for index, c in fit if index >= count)
                divisor = call(POWER, call(SUM, ONE, *rest), Number(-1))
                yield call(PRODUCT, factor.term, call(SUM, *above), divisor)

    def factors(self) -> Iterator[Term]:
        factors = Factors(self._arguments(), self.weights, self.logs, self.log_y, self.has_units)
        return factors.products()

    def _arguments(self) -> Monomials:
        """The simplest monomials, and those along which the logarithm bends most."""
        chosen = []
        for _, varied in self._ways():
            monomials = Monomials.of(self.xs, varied, _ARGUMENTS, _ARGUMENTS // 3)
            values = monomials.values()
            usable = np.flatnonzero(np.isfinite(values.sum(axis=1)) & (np.ptp(values, axis=1) > 0))
            by_cost = usable[np.argsort(monomials.prices[usable], kind="stable")]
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


def _sparse(
    regressors: Floats, prices: Floats, target: Floats, most: int
) -> Iterator[list[tuple[int, float]]]:
    """Short regressions, each as the indices of its regressors with their coefficients."""
    norms = np.sqrt(np.einsum("ij,ij->i", regressors, regressors))
    units = finite(regressors / norms[:, None])
    size = float(np.linalg.norm(target))
    quick, unit = units.astype(np.float32), target / size
    forward = supports(quick, prices, unit, lambda support: units[list(support)], most)
    for support in (*forward, *eliminated(units, prices, unit, most)):
        beta = np.linalg.lstsq(units[list(support)].T, target)[0] / norms[list(support)]
        if support[1:]:
            yield list(zip(support, beta.tolist(), strict=True))
