"""The interface that every test of invariance implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from houdini.causal.study import Study
from houdini.common.columns import Flags, Floats, Indices
from houdini.common.progress import Progress, tracked
from houdini.regression.basis import Subset

CLEARLY = 10
"""For labels and for shortcuts, a p-value is clearly small if it is under α divided by this."""


class Departures(NamedTuple):
    """How each environment differs from the rest, given a set. Each array is `[environments]`."""

    shifts: Floats
    z_scores: Floats
    spreads: Floats | None = None
    """The ratio of standard deviations, where the test looks at it."""


class InvarianceTest(ABC):
    """Tests whether the outcome, given a set of variables, is alike in all environments."""

    most_for_all_sets = 12
    """With more variables than this, only the sets of the best predictors are tested."""

    def __init__(self, study: Study) -> None:
        self.study = study

    def on(self, study: Study) -> Self:
        """The same test, on other rows."""
        return type(self)(study)

    @abstractmethod
    def p_value(self, subset: Subset) -> float:
        """The p-value of the hypothesis that the set is invariant."""

    def p_values(self, pool: Sequence[int], progress: Progress) -> Floats:
        """The p-value of each of the `subsets` of the pool."""
        waiting = tracked(subsets(pool), "Testing sets of inputs", progress)
        return np.array([self.p_value(subset) for subset in waiting])

    def intervals(
        self, pool: Sequence[int], passes: Flags, alpha: float
    ) -> dict[str, tuple[float, float]]:
        """Confidence intervals of the coefficients, where the method gives them."""
        return {}

    @abstractmethod
    def departures(self, subset: Subset) -> Departures:
        """How each environment differs from the rest, in `unit`."""

    @property
    @abstractmethod
    def assumptions(self) -> list[str]:
        """What the test assumes of the mechanism, in sentences for the verdict."""

    @property
    def unit(self) -> str:
        """What a shift is measured in."""
        return self.study.outcome.regressions()[0].family.unit

    def is_testable(self, subset: Subset) -> bool:
        """Whether the test could reject the set at all."""
        return True


def subsets(pool: Sequence[int]) -> list[Subset]:
    """Every subset of the pool. Bit k of a subset's position says whether it holds `pool[k]`."""
    sets: list[Subset] = [frozenset()]
    for index in pool:
        sets += [subset | {index} for subset in sets]
    return sets


def residual_departures(residuals: Floats, codes: Indices, environments: int) -> Departures:
    """Compare each environment's residuals with the rest's.

    Each z-score is the larger of those for the mean and for the variance.
    """
    departures = Departures(np.zeros(environments), np.zeros(environments), np.ones(environments))
    assert departures.spreads is not None
    for code in np.unique(codes):
        inside, rest = residuals[codes == code], residuals[codes != code]
        variances = np.array([inside.var(), rest.var()]) + 1e-12
        sizes = np.array([len(inside), len(rest)])
        departures.shifts[code] = inside.mean() - rest.mean()
        departures.spreads[code] = np.sqrt(variances[0] / variances[1])
        of_mean = departures.shifts[code] / np.sqrt((variances / sizes).sum())
        of_spread = np.log(departures.spreads[code]) / np.sqrt((0.5 / sizes).sum())
        departures.z_scores[code] = max(of_mean, of_spread, key=abs)
    return departures
