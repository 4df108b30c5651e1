"""When no set is invariant: which environments break the nearest one."""

from collections.abc import Callable

import numpy as np

from houdini.causal.invariance.protocol import InvarianceTest
from houdini.causal.records import EnvironmentShift, NearestSet
from houdini.causal.study import Study, Subset


def explain_rejection(
    study: Study, subset: Subset, test_on: Callable[[Study], InvarianceTest], alpha: float
) -> NearestSet:
    """Drop the worst environment repeatedly, until the set passes or half of them are gone."""
    test = full_test = test_on(study)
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
        p_value=full_test.p_value(subset),
        breaking=breaking,
        unit=full_test.unit,
        passes_without_them=passes,
    )
