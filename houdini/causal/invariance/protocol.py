"""The interface that every test of invariance implements."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from houdini.causal.study import Study, Subset
from houdini.common.columns import Floats, Indices

TOLERANCE = 0.005


class Departures(NamedTuple):
    """How each environment differs from the rest, given a set."""

    shifts: Floats
    z_scores: Floats
    spreads: Floats | None = None
    """The ratio of standard deviations, where the test looks at it."""


class InvarianceTest(ABC):
    """Tests whether, given a set of variables, the outcome is alike in all of a study's environments.

    A difference of about `tolerance`, in standard deviations of the outcome, may count as none.
    """

    def __init__(self, study: Study, tolerance: float = TOLERANCE) -> None:
        self.study, self.tolerance = study, tolerance

    @abstractmethod
    def p_value(self, subset: Subset) -> float:
        """Small where the environments differ."""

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
    """Each z-score is the larger of those for the mean and for the variance."""
    found = Departures(np.zeros(environments), np.zeros(environments), np.ones(environments))
    assert found.spreads is not None
    for code in np.unique(codes):
        own, rest = residuals[codes == code], residuals[codes != code]
        variances, sizes = (
            np.array([own.var(), rest.var()]) + 1e-12,
            np.array([len(own), len(rest)]),
        )
        found.shifts[code] = own.mean() - rest.mean()
        found.spreads[code] = np.sqrt(variances[0] / variances[1])
        of_mean = found.shifts[code] / np.sqrt((variances / sizes).sum())
        of_spread = np.log(found.spreads[code]) / np.sqrt((0.5 / sizes).sum())
        found.z_scores[code] = max(of_mean, of_spread, key=abs)
    return found
