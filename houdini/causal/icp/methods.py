"""How each method in `common.choices.METHODS` searches the sets of variables.

A search takes the method's test, a `Screen` of the same study, and the options.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from houdini.causal.icp.options import IcpOptions
from houdini.causal.icp.subsets import POOL, search_sets
from houdini.causal.invariance import linear
from houdini.causal.invariance.protocol import InvarianceTest
from houdini.causal.invariance.results import SubsetResults
from houdini.causal.invariance.score import ScoreInvarianceTest
from houdini.causal.selection.screening import Screen
from houdini.regression.basis import Subset


@dataclass(frozen=True)
class SubsetSearch:
    """The results of a search over sets, and the tests to use for further sets."""

    results: SubsetResults
    test: InvarianceTest
    score_test: ScoreInvarianceTest
    """Orders the rejected sets, whichever test gives the p-values."""
    least_shift: float | None = None
    """The smallest tolerance at which a set passes, if the test has a tolerance."""
    outlier: int | None = None
    """An environment without which a rejected set would pass."""
    followers: Subset = frozenset()
    """The variables that were left out of every set, as likely effects of the outcome."""
    blinding: Subset = frozenset()
    """The variables with which a set passes for lack of evidence."""
    withheld: Mapping[int, str] = field(default_factory=dict)
    """The variables that must not be certified, each with the reason."""
    notes: Sequence[str] = ()
    intervals: dict[str, tuple[float, float]] | None = None
    """Confidence intervals of coefficients, where the method gives them."""
    idle: Subset = frozenset()
    """The variables that no listed set holds, as they add nothing to the fit."""


def search_subsets(test: InvarianceTest, screen: Screen, options: IcpOptions) -> SubsetSearch:
    """Test the sets one at a time. This suits any test."""
    score_test = ScoreInvarianceTest(test.study)
    results = search_sets(test, score_test, screen, options.alpha)
    return SubsetSearch(results, test, score_test)


def search_linear(test: InvarianceTest, screen: Screen, options: IcpOptions) -> SubsetSearch:
    """For the linear test: all sets in batches, with the coefficients' intervals."""
    study = test.study
    is_small = len(study.variables) <= linear.MOST_FOR_ALL_SETS
    pool = study.all_variables if is_small else screen.pool(POOL[0], linear.MOST_FOR_ALL_SETS)
    results, intervals = linear.LinearIcp(study, sorted(pool)).run(options.alpha)
    return SubsetSearch(results, test, ScoreInvarianceTest(study), intervals=intervals)
