"""The plausible causes: the best estimate of the causes, with no guaranteed error rate."""

from collections.abc import Callable, Iterator
from functools import cache

import numpy as np
from scipy.special import ndtr

from houdini.causal.invariance.relevance import (
    follows_outcome,
    relevance,
    rough_relevance,
    shift_p_value,
)
from houdini.causal.invariance.results import SubsetResults
from houdini.causal.invariance.score import NEGLIGIBLE_SHIFT, ScoreInvarianceTest
from houdini.causal.regressions import Regressions
from houdini.causal.selection.colliders import colliders, meets_another_cause
from houdini.causal.selection.screening import Screen
from houdini.causal.selection.stability import stable_set
from houdini.regression.basis import Subset

_RELEVANCE_LEVEL = 0.01  # divided by the number of candidates
_SHIFT_LEVEL = 0.01
_LENIENT_LEVEL = 0.1  # a rough test at this level lets most variables skip the exact one
_CLEAR_SHIFT = 1e-4
_VISIBLE_Z_SCORE = 2
_MOST_COMPARED = 4096
_MOST_GROUPS = 12
_LEAST_SHARE = 0.08  # of the variance that a set leaves. A weaker effect can pass unnoticed
_LEAST_SHARE_IN_A_GROUP = 0.15  # where an effect's other causes can hide its shifts
_NEARER = 1.5  # the factor by which a p-value must rise to count as nearer to invariance


def smallest_passing_set(regressions: Regressions, results: SubsetResults) -> Subset:
    """The smallest passing set, if possible without a variable that follows the outcome.

    A close effect of the outcome can make a set pass, by leaving nothing to predict.
    """
    rows = results.informative if len(results.informative) else results.passing
    while True:
        start = results.subset(rows[0])
        uncertified = sorted(start - results.certified)
        followers = [index for index in uncertified if follows_outcome(regressions, index)]
        rows = rows[~results.members[rows][:, followers].any(axis=1)]
        if not followers or not len(rows):
            return start


def likely_effects(screen: Screen, predictors: Subset, kept: Subset) -> Subset:
    """The predictors, other than `kept`, whose shifts between environments the outcome explains."""
    regressions = screen.regressions

    def is_explained(index: int, others: Subset) -> bool:
        p_value = shift_p_value(regressions, index, screen.study.columns(others), NEGLIGIBLE_SHIFT)
        return p_value < _CLEAR_SHIFT and follows_outcome(regressions, index, others)

    return frozenset(
        index
        for index in predictors - kept
        if is_explained(index, frozenset()) or is_explained(index, predictors - {index})
        if not meets_another_cause(screen, index)
    )


def moved_predictors(screen: Screen) -> Subset:
    """The variables that are shifted so far that, as causes, they would shift the outcome."""
    regressions, rows = screen.regressions, len(screen.study)

    def would_show(index: int) -> bool:
        correlation = relevance(regressions, index, frozenset()).z_value / np.sqrt(rows)
        level = ndtr(-_VISIBLE_Z_SCORE / max(correlation, 1e-9))
        return shift_p_value(regressions, index) < level

    return frozenset(filter(would_show, screen.relevant_to(frozenset())))


def within_environments(
    test: ScoreInvarianceTest,
    screen: Screen,
    certified: Subset,
    earlier: Subset,
    excluded: Subset,
    alpha: float,
) -> Subset:
    """What predicts within environments, less what breaks the set or is a likely effect."""
    while True:
        chosen = stable_set(test, screen, certified, excluded, alpha).predictors
        effects = colliders(screen, chosen) - certified - earlier
        if not (effects := effects or likely_effects(screen, chosen, certified | earlier)):
            return chosen
        excluded |= effects


def grown_from(
    start: Subset,
    score_test: ScoreInvarianceTest,
    results: SubsetResults,
    earlier: Subset,
    excluded: Subset,
) -> Subset:
    """Add to `start` what improves its fit and cannot be an effect of the outcome.

    An environment that shifts the outcome shifts its effects too. So a variable that no environment
    shifts is not an effect, and nor is one that is known to come `earlier`.
    """
    regressions = score_test.regressions
    is_unshifted = cache(lambda index: index in earlier or _is_unshifted(regressions, index))
    chosen = start
    while log_p_values := rough_relevance(regressions, chosen):
        candidates = [
            i
            for i, log_p in log_p_values.items()
            if log_p < np.log(_LENIENT_LEVEL) and i not in excluded and is_unshifted(i)
        ]
        evidence = {index: relevance(regressions, index, chosen) for index in candidates}
        best = max(candidates, key=lambda index: evidence[index].z_value, default=None)
        if best is None or evidence[best].p_value > _RELEVANCE_LEVEL / len(log_p_values):
            break
        chosen |= {best}
    while exposed := next(
        filter(excluded.isdisjoint, _exposed_causes(score_test, results, chosen, is_unshifted)),
        None,
    ):
        chosen |= exposed
    # A proxy for a cause is not needed once the cause is in the set.
    while uncertified := sorted(chosen - results.certified):
        evidence = {index: relevance(regressions, index, chosen - {index}) for index in uncertified}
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
    regressions, study = score_test.regressions, score_test.study
    log_p_values = rough_relevance(regressions, chosen)
    level = _RELEVANCE_LEVEL / max(len(log_p_values), 1)
    promising = {index for index, log_p in log_p_values.items() if log_p < np.log(level)}
    extras = (results.subset(row) - chosen for row in results.informative[:_MOST_COMPARED])
    groups = dict.fromkeys(group for group in extras if group & promising)

    def is_no_effect(index: int) -> bool:
        return is_unshifted(index) or not follows_outcome(regressions, index, chosen)

    for group in sorted(groups, key=len)[:_MOST_GROUPS]:
        if (p_value := score_test.p_value(chosen | group)) <= 2 * results.alpha:
            continue
        evidence = [relevance(regressions, i, (chosen | group) - {i}) for i in sorted(group)]
        share = max(found.z_value for found in evidence) ** 2 / len(study)
        if len(group) > 1:
            would_show = share > _LEAST_SHARE_IN_A_GROUP
        else:
            would_show = share > _LEAST_SHARE or p_value > _NEARER * score_test.p_value(chosen)
        is_relevant = all(found.p_value < level for found in evidence)
        if would_show and is_relevant and all(map(is_no_effect, sorted(group))):
            yield group


def _is_unshifted(regressions: Regressions, index: int) -> bool:
    """Whether the variable is distributed alike in all environments.

    Experiments that fix its value are left out, provided that the others shift the outcome and so
    could shift the variable.
    """
    if shift_p_value(regressions, index) > _SHIFT_LEVEL:
        return True
    study = regressions.study
    holding_environments = regressions.expansions[index].holding_environments
    if not len(holding_environments):
        return False
    rest = ScoreInvarianceTest(
        study.take(np.flatnonzero(~np.isin(study.environments, holding_environments)))
    )
    return rest.p_value(frozenset()) < _SHIFT_LEVEL < shift_p_value(rest.regressions, index)
