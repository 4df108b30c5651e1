"""Which sets are tested: all of them, or past a dozen inputs those of a screened few."""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations

from houdini.causal.icp.screening import Screen
from houdini.causal.invariance.results import SubsetResults
from houdini.causal.invariance.score import ScoreInvarianceTest
from houdini.causal.study import Subset

MOST_FOR_ALL_SETS = 12
POOL = (8, 11)  # the least and the most inputs that screening keeps
_SUBSTITUTES = 3
_LARGEST_RETESTED = 4


def subsets(places: Iterable[int]) -> Iterator[Subset]:
    ordered = sorted(places)
    for size in range(len(ordered) + 1):
        yield from map(frozenset, combinations(ordered, size))


def refit_borderline(score_test: ScoreInvarianceTest, results: SubsetResults) -> SubsetResults:
    """Give a finer fit to the rejected sets on which the verdict hangs.

    For each certified variable, those are the nearest to passing without it, one of each small
    size, and the smallest passing set without it. If no set passes, they are the nearest of all.
    """
    sets = [results.subset(row) for row in range(len(results.p_values))]
    small = [subset for subset in sets if 0 < len(subset) <= _LARGEST_RETESTED]
    small.sort(key=lambda subset: score_test.invariance(subset).z_value)

    def retest(barred: Subset, also: list[Subset]) -> SubsetResults:
        nearest = {len(subset): subset for subset in reversed(small) if not subset & barred}
        for subset in (*nearest.values(), *also):
            score_test.refit(subset)
        p_values = {subset: score_test.p_value(subset) for subset in (*sets, *also)}
        sets[:] = p_values
        return SubsetResults.of(p_values, results.members.shape[1], results.alpha, results.screened)

    if not len(results.passing):
        results = retest(frozenset(), [])
    for place in sorted(results.certified):
        results = retest(frozenset([place]), [sets[results.passing[0]] - {place}])
    return results


def search_sets(
    score_test: ScoreInvarianceTest, test: Callable[[Subset], float], alpha: float
) -> SubsetResults:
    """`test` gives each set's p-value. `score_test` says which of two failing sets is the nearer."""
    everything = score_test.study.everything
    if len(everything) <= MOST_FOR_ALL_SETS:
        return SubsetResults.of({s: test(s) for s in subsets(everything)}, len(everything), alpha)

    screen = Screen(score_test.study)
    pool = frozenset(screen.pool(*POOL))
    found = {subset: test(subset) for subset in subsets(pool)}

    def passes(subset: Subset) -> bool:
        if subset not in found:
            found[subset] = test(subset)
        return found[subset] > alpha

    def results() -> SubsetResults:
        return SubsetResults.of(found, len(everything), alpha, pool)

    # There may be more causes than the pool holds: shed the worst predictors until the rest pass.
    current = frozenset([*screen.site_level, *screen.predictors])
    while max(found.values()) <= alpha and not current <= pool and not passes(current):
        smaller = (current - {place} for place in sorted(current))
        current = min(smaller, key=lambda subset: score_test.invariance(subset).z_value)

    # A variable stays certified only if neither nothing nor an input outside the pool can stand in
    # for it. A wider hunt would always succeed: enough inputs give the environment away.
    so_far = results()
    for place in sorted(so_far.certified):
        rest = so_far.subset(so_far.passing[0]) - {place}
        others = [other for other in screen.relevant_to(rest) if other not in pool | {place}]
        for subset in (rest, *(rest | {other} for other in others[:_SUBSTITUTES])):
            passes(subset)
    return results()
