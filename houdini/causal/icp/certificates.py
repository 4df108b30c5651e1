"""How much a certificate can bear: a larger shift, or the loss of one environment."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from houdini.causal.icp.methods import SubsetSearch
from houdini.causal.records import Certificate
from houdini.common.progress import tracked
from houdini.regression.basis import Subset

_RIVALS = 4
_MOST_COMPARED, _MOST_FITTED, _MOST_UNLISTED = 4096, 32, 16
_FEWEST_ENVIRONMENTS = 3  # with two, every comparison needs both


def invariance_certificates(search: SubsetSearch, certified: Subset) -> dict[int, Certificate]:
    """For each variable, retest the sets that come nearest to passing without it."""
    results, names = search.results, search.test.study.environment_names
    rivals = {index: _rivals(search, index) for index in sorted(certified)}
    needed, has_tolerance = _needed_environments(search, rivals), search.least_shift is not None
    return {
        index: Certificate(
            lost_at_shift=search.score_test.least_shift(sets, results.alpha)
            if has_tolerance
            else None,
            depends_on=[names[code] for code in needed[index]],
        )
        for index, sets in rivals.items()
    }


def _rivals(search: SubsetSearch, index: int) -> list[Subset]:
    """The sets without the variable, the nearest to passing first."""
    results = search.results
    rows = np.flatnonzero(~results.members[:, index])
    # Only the default method has fitted its sets with the score test already.
    most = _MOST_COMPARED if search.test is search.score_test else _MOST_FITTED
    rows = rows[np.argsort(-results.p_values[rows], kind="stable")[:most]]
    sets = [*map(results.subset, rows.tolist()), *results.unlisted_without(index)[:_MOST_UNLISTED]]
    return sorted(sets, key=lambda subset: search.score_test.invariance(subset).z_value)


def _needed_environments(
    search: SubsetSearch, rivals: Mapping[int, list[Subset]]
) -> Mapping[int, list[int]]:
    """For each variable, the environments without which one of its rivals would pass.

    Each set is tested without the environment that deviates most, given that set.
    """
    results, test, needed = search.results, search.test, defaultdict[int, list[int]](list)
    if len(np.unique(test.study.environments)) < _FEWEST_ENVIRONMENTS:
        return needed
    retests = defaultdict[int, list[tuple[int, Subset]]](list)
    for index, sets in rivals.items():
        smallest = results.subset(results.informative[0]) - {index}
        for subset in dict.fromkeys([smallest, *sets[:_RIVALS]]):
            retests[int(np.abs(test.departures(subset).z_scores).argmax())].append((index, subset))
    for code in tracked(sorted(retests), "Retesting without each environment", test.progress):
        rest = test.study.without_environment(code)
        retest = test.on(rest) if rest.outcome.column.varies else None
        for index, subset in retests[code]:
            if code not in needed[index] and (not retest or retest.p_value(subset) > results.alpha):
                needed[index].append(code)
    return needed
