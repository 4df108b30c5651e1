"""Sets that pass only for lack of evidence.

They count in ICP's intersection, but are not evidence for any variable.
"""

from dataclasses import replace

import numpy as np

from houdini.causal.invariance.results import CLEARLY, SubsetResults
from houdini.causal.invariance.score import ScoreInvarianceTest
from houdini.causal.study import Study
from houdini.common.columns import Column
from houdini.errors import counted, listing
from houdini.regression.basis import Subset

_FEWEST_VALUES_TO_CUT = 3


def cut_into_environments(study: Study) -> Subset:
    """The variables of which each environment holds a range of its own."""

    def is_cut(variable: Column) -> bool:
        values, codes = variable.values[variable.known], study.environments[variable.known]
        parts = [values[codes == code] for code in np.flatnonzero(np.bincount(codes))]
        lows, highs = np.array(sorted((part.min(), part.max()) for part in parts)).T
        if len(parts) < 2 or (highs[:-1] > lows[1:]).any():
            return False
        return bool(np.median([len(np.unique(part)) for part in parts]) >= _FEWEST_VALUES_TO_CUT)

    return frozenset(i for i, v in enumerate(study.variables) if v.kind != "Category" and is_cut(v))


def losing_rows(test: ScoreInvarianceTest, results: SubsetResults, ignored: Subset) -> Subset:
    """The variables with which a set passes only because their missing values leave out rows.

    The sets that hold an `ignored` variable do not count.
    """
    passing = [results.sets[row] for row in results.passing]
    passing = [s for s in passing if s.isdisjoint(ignored) and test.is_testable(s)]

    def loses_rows(index: int) -> bool:
        is_needed = all(index in subset for subset in passing)
        level = results.alpha if is_needed else results.alpha / CLEARLY
        rests = (subset - {index} for subset in passing if index in subset)
        rest = next((subset for subset in rests if test.p_value(subset) <= level), None)
        return (
            rest is not None and test.where_known(rest, frozenset([index])).p_value > results.alpha
        )

    variables = enumerate(test.study.variables)
    return frozenset(i for i, variable in variables if not variable.known.all() and loses_rows(i))


def mark_untestable_sets(
    score_test: ScoreInvarianceTest, results: SubsetResults, blinding: Subset
) -> tuple[SubsetResults, list[str]]:
    """The results with the untestable sets marked, and notes that say why.

    A set that holds a `blinding` variable counts as untestable.
    """
    study, passing, notes = score_test.study, results.passing, []
    untestable = np.zeros(len(results.p_values), dtype=bool)
    untestable[passing] = [not score_test.is_testable(results.subset(row)) for row in passing]
    suspects = np.flatnonzero(results.members[untestable].any(axis=0)).tolist()
    untestable_alone = frozenset(i for i in suspects if not score_test.is_testable(frozenset([i])))
    if untestable_alone:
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
    untestable |= results.members[:, sorted(blinding)].any(axis=1)
    return replace(results, untestable=untestable), notes
