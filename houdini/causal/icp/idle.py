"""Leaving most sets unfitted, without certifying more than fitting them all would.

Only the sets without *idle* variables are listed. Before a variable is certified, the other sets
that lack it are shown to fail too, many from one fit.
"""

from dataclasses import replace

from houdini.causal.icp.subsets import MOST_FOR_ALL_SETS, subsets
from houdini.causal.invariance.results import SubsetResults
from houdini.causal.invariance.score import ScoreInvarianceTest
from houdini.causal.selection.screening import Screen
from houdini.common.progress import tracked
from houdini.regression.basis import Subset

_FEW_VARIABLES, _FEW_ROWS = 8, 5000  # within both, fitting every set is as quick
_NEARER = 0.5  # in z-values
_FAR_FROM_PASSING = 1e-3  # as a multiple of α. Above it, a rough p-value is not trusted


def idle_variables(
    test: ScoreInvarianceTest, screen: Screen, alpha: float, excluded: Subset
) -> Subset:
    """The variables that neither improve the fit, nor bring the best set nearer to passing."""
    study, count = test.study, len(test.study.variables)
    if count > MOST_FOR_ALL_SETS or (count <= _FEW_VARIABLES and len(study) <= _FEW_ROWS):
        return frozenset()
    # Sets with and without an incomplete variable have other rows, so no bound links them.
    whole = frozenset(i for i, variable in enumerate(study.variables) if variable.known.all())
    idle = whole.difference(screen.pool(count, count, excluded), excluded)

    def z_value(subset: Subset) -> float:
        return test.invariance(subset).z_value

    while idle:
        sets = test.p_values(subsets(study.all_variables - excluded - idle))
        passing = next((subset for subset, p_value in sets.items() if p_value > alpha), None)
        best = min(sets, key=z_value) if passing is None else passing
        useful = idle.intersection(screen.relevant_to(best))
        if passing is None:
            useful |= {i for i in idle if z_value(best | {i}) < z_value(best) - _NEARER}
        if not useful:
            break
        idle -= useful
    return idle


def with_idle_sets(
    test: ScoreInvarianceTest, results: SubsetResults, idle: Subset
) -> SubsetResults | None:
    """The results with p-values that cover the unlisted sets. None if a certificate would fall."""
    unlisted, alpha = dict[Subset, float](), results.alpha
    extras = list(filter(None, subsets(idle)))
    for subset in tracked(results.sets, "Testing the sets with idle inputs", test.progress):
        if results.certified <= subset:
            continue
        for extra, rough in zip(extras, test.rough_p_values(subset, extras).tolist(), strict=True):
            p_value = rough if rough < _FAR_FROM_PASSING * alpha else test.p_value(subset | extra)
            if p_value > alpha:
                return None
            unlisted[subset | extra] = p_value
    return replace(results, unlisted=unlisted)
