"""When no set is invariant: which environments break the nearest one."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from houdini.causal.records import EnvironmentShift, NearestSet
from houdini.causal.study import Study, Subset
from houdini.common.columns import Floats, Indices


class Departures(NamedTuple):
    """How each environment differs from the rest, given a set."""

    shifts: Floats
    z_scores: Floats
    spreads: Floats | None = None
    """The ratio of standard deviations, where the test looks at it."""


class InvarianceTest(Protocol):
    """A method's test of invariance, bound to one study."""

    @property
    def unit(self) -> str: ...

    def p_value(self, subset: Subset) -> float: ...

    def departures(self, subset: Subset) -> Departures: ...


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


def explain_rejection(
    study: Study, subset: Subset, test_on: Callable[[Study], InvarianceTest], alpha: float
) -> NearestSet:
    """Set aside the worst environment, again and again, until the set passes or half are gone."""
    test = whole = test_on(study)
    breaking, passes = [], False
    for _ in range(len(np.unique(study.environments)) // 2):
        shifts, z_scores, spreads = test.departures(subset)
        worst = int(np.abs(z_scores).argmax())
        name, spread = study.environment_names[worst], None if spreads is None else spreads[worst]
        breaking.append(
            EnvironmentShift(
                environment=name, shift=shifts[worst], spread=spread, z=z_scores[worst]
            )
        )
        study = study.take(np.flatnonzero(study.environments != worst))
        if np.ptp(study.environments) == 0 or np.ptp(study.outcome.values) == 0:
            break
        test = test_on(study)
        if passes := test.p_value(subset) > alpha:
            break
    return NearestSet(
        variables=study.names(subset),
        p_value=whole.p_value(subset),
        breaking=breaking,
        unit=whole.unit,
        passes_without_them=passes,
    )
