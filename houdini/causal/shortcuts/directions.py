"""Directions in a network's features along which environments differ, at a fixed outcome."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth

from houdini.causal.shortcuts.conditioning import (
    indicators,
    outcome_basis,
    outcome_scores,
    products,
    residuals,
)
from houdini.causal.study import Study
from houdini.common.columns import Column, Flags, Floats

_COMPONENTS = (3, 8, 24)
_RIDGES = np.logspace(-5, 0, 6)  # as shares of the largest variance
_MOST_REFITS = 12
# As R². Features that hold a number explain about 0.8 of any yes or no made by thresholding it.
_LEAST_SEPARATION = 0.9


@dataclass(frozen=True, eq=False)
class Direction:
    """A linear function of the features. A binary one is near 0 or near 1 for most images."""

    weights: Floats
    bias: float
    is_binary: bool = False

    def scores(self, features: Floats) -> Floats:
        return features @ self.weights + self.bias

    def column(self, name: str, features: Floats) -> Column:
        """The variable that it defines."""
        if self.is_binary:
            return Column(name, "Bool", (self.scores(features) > 0.5).astype(float), ("0", "1"))
        return Column(name, "Real", self.scores(features))


class Ridge:
    """Ridge regressions on `[rows, features]`, with the functions of `basis` held fixed."""

    def __init__(self, features: Floats, basis: Floats) -> None:
        self.features, self.basis = features, basis
        self.within = residuals(features, basis)
        self.covariance = self.within.T @ self.within / len(features)
        self.variances, self.axes = principal_axes(self.covariance)
        self._rotated = self.within @ self.axes
        self._shrinkage = 1 / (
            len(features) * (self.variances[:, None] + _RIDGES * self.variances.max(initial=0))
        )
        self._leverages = np.square(self._rotated) @ self._shrinkage

    def fit(self, values: Floats) -> tuple[Direction, Floats, float]:
        """The fit, each row's score under a fit to the other rows, and the R² of those.

        With as many features as rows, any values would seem clear to the rows that fitted them.
        """
        target = residuals(values, self.basis)
        coefficients = self._shrinkage * (target @ self._rotated)[:, None]
        fitted = self._rotated @ coefficients
        errors = (target[:, None] - fitted) / (1 - self._leverages)
        best = np.square(errors).sum(axis=0).argmin()
        direction = Direction(self.axes @ coefficients[:, best], 0.0)
        held_out = direction.scores(self.features) + target - errors[:, best] - fitted[:, best]
        return direction, held_out, float(1 - errors[:, best].var() / (target.var() + 1e-12))


class FeatureSpace(Ridge):
    """The features of a study's rows, with the outcome and the environment held fixed.

    `learnt` is `[features, outputs]`: the network's last layer, whose outputs hold what it uses.
    """

    def __init__(self, features: Floats, learnt: Floats, study: Study) -> None:
        super().__init__(features, outcome_basis(study))
        variances, axes = principal_axes(learnt.T @ self.covariance @ learnt)
        self.study = study
        self.whitenings = [self.axes / np.sqrt(self.variances), learnt @ axes / np.sqrt(variances)]

    def contrasts(self) -> Iterator[Direction]:
        """Where the environments differ most in how the features follow the outcome, or vary.

        Few components may miss a shortcut, and many add noise, so several numbers are tried.
        """
        sites, scores = indicators(self.study.environments), outcome_scores(self.study.outcome)
        interactions = orth(residuals(products(sites, scores), self.basis), rcond=1e-6)
        for whitening in self.whitenings:
            for count in sorted({min(count, whitening.shape[1]) for count in _COMPONENTS} - {0}):
                white = self.within @ whitening[:, :count]
                means = white.T @ interactions
                parts = (white[site > 0] for site in sites.T)
                spreads = [(p.T @ p - len(p) * np.eye(count)) / np.sqrt(len(p)) for p in parts]
                for contrast in (means, np.hstack(spreads)):
                    axis = np.linalg.eigh(contrast @ contrast.T)[1][:, -1]
                    yield Direction(whitening[:, :count] @ axis, 0.0)

    def nearest_binary(self, start: Direction) -> Direction | None:
        """The split of the images into two clear groups that a direction leads to, if any.

        It cuts the scores in two and fits the cut again, until nothing changes. That is far more
        exact than the environments alone, and it tells apart shortcuts that differ alike.
        """
        groups = _two_means(self.within @ start.weights)
        for _ in range(_MOST_REFITS):
            fitted, held_out, separation = self.fit(groups.astype(float))
            if not fitted.weights.any():
                return None
            groups, earlier = _two_means(held_out), groups
            if np.mean(groups != earlier) < 1e-3:
                break
        return self._binary(fitted, groups) if separation > _LEAST_SEPARATION else None

    def reading(self, variable: Column) -> Direction:
        """The direction that best gives a variable which other features defined."""
        fitted = self.fit(variable.values)[0]
        return self._binary(fitted, variable.values > 0) if variable.levels else fitted

    def _binary(self, fitted: Direction, groups: Flags) -> Direction:
        low, high = (np.median(fitted.scores(self.features[rows])) for rows in (~groups, groups))
        gap = (high - low) or 1.0
        return Direction(fitted.weights / gap, -low / gap, is_binary=True)


def principal_axes(covariance: Floats) -> tuple[Floats, Floats]:
    """The variances that are not mere rounding, largest first, and their axes."""
    variances, axes = np.linalg.eigh(covariance)
    kept = np.flatnonzero(variances > 1e-8 * variances[-1] + 1e-12)[::-1]
    return variances[kept], axes[:, kept]


def _two_means(scores: Floats) -> Flags:
    """Whether each score is above the cut that leaves the least variance within both sides."""
    ordered, below = np.sort(scores - scores.mean()), np.arange(1, len(scores))
    explained = np.square(ordered.cumsum()[:-1]) / (below * (len(scores) - below))
    above: Flags = scores - scores.mean() > ordered[explained.argmax()]
    return above
