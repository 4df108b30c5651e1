"""A monomial times a few curved factors, from a sparse regression of the outcome's logarithm."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from houdini.common.columns import Floats
from houdini.formulas.algebra import call, free
from houdini.formulas.fitting.tape import finite
from houdini.formulas.laws.monomials import Monomials, product_of_powers
from houdini.formulas.laws.sparse import Support, supports
from houdini.formulas.structure.features import Feature
from houdini.language.arithmetic import ONE, POWER, PRODUCT
from houdini.language.terms import Number, Term

_MOST_FACTORS = 3
_NEARLY = 0.1  # how far an exponent may be from a multiple of a half, and be taken for it
_CONSTANT_PRICE = 4.0  # nats
_FREQUENCIES = tuple(0.4 * 1.16 ** np.arange(27))


class _Curve(NamedTuple):
    function: Callable[[Feature], Feature]
    price: float
    scales: Sequence[float]
    """To try for an argument whose root mean square is 1."""
    plain: Sequence[float] = ()
    """To try for the argument as it is, since a law's own units often leave it no constant."""


_ITSELF, _EXPONENTIAL = _Curve(lambda u: u, 0, (), (1,)), _Curve(lambda u: u.apply("exp"), 0, (-1,))
_WAVES = (
    _Curve(lambda u: u.apply("sin"), 4, _FREQUENCIES, (0.5, 1)),
    _Curve(lambda u: u.apply("cos"), 4, _FREQUENCIES, (0.5, 1)),
)
_CURVES = (
    _ITSELF,
    _EXPONENTIAL,
    _Curve(Feature.plus_one, 1, (0.1, 0.3, 0.8, 2, 6), (1,)),
    _Curve(Feature.plus_one, 1, (-0.03, -0.08, -0.15, -0.25, -0.4, -0.6, -0.9, -1.5, -3), (-1,)),
    _Curve(lambda u: u.apply("tanh"), 3, (0.4, 0.8, 1.5, 3, 6), (1,)),
    _Curve(lambda u: (-u.apply("exp")).plus_one(), 4, (-6, -3, -1.2, -0.4, 0.4, 1.2, 3), (-1, 1)),
    _Curve(lambda u: u.apply("logistic"), 4, (-5, -2, -0.7, 2, 5)),
    _Curve(lambda u: u.apply("exp") + (-u).apply("exp"), 8, (0.5, 1, 2, 4), (1,)),
    _Curve(lambda u: u.apply("log"), 2, (0.6, 1, 1.5, 3, 8), (1,)),
    _Curve(lambda u: u.apply("asin"), 5, (0.2, 0.35, 0.5), (1,)),
    *_WAVES,
)


class Factors:
    """Every curve of every argument. `logs` are the regressors of a plain power law."""

    def __init__(
        self, arguments: Monomials, weights: Floats, logs: Floats, log_y: Floats, has_units: bool
    ) -> None:
        self.arguments, self.weights, self.logs, self.log_y = arguments, weights, logs, log_y
        self.values = arguments.values()
        sizes, ones = np.sqrt(np.mean(self.values**2, axis=1)), np.ones(len(self.values))
        self.grid: list[tuple[_Curve, Floats, bool]] = []
        """Each curve with a coefficient for each argument, and whether that is to be fitted."""
        self.edges = [0]
        for curve in _CURVES:
            plain = curve.plain if has_units or curve is _ITSELF else ()
            for scales, units in ((curve.scales, 1 / sizes), (plain, ones)):
                self.grid += [(curve, scale * units, units is not ones) for scale in scales]
                self.edges.append(len(self.grid) * len(ones))
        self._columns = cache(self._columns_of)

    def products(self) -> Iterator[Term]:
        values, weights = self.values.astype(np.float32), self.weights.astype(np.float32)
        arguments = (values * scales[:, None].astype(np.float32) for _, scales, _ in self.grid)
        pairs = zip(self.grid, arguments, strict=True)
        regressors = np.vstack([_logged(curve, own) * weights for (curve, _, _), own in pairs])
        regressors[~np.isfinite(regressors.sum(axis=1))] = 0
        own = [curve.price + _CONSTANT_PRICE * is_fitted for curve, _, is_fitted in self.grid]
        prices = np.add.outer(own, self.arguments.prices).ravel()
        chosen = supports(regressors, prices, self.log_y, self._held, _MOST_FACTORS, self.edges)
        return map(self._product, chosen)

    def _entry(self, index: int) -> tuple[_Curve, int, float, bool]:
        """Its curve, its argument's index and coefficient, and whether that is to be fitted."""
        place, argument = divmod(index, len(self.values))
        curve, scales, is_fitted = self.grid[place]
        return curve, argument, scales[argument], is_fitted and curve is not _EXPONENTIAL

    def _column(self, index: int, stretch: float = 1.0) -> Floats:
        curve, argument, scale, _ = self._entry(index)
        return finite(_logged(curve, self.values[argument] * scale * stretch) * self.weights)

    def _columns_of(self, index: int) -> Floats:
        """With its slope by the logarithm of the coefficient, which the grid only comes near."""
        own, is_fitted = self._column(index), self._entry(index)[-1]
        return np.array([own, (self._column(index, 1.0001) - own) * 1e4 if is_fitted else 0 * own])

    def _held(self, support: Support) -> Floats:
        return np.vstack([self.logs, *map(self._columns, support)])

    def _product(self, support: Support) -> Term:
        xs, first = self.arguments.inputs, len(self.logs)
        beta = np.linalg.lstsq(self._held(support).T, self.log_y)[0][first:]
        stretches = np.exp(finite(beta[1::2] / beta[::2]).clip(-0.2, 0.2))
        design = np.vstack([self.logs, *map(self._column, support, stretches)])
        beta = np.linalg.lstsq(design.T, self.log_y)[0]
        powers = [_exponent(b, x.least > 0) for b, x in zip(beta[1:first], xs, strict=True)]
        parts = [product_of_powers(xs, powers)]
        for index, stretch, power in zip(support, stretches, beta[first:], strict=True):
            curve, argument, scale, _ = self._entry(index)
            scale, power = (scale * power, 1) if curve is _EXPONENTIAL else (scale * stretch, power)
            inner = Feature(self.arguments.term(argument, scale), self.values[argument] * scale)
            factor = curve.function(inner)
            factor = -factor if factor.values.max() < 0 else factor
            parts.append(
                call(POWER, factor.term, _exponent(power, factor.least > 0 and curve not in _WAVES))
            )
        return call(PRODUCT, *parts)


def _logged(curve: _Curve, values: NDArray[Any]) -> Floats:
    logs: Floats = np.log(np.abs(curve.function(Feature(ONE, values)).values).clip(1e-12, 1e30))
    return logs


def _exponent(value: float, is_positive: bool) -> Number:
    """A base that may change its sign needs a whole exponent."""
    if not is_positive:
        return Number(round(value))
    half = round(2 * value) / 2
    return Number(half) if abs(value - half) < _NEARLY else free(value)
