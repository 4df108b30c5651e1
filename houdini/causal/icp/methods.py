"""How each method in `common.choices.METHODS` searches the sets of variables.

A search takes the method's test, the score test on the same study, and α. The score test screens
the variables and orders the rejected sets, whichever test gives the p-values.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from houdini.causal.icp.screening import Screen
from houdini.causal.icp.subsets import POOL, refit_borderline, search_sets
from houdini.causal.icp.untestable import mark_untestable_sets
from houdini.causal.invariance import linear
from houdini.causal.invariance.protocol import InvarianceTest
from houdini.causal.invariance.results import SubsetResults
from houdini.causal.invariance.score import ScoreInvarianceTest
from houdini.causal.regression.basis import HELD_VALUE_LIMITS
from houdini.errors import listing


@dataclass(frozen=True)
class SubsetSearch:
    """The results of a search over sets, and the tests to use for further sets."""

    results: SubsetResults
    test: InvarianceTest
    score_test: ScoreInvarianceTest
    notes: Sequence[str] = ()
    intervals: dict[str, tuple[float, float]] | None = None
    """Confidence intervals of coefficients, where the method gives them."""


def search_subsets(
    test: InvarianceTest, score_test: ScoreInvarianceTest, alpha: float
) -> SubsetSearch:
    """Test the sets one at a time. This suits any test."""
    return SubsetSearch(search_sets(score_test, test.p_value, alpha), test, score_test)


def search_with_refits(
    test: InvarianceTest, score_test: ScoreInvarianceTest, alpha: float
) -> SubsetSearch:
    """For the score test: refit the borderline sets, and mark those that cannot be tested."""
    search = _refitted(score_test, alpha)
    # An experiment that fixes a value needs the fit to be right at that very point.
    held = frozenset(
        i for i, expansion in enumerate(score_test.expansions) if len(expansion.held_indicators)
    )
    if len(search.results.passing) or not held:
        return search
    study = score_test.study
    retried = _refitted(ScoreInvarianceTest(study, score_test.tolerance, HELD_VALUE_LIMITS), alpha)
    if not len(retried.results.informative):
        return search
    note = (
        "No set passed with smooth curves alone, so each value at which an experiment holds "
        f"one of these got a term of its own: {listing(study.names(held))}. Such an "
        "experiment can reject only the sets that lack its variable."
    )
    return replace(retried, notes=[note, *retried.notes])


def search_linear(
    test: InvarianceTest, score_test: ScoreInvarianceTest, alpha: float
) -> SubsetSearch:
    """For the linear test: all sets in batches, with the coefficients' intervals."""
    study = test.study
    is_small = len(study.variables) <= linear.MOST_FOR_ALL_SETS
    pool = (
        study.all_variables if is_small else Screen(study).pool(POOL[0], linear.MOST_FOR_ALL_SETS)
    )
    results, intervals = linear.LinearIcp(study, sorted(pool)).run(alpha)
    return SubsetSearch(results, test, score_test, intervals=intervals)


def _refitted(test: ScoreInvarianceTest, alpha: float) -> SubsetSearch:
    results = refit_borderline(test, search_sets(test, test.p_value, alpha))
    results, notes = mark_untestable_sets(test, results)
    return SubsetSearch(results, test, test, notes)
