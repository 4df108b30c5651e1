"""The best estimate of the causes, which promises no error rate."""

from functools import cache

import numpy as np

from houdini.causal.findings import Findings
from houdini.causal.invariance import Tester
from houdini.causal.study import Subset, Variable

_IMPROVES = 0.01  # shared among the candidates
_HOPEFUL = 0.1  # by a rough test, which spares the exact one for most variables
_UNMOVED = 0.01
_MOST_TIES = 4096


def starting_set(tester: Tester, findings: Findings) -> Subset:
    """The smallest passing set, or else the nearest to passing.

    A close effect of the outcome can make a set pass, by leaving nothing to predict. So sets are
    preferred in which no variable merely follows the outcome from environment to environment.
    """
    if not len(findings.passing):
        # Where p-values underflow, the default test still tells the nearer from the further.
        tied = np.flatnonzero(findings.p_values == findings.p_values.max())[:_MOST_TIES]
        return min(map(findings.subset, tied), key=lambda s: tester.invariance(s).surprise)
    study, rows = tester.study, findings.passing
    outcome: tuple[Variable, ...] = (study.outcome,)
    if study.events is not None:
        ranks = np.unique(study.outcome.values, return_inverse=True)[1].astype(float)
        outcome = (Variable("", "Real", ranks), Variable("", "Bool", study.events))
    while True:
        start = findings.subset(rows[0])
        doubtful = sorted(start - findings.certified)
        followers = [place for place in doubtful if tester.movement(place, outcome) > _UNMOVED]
        rows = rows[~findings.members[rows][:, followers].any(axis=1)]
        if not followers or not len(rows):
            return start


def plausible_set(tester: Tester, start: Subset, certified: Subset, earlier: Subset) -> Subset:
    """Add to `start` what improves its fit and cannot be an effect of the outcome.

    An environment that moves the outcome moves its effects too. So a variable that none moves is
    no effect, and nor is one that is known to come `earlier`.
    """
    unmoved = cache(lambda place: place in earlier or tester.movement(place) > _UNMOVED)
    chosen = start
    while prospects := tester.prospects(chosen):
        hopeful = [p for p, log_p in prospects.items() if log_p < np.log(_HOPEFUL) and unmoved(p)]
        evidence = {place: tester.relevance(place, chosen) for place in hopeful}
        best = max(hopeful, key=lambda place: evidence[place].surprise, default=None)
        if best is None or evidence[best].p_value > _IMPROVES / len(prospects):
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
