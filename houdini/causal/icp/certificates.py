"""How much a certificate can bear: a larger shift, or the loss of one environment."""

import numpy as np

from houdini.causal.icp.methods import SubsetSearch
from houdini.causal.records import Certificate

_RIVALS = 4
_MOST_COMPARED, _MOST_UNLISTED = 4096, 16
_FEWEST_ENVIRONMENTS = 3  # with two, every comparison needs both


def invariance_certificate(search: SubsetSearch, index: int) -> Certificate:
    """Retest the sets that come nearest to passing without the variable.

    Each is tested without the environment that deviates most, given that set.
    """
    results, test, score_test = search.results, search.test, search.score_test
    rows = np.flatnonzero(~results.members[:, index])
    rows = rows[np.argsort(-results.p_values[rows], kind="stable")[:_MOST_COMPARED]]
    sets = [*map(results.subset, rows.tolist()), *results.unlisted_without(index)[:_MOST_UNLISTED]]
    rivals = sorted(sets, key=lambda subset: score_test.invariance(subset).z_value)
    study, needed = test.study, set()
    if len(np.unique(study.environments)) >= _FEWEST_ENVIRONMENTS:
        smallest = results.subset(results.informative[0]) - {index}
        for subset in dict.fromkeys([smallest, *rivals[:_RIVALS]]):
            code = int(np.abs(test.departures(subset).z_scores).argmax())
            rest = study.without_environment(code)
            if code not in needed and (
                not rest.outcome.column.varies or test.on(rest).p_value(subset) > results.alpha
            ):
                needed.add(code)
    has_tolerance = search.least_shift is not None
    return Certificate(
        lost_at_shift=score_test.least_shift(rivals, results.alpha) if has_tolerance else None,
        depends_on=[study.environment_names[code] for code in sorted(needed)],
    )
