"""When no set is invariant: the nearest one, and which environments break it."""

import numpy as np

from houdini.causal.invariance.protocol import InvarianceTest
from houdini.causal.invariance.results import SubsetResults
from houdini.causal.invariance.score import ScoreInvarianceTest
from houdini.causal.records import EnvironmentShift, NearestSet
from houdini.regression.basis import Subset

_FAR_FROM_PASSING = 1e-4
_MOST_COMPARED = 4096


def nearest_set(score_test: ScoreInvarianceTest, results: SubsetResults) -> Subset:
    """The rejected set that comes nearest to passing."""
    nearest = np.argsort(-results.p_values, kind="stable")[:_MOST_COMPARED]
    sets = sorted(map(results.subset, nearest), key=len)
    if results.p_values[nearest[0]] > _FAR_FROM_PASSING:
        return results.subset(nearest[0])
    # Far from passing, the largest p-value goes to the noisiest set, which explains least. A set
    # that only one environment breaks is more informative.
    for subset in sets:
        if score_test.invariance(subset).strongest.passes_without_worst(results.alpha):
            return subset
    return min(sets, key=lambda subset: score_test.invariance(subset).z_value)


def explain_rejection(full_test: InvarianceTest, subset: Subset, alpha: float) -> NearestSet:
    """Drop the worst environment repeatedly, until the set passes or half of them are gone."""
    test, study = full_test, full_test.study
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
        study = study.without_environment(worst)
        if np.ptp(study.environments) == 0 or np.ptp(study.outcome.values) == 0:
            break
        test = test.on(study)
        if passes := test.p_value(subset) > alpha:
            break
    return NearestSet(
        variables=study.names(subset),
        p_value=full_test.p_value(subset),
        breaking=breaking,
        unit=full_test.unit,
        passes_without_them=passes,
    )
