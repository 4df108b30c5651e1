"""Sets that pass only for lack of evidence.

They count in ICP's intersection, but are not evidence for any variable.
"""

from dataclasses import replace

import numpy as np

from houdini.causal.invariance.relevance import relevance
from houdini.causal.invariance.results import SubsetResults
from houdini.causal.invariance.score import ScoreInvarianceTest
from houdini.errors import counted, listing

_RELEVANCE_LEVEL = 0.01


def mark_untestable_sets(
    score_test: ScoreInvarianceTest, results: SubsetResults
) -> tuple[SubsetResults, list[str]]:
    """The results with the untestable sets marked, and notes that say why."""
    study, passing, notes = score_test.study, results.passing, []
    untestable = np.zeros(len(results.p_values), dtype=bool)
    untestable[passing] = [not score_test.is_testable(results.subset(row)) for row in passing]
    untestable_alone = frozenset(
        i for i in study.all_variables if not score_test.is_testable(frozenset([i]))
    )
    if untestable_alone and untestable.any():
        notes.append(
            f"No set that holds any of these can be tested: "
            f"{listing(study.names(untestable_alone))}. Each gives the environment away, or has "
            "too many levels or too few rows. Such sets pass, which keeps other variables from "
            "being certified. Drop those that cannot be causes."
        )
    elif untestable.any():
        notes.append(
            f"{counted(int(untestable.sum()), 'set')} passed untested, for too few rows or because "
            "their variables together give the environment away."
        )
    for index in sorted(study.all_variables - untestable_alone):
        if _passes_by_losing_rows(score_test, results, index):
            untestable |= results.members[:, index]
            notes.append(
                f"Some sets pass only because '{study.variables[index].name}' has missing "
                "values, which leave fewer rows to test. It does not improve their fit. Consider "
                "dropping it."
            )
    return replace(results, untestable=untestable), notes


def _passes_by_losing_rows(
    score_test: ScoreInvarianceTest, results: SubsetResults, index: int
) -> bool:
    """Whether sets pass only because this variable's missing values leave fewer rows to test."""
    if score_test.study.variables[index].known.all():
        return False
    for row in results.passing[results.members[results.passing, index]]:
        rest = results.subset(row) - {index}
        if score_test.p_value(rest) <= results.alpha:
            return relevance(score_test, index, rest).p_value > _RELEVANCE_LEVEL
    return False
