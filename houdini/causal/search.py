"""Which sets are tested: all of them, or past a dozen inputs those of a screened few."""

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations

from houdini.causal.findings import Findings
from houdini.causal.invariance import Tester
from houdini.causal.screening import Screen
from houdini.causal.study import Subset

MOST_FOR_ALL_SETS = 12
POOL = (8, 11)  # the least and the most inputs that screening keeps
_STAND_INS = 3
_LARGEST_RETESTED = 4


def subsets(places: Iterable[int]) -> Iterator[Subset]:
    ordered = sorted(places)
    for size in range(len(ordered) + 1):
        yield from map(frozenset, combinations(ordered, size))


def with_second_looks(tester: Tester, findings: Findings) -> Findings:
    """Give a finer fit to the rejected sets on which the verdict hangs.

    For each certified variable, those are the nearest to passing without it, one of each small
    size, and the smallest passing set without it. If no set passes, they are the nearest of all.
    """
    sets = [findings.subset(row) for row in range(len(findings.p_values))]
    small = [subset for subset in sets if 0 < len(subset) <= _LARGEST_RETESTED]
    small.sort(key=lambda subset: tester.invariance(subset).surprise)

    def retest(barred: Subset, also: list[Subset]) -> Findings:
        nearest = {len(subset): subset for subset in reversed(small) if not subset & barred}
        for subset in (*nearest.values(), *also):
            tester.look_again(subset)
        p_values = {subset: tester.p_value(subset) for subset in (*sets, *also)}
        sets[:] = p_values
        return Findings.of(p_values, findings.members.shape[1], findings.alpha, findings.screened)

    if not len(findings.passing):
        findings = retest(frozenset(), [])
    for place in sorted(findings.certified):
        findings = retest(frozenset([place]), [sets[findings.passing[0]] - {place}])
    return findings


def search_sets(tester: Tester, test: Callable[[Subset], float], alpha: float) -> Findings:
    """`test` gives each set's p-value. `tester` says which of two failing sets is the nearer."""
    everything = tester.study.everything
    if len(everything) <= MOST_FOR_ALL_SETS:
        return Findings.of({s: test(s) for s in subsets(everything)}, len(everything), alpha)

    screen = Screen(tester.study)
    pool = frozenset(screen.pool(*POOL))
    found = {subset: test(subset) for subset in subsets(pool)}

    def passes(subset: Subset) -> bool:
        if subset not in found:
            found[subset] = test(subset)
        return found[subset] > alpha

    def findings() -> Findings:
        return Findings.of(found, len(everything), alpha, pool)

    # There may be more causes than the pool holds: shed the worst predictors until the rest pass.
    current = frozenset([*screen.site_level, *screen.predictors])
    while max(found.values()) <= alpha and not current <= pool and not passes(current):
        smaller = (current - {place} for place in sorted(current))
        current = min(smaller, key=lambda subset: tester.invariance(subset).surprise)

    # A variable stays certified only if neither nothing nor an input outside the pool can stand in
    # for it. A wider hunt would always succeed: enough inputs give the environment away.
    so_far = findings()
    for place in sorted(so_far.certified):
        rest = so_far.subset(so_far.passing[0]) - {place}
        others = [other for other in screen.relevant_to(rest) if other not in pool | {place}]
        for subset in (rest, *(rest | {other} for other in others[:_STAND_INS])):
            passes(subset)
    return findings()
