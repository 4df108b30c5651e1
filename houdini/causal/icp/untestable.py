"""Sets that pass for lack of evidence. They count in the intersection, and vouch for nothing."""

from dataclasses import replace

import numpy as np

from houdini.causal.invariance.relevance import relevance
from houdini.causal.invariance.results import SubsetResults
from houdini.causal.invariance.score import ScoreInvarianceTest
from houdini.errors import counted, listing

_IMPROVES = 0.01


def mark_untestable_sets(
    score_test: ScoreInvarianceTest, results: SubsetResults
) -> tuple[SubsetResults, list[str]]:
    """The results with such sets marked, and notes that say why."""
    study, passing, notes = score_test.study, results.passing, []
    untestable = np.zeros(len(results.p_values), dtype=bool)
    untestable[passing] = [not score_test.is_testable(results.subset(row)) for row in passing]
    blinding = frozenset(p for p in study.everything if not score_test.is_testable(frozenset([p])))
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
        if _passes_by_losing_rows(score_test, results, place):
            untestable |= results.members[:, place]
            notes.append(
                f"Some sets pass only because '{study.variables[place].name}' has gaps, which "
                "leave fewer rows to test. It does not improve their fit. Consider dropping it."
            )
    return replace(results, untestable=untestable), notes


def _passes_by_losing_rows(
    score_test: ScoreInvarianceTest, results: SubsetResults, place: int
) -> bool:
    if score_test.study.variables[place].known.all():
        return False
    for row in results.passing[results.members[results.passing, place]]:
        rest = results.subset(row) - {place}
        if score_test.p_value(rest) <= results.alpha:
            return relevance(score_test, place, rest).p_value > _IMPROVES
    return False
