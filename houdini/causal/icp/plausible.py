"""The plausible causes: the best estimate of the causes, with no guaranteed error rate."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
from scipy.special import chdtrc

from houdini.causal.invariance.relevance import relevance, rough_relevance, shift_p_value
from houdini.causal.invariance.results import SubsetResults
from houdini.causal.invariance.score import ScoreInvarianceTest
from houdini.causal.study import Subset

_RELEVANCE_LEVEL = 0.01  # divided by the number of candidates
_LENIENT_LEVEL = 0.1  # a rough test at this level lets most variables skip the exact one
_SHIFT_LEVEL = 0.01
_FAR_FROM_PASSING = 1e-4
_MOST_COMPARED = 4096
_MOST_GROUPS = 12
_LEAST_SHARE = 0.08  # of the variance that a set leaves. A weaker effect can pass unnoticed
_LEAST_SHARE_IN_A_GROUP = 0.15  # where an effect's other causes can hide its shifts
_NEARER = 1.5  # the factor by which a p-value must rise to count as nearer to invariance


def starting_set(score_test: ScoreInvarianceTest, results: SubsetResults) -> Subset:
    """The smallest passing set, or else the nearest to passing.

    A close effect of the outcome can make a set pass, by leaving nothing to predict. So sets are
    preferred in which no variable shifts between environments only because the outcome does.
    """
    if not len(results.passing):
        return _nearest_set(score_test, results)
    study = score_test.study
    rows = results.informative if len(results.informative) else results.passing
    outcome = study.outcome.as_variables()
    while True:
        start = results.subset(rows[0])
        uncertified = sorted(start - results.certified)
        followers = [
            index
            for index in uncertified
            if shift_p_value(score_test, index, outcome) > _SHIFT_LEVEL
        ]
        rows = rows[~results.members[rows][:, followers].any(axis=1)]
        if not followers or not len(rows):
            return start


def _nearest_set(score_test: ScoreInvarianceTest, results: SubsetResults) -> Subset:
    nearest = np.argsort(-results.p_values, kind="stable")[:_MOST_COMPARED]
    sets = sorted(map(results.subset, nearest), key=len)
    best = results.p_values[nearest[0]]
    if best > _FAR_FROM_PASSING:
        return results.subset(nearest[0])
    # Far from passing, the largest p-value goes to the noisiest set, which explains least. A set
    # that only one environment breaks is more informative.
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

    An environment that shifts the outcome shifts its effects too. So a variable that no environment
    shifts is not an effect, and nor is one that is known to come `earlier`.
    """
    is_unshifted = cache(lambda index: index in earlier or _is_unshifted(score_test, index))
    chosen = start
    while log_p_values := rough_relevance(score_test, chosen):
        candidates = [
            i
            for i, log_p in log_p_values.items()
            if log_p < np.log(_LENIENT_LEVEL) and is_unshifted(i)
        ]
        evidence = {index: relevance(score_test, index, chosen) for index in candidates}
        best = max(candidates, key=lambda index: evidence[index].z_value, default=None)
        if best is None or evidence[best].p_value > _RELEVANCE_LEVEL / len(log_p_values):
            break
        chosen |= {best}
    while exposed := next(_exposed_causes(score_test, results, chosen, is_unshifted), None):
        chosen |= exposed
    # A proxy for a cause is not needed once the cause is in the set.
    while uncertified := sorted(chosen - results.certified):
        evidence = {index: relevance(score_test, index, chosen - {index}) for index in uncertified}
        weakest = min(uncertified, key=lambda index: evidence[index].z_value)
        needed = (
            score_test.p_value(chosen - {weakest}) <= results.alpha < score_test.p_value(chosen)
        )
        if evidence[weakest].p_value <= (_LENIENT_LEVEL if needed else _RELEVANCE_LEVEL):
            break
        chosen -= {weakest}
    return chosen


def _exposed_causes(
    score_test: ScoreInvarianceTest,
    results: SubsetResults,
    chosen: Subset,
    is_unshifted: Callable[[int], bool],
) -> Iterator[Subset]:
    """Groups of variables that improve the set's fit, and with which it passes.

    A set can pass without some causes, if the environments' shifts in them are small or cancel.
    Adding them brings it nearer to invariance. An effect that the environments move by itself
    takes it further away, and makes it fail if it explains much.
    """
    log_p_values, study = rough_relevance(score_test, chosen), score_test.study
    level = _RELEVANCE_LEVEL / max(len(log_p_values), 1)
    promising = {index for index, log_p in log_p_values.items() if log_p < np.log(level)}
    extras = (results.subset(row) - chosen for row in results.informative[:_MOST_COMPARED])
    groups = dict.fromkeys(group for group in extras if group & promising)

    given = (*study.outcome.as_variables(), *(study.variables[index] for index in sorted(chosen)))

    def is_no_effect(index: int) -> bool:
        return is_unshifted(index) or shift_p_value(score_test, index, given) < _SHIFT_LEVEL

    for group in sorted(groups, key=len)[:_MOST_GROUPS]:
        if (p_value := score_test.p_value(chosen | group)) <= 2 * results.alpha:
            continue
        evidence = [relevance(score_test, i, (chosen | group) - {i}) for i in sorted(group)]
        share = max(found.z_value for found in evidence) ** 2 / len(study)
        would_show = share > _LEAST_SHARE_IN_A_GROUP
        if len(group) == 1:
            would_show = share > _LEAST_SHARE or p_value > _NEARER * score_test.p_value(chosen)
        is_relevant = all(found.p_value < level for found in evidence)
        if would_show and is_relevant and all(map(is_no_effect, sorted(group))):
            yield group


def _is_unshifted(score_test: ScoreInvarianceTest, index: int) -> bool:
    """Whether the variable is distributed alike in all environments.

    Experiments that fix its value are left out, provided that the others shift the outcome and so
    could shift the variable.
    """
    if shift_p_value(score_test, index) > _SHIFT_LEVEL:
        return True
    study = score_test.study
    holding_environments = score_test.expansions[index].holding_environments
    if not len(holding_environments):
        return False
    rest = ScoreInvarianceTest(
        study.take(np.flatnonzero(~np.isin(study.environments, holding_environments)))
    )
    return rest.p_value(frozenset()) < _SHIFT_LEVEL < shift_p_value(rest, index)
