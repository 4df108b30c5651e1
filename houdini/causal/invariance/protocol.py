"""The interface that every test of invariance implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from houdini.causal.study import Study
from houdini.common.columns import Floats, Indices
from houdini.common.progress import SILENT, Progress, tracked
from houdini.regression.basis import Subset


class Departures(NamedTuple):
    """How each environment differs from the rest, given a set. Each array is `[environments]`."""

    shifts: Floats
    z_scores: Floats
    spreads: Floats | None = None
    """The ratio of standard deviations, where the test looks at it."""


class InvarianceTest(ABC):
    """Tests whether the outcome, given a set of variables, is alike in all environments."""

    progress: Progress = SILENT

    def __init__(self, study: Study) -> None:
        self.study = study

    def on(self, study: Study) -> Self:
        """The same test, on other rows."""
        return type(self)(study)

    @abstractmethod
    def p_value(self, subset: Subset) -> float:
        """The p-value of the hypothesis that the set is invariant."""

    def p_values(self, sets: Iterable[Subset]) -> dict[Subset, float]:
        waiting = tracked(list(sets), "Testing sets of inputs", self.progress)
        return {subset: self.p_value(subset) for subset in waiting}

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
