"""Which sets are tested: all, or with over a dozen inputs, the subsets of a screened pool."""

from collections.abc import Iterable, Iterator
from itertools import combinations

from houdini.causal.invariance.protocol import InvarianceTest
from houdini.causal.invariance.results import SubsetResults
from houdini.causal.invariance.score import ScoreInvarianceTest
from houdini.causal.selection.screening import Screen
from houdini.regression.basis import Subset

MOST_FOR_ALL_SETS = 12
POOL = (8, 11)  # the least and the most inputs that screening keeps
_SUBSTITUTES = 3
_LARGEST_RETESTED = 4


def subsets(indices: Iterable[int]) -> Iterator[Subset]:
    """Every subset of the indices, smallest first."""
    ordered = sorted(indices)
    for size in range(len(ordered) + 1):
        yield from map(frozenset, combinations(ordered, size))


def refit_borderline(score_test: ScoreInvarianceTest, results: SubsetResults) -> SubsetResults:
    """Refit, with a finer basis, the rejected sets on which the verdict depends.

    For each certified variable, these are the set of each small size that is nearest to passing
    without it, and the smallest passing set with it removed. If no set passes, they are the nearest
    of all sets.
    """
    sets = list(results.sets)
    small = [subset for subset in sets if 0 < len(subset) <= _LARGEST_RETESTED]
    small.sort(key=lambda subset: score_test.invariance(subset).z_value)

    def retest(excluded: Subset, extra_sets: list[Subset]) -> SubsetResults:
        nearest = {len(subset): subset for subset in reversed(small) if not subset & excluded}
        for subset in (*nearest.values(), *extra_sets):
            score_test.refit(subset)
        p_values = {subset: score_test.p_value(subset) for subset in (*sets, *extra_sets)}
        sets[:] = p_values
        return SubsetResults.of(p_values, results.members.shape[1], results.alpha, results.screened)

    if not len(results.passing):
        results = retest(frozenset(), [])
    for index in sorted(results.certified):
        results = retest(frozenset([index]), [sets[results.passing[0]] - {index}])
    return results


def search_sets(
    test: InvarianceTest,
    score_test: ScoreInvarianceTest,
    screen: Screen,
    alpha: float,
    excluded: Subset = frozenset(),
) -> SubsetResults:
    """Test every set without the `excluded`, or with many variables, those that screening picks.

    `test` gives each set's p-value. `score_test` says which of two rejected sets is nearer to
    passing.
    """
    all_variables = score_test.study.all_variables
    if len(all_variables) <= MOST_FOR_ALL_SETS:
        return SubsetResults.of(
            test.p_values(subsets(all_variables - excluded)), len(all_variables), alpha
        )

    pool = frozenset(screen.pool(*POOL, excluded))
    p_values = test.p_values(subsets(pool))

    def passes(subset: Subset) -> bool:
        if subset not in p_values:
            p_values[subset] = test.p_value(subset)
        return p_values[subset] > alpha

    def results() -> SubsetResults:
        return SubsetResults.of(p_values, len(all_variables), alpha, pool)

    # There may be more causes than the pool holds: drop the worst predictors until the rest pass.
    current = frozenset([*screen.site_level, *screen.predictors(excluded=excluded)]) - excluded
    while max(p_values.values()) <= alpha and not current <= pool and not passes(current):
        smaller = (current - {index} for index in sorted(current))
        current = min(smaller, key=lambda subset: score_test.invariance(subset).z_value)

    # A variable stays certified only if it can be neither dropped nor replaced by an input outside
    # the pool. A wider search would always succeed, as enough inputs determine the environment.
    so_far = results()
    for index in sorted(so_far.certified):
        rest = so_far.subset(so_far.passing[0]) - {index}
        others = [
            other for other in screen.relevant_to(rest, excluded) if other not in pool | {index}
        ]
        for subset in (rest, *(rest | {other} for other in others[:_SUBSTITUTES])):
            passes(subset)
    return results()
