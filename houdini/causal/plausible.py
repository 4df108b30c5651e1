"""The best estimate of the causes, which promises no error rate."""

from houdini.causal.invariance import Tester
from houdini.causal.study import Subset

_IMPROVES = 0.01  # shared among the candidates
_UNMOVED = 0.01


def plausible_set(tester: Tester, start: Subset, certified: Subset, earlier: Subset) -> Subset:
    """Add to `start` what improves its fit and cannot be an effect of the outcome.

    An environment that moves the outcome moves its effects too. So a variable that none moves is
    no effect, and nor is one that is known to come `earlier`.
    """
    everything = tester.study.everything
    candidates = earlier | {p for p in everything - earlier if tester.movement(p) > _UNMOVED}
    chosen = start
    while left := sorted(candidates - chosen):
        evidence = {place: tester.relevance(place, chosen) for place in left}
        best = max(left, key=lambda place: evidence[place].surprise)
        if evidence[best].p_value > _IMPROVES / len(left):
            break
        chosen |= {best}
    # What stood in for a cause is not needed once the cause is there.
    while doubtful := sorted(chosen - certified):
        evidence = {place: tester.relevance(place, chosen - {place}) for place in doubtful}
        weakest = min(doubtful, key=lambda place: evidence[place].surprise)
        if evidence[weakest].p_value <= _IMPROVES:
            break
        chosen -= {weakest}
    return chosen
