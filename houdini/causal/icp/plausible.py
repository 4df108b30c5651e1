"""The best estimate of the causes, which promises no error rate."""

from functools import cache

import numpy as np
from scipy.special import chdtrc

from houdini.causal.invariance.relevance import relevance, rough_relevance, shift_p_value
from houdini.causal.invariance.results import SubsetResults
from houdini.causal.invariance.score import ScoreInvarianceTest
from houdini.causal.study import Subset

_IMPROVES = 0.01  # shared among the candidates
_HOPEFUL = 0.1  # by a rough test, which spares the exact one for most variables
_UNMOVED = 0.01
_HOPELESS = 1e-4
_MOST_COMPARED = 4096


def starting_set(score_test: ScoreInvarianceTest, results: SubsetResults) -> Subset:
    """The smallest passing set, or else the nearest to passing.

    A close effect of the outcome can make a set pass, by leaving nothing to predict. So sets are
    preferred in which no variable merely follows the outcome from environment to environment.
    """
    if not len(results.passing):
        return _nearest_set(score_test, results)
    study, rows = (
        score_test.study,
        results.informative if len(results.informative) else results.passing,
    )
    outcome = study.outcome.as_variables()
    while True:
        start = results.subset(rows[0])
        doubtful = sorted(start - results.certified)
        followers = [
            place for place in doubtful if shift_p_value(score_test, place, outcome) > _UNMOVED
        ]
        rows = rows[~results.members[rows][:, followers].any(axis=1)]
        if not followers or not len(rows):
            return start


def _nearest_set(score_test: ScoreInvarianceTest, results: SubsetResults) -> Subset:
    nearest = np.argsort(-results.p_values, kind="stable")[:_MOST_COMPARED]
    sets = sorted(map(results.subset, nearest), key=len)
    best = results.p_values[nearest[0]]
    if best > _HOPELESS:
        return results.subset(nearest[0])
    # Among hopeless sets the noisiest has the largest p-value, and explains least. One that a
    # single environment breaks says more.
    for subset in sets:
        test = score_test.invariance(subset).strongest
        rest = test.statistic - np.square(test.z_scores).max()
        if test.dof > 2 and chdtrc(test.dof - 1, max(rest, 0)) > results.alpha:
            return subset
    return min(sets, key=lambda subset: score_test.invariance(subset).z_value)


def plausible_set(
    score_test: ScoreInvarianceTest, results: SubsetResults, start: Subset, earlier: Subset
) -> Subset:
    """Add to `start` what improves its fit and cannot be an effect of the outcome.

    An environment that moves the outcome moves its effects too. So a variable that none moves is
    no effect, and nor is one that is known to come `earlier`.
    """
    unmoved = cache(lambda place: place in earlier or _is_unmoved(score_test, place))
    chosen = start
    while prospects := rough_relevance(score_test, chosen):
        hopeful = [p for p, log_p in prospects.items() if log_p < np.log(_HOPEFUL) and unmoved(p)]
        evidence = {place: relevance(score_test, place, chosen) for place in hopeful}
        best = max(hopeful, key=lambda place: evidence[place].z_value, default=None)
        if best is None or evidence[best].p_value > _IMPROVES / len(prospects):
            break
        chosen |= {best}
    # What stood in for a cause is not needed once the cause is there.
    while doubtful := sorted(chosen - results.certified):
        evidence = {place: relevance(score_test, place, chosen - {place}) for place in doubtful}
        weakest = min(doubtful, key=lambda place: evidence[place].z_value)
        needed = (
            score_test.p_value(chosen - {weakest}) <= results.alpha < score_test.p_value(chosen)
        )
        if evidence[weakest].p_value <= (_HOPEFUL if needed else _IMPROVES):
            break
        chosen -= {weakest}
    return chosen


def _is_unmoved(score_test: ScoreInvarianceTest, place: int) -> bool:
    """Experiments that fix it are set aside, if others move the outcome and could move it."""
    if shift_p_value(score_test, place) > _UNMOVED:
        return True
    study, holding_environments = (
        score_test.study,
        score_test.expansions[place].holding_environments,
    )
    if not len(holding_environments):
        return False
    rest = ScoreInvarianceTest(
        study.take(np.flatnonzero(~np.isin(study.environments, holding_environments)))
    )
    return rest.p_value(frozenset()) < _UNMOVED < shift_p_value(rest, place)
