"""Sets that pass for lack of evidence. They count in the intersection, and vouch for nothing."""

from dataclasses import replace

import numpy as np

from houdini.causal.invariance.results import SubsetResults
from houdini.causal.invariance.score import ScoreInvarianceTest
from houdini.errors import counted, listing

_IMPROVES = 0.01


def mark_untestable_sets(
    tester: ScoreInvarianceTest, results: SubsetResults, notes: list[str]
) -> SubsetResults:
    study, passing = tester.study, results.passing
    untestable = np.zeros(len(results.p_values), dtype=bool)
    untestable[passing] = [not tester.is_testable(results.subset(row)) for row in passing]
    blinding = frozenset(p for p in study.everything if not tester.is_testable(frozenset([p])))
    if blinding and untestable.any():
        notes.append(
            f"No set that holds any of these can be tested: {listing(study.names(blinding))}. Each "
            "gives the environment away, or has too many levels or too few rows. Such sets pass, "
            "which keeps other variables from being certified. Drop those that cannot be causes."
        )
    elif untestable.any():
        notes.append(
            f"{counted(int(untestable.sum()), 'set')} passed untested, for too few rows or because "
            "their variables together give the environment away."
        )
    for place in sorted(study.everything - blinding):
        if _passes_by_losing_rows(tester, results, place):
            untestable |= results.members[:, place]
            notes.append(
                f"Some sets pass only because '{study.variables[place].name}' has gaps, which "
                "leave fewer rows to test. It does not improve their fit. Consider dropping it."
            )
    return replace(results, untestable=untestable)


def _passes_by_losing_rows(tester: ScoreInvarianceTest, results: SubsetResults, place: int) -> bool:
    if tester.study.variables[place].known.all():
        return False
    for row in results.passing[results.members[results.passing, place]]:
        rest = results.subset(row) - {place}
        if tester.p_value(rest) <= results.alpha:
            return tester.relevance(place, rest).p_value > _IMPROVES
    return False
