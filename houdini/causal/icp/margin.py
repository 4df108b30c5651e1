"""The default search: measure how far environments shift the outcome, and allow a margin over it.

The intersection of the sets that pass at some tolerance is valid if the true shift is within it.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from houdini.causal.icp.idle import idle_variables, with_idle_sets
from houdini.causal.icp.methods import SubsetSearch
from houdini.causal.icp.options import IcpOptions
from houdini.causal.icp.subsets import refit_borderline, search_sets
from houdini.causal.icp.untestable import cut_into_environments, losing_rows, mark_untestable_sets
from houdini.causal.invariance.relevance import follows_outcome
from houdini.causal.invariance.score import NEGLIGIBLE_SHIFT, ScoreInvarianceTest
from houdini.causal.selection.colliders import meets_another_cause
from houdini.causal.selection.screening import Screen
from houdini.errors import listing
from houdini.regression.basis import HELD_VALUE_LIMITS, Subset

LARGEST_SHIFT = 0.3
"""If every set's shift is surely larger, in deviations of the noise, none counts as invariant."""
_LEAST_TOLERANCE, _LARGEST_TOLERANCE = 0.01, 1e6
_CLEAR_SHIFT = 0.1
_MARGIN_OVER_BOUND = 2
# With few environments the bound is often zero, so there is a margin over a less cautious one too.
_LENIENT_LEVEL, _MARGIN_OVER_LENIENT_BOUND = 0.3, 1.4

_FOLLOWS = (
    "It differs between environments only as the outcome does, like an effect or a second "
    "measurement of it. If it came before the outcome, list it under `precede`."
)
_LOSES_ROWS = (
    "Sets pass with it only because its missing values leave out the rows that reject them."
)
_HAS_GAPS = (
    "Some sets pass only because '{}' has missing values, which leave out the rows that reject "
    "them. It cannot be certified. Consider dropping it."
)
_CUT = (
    "The environments seem to be cut from '{}': no two share a range of its values. Any set that "
    "holds it can then pass, so it cannot be certified. Name a column of sites or experiments as "
    "the environment, or name the experiments that set it under `interventions`."
)
_HELD = (
    "No set passed with smooth curves alone, so each value at which an experiment holds one of "
    "these got a term of its own: {}. Such an experiment can reject only the sets that lack its "
    "variable."
)
_IDLE = "The count of sets leaves out those with an input that adds nothing to the fit: {}."
_ALL_FAIL = " None of those passes without a certified variable."
_BESIDE_A_FOLLOWER = "Every set that passes also holds {}, which may be an effect of the outcome."


def search_with_margin(
    test: ScoreInvarianceTest, screen: Screen, options: IcpOptions
) -> SubsetSearch:
    """Test the sets at the user's tolerance or a measured one, and never certify a follower."""
    first = search = _with_best_basis(test, screen, options)
    study, earlier = test.study, test.study.subset(options.earlier)
    while found := _followers(search, screen, earlier):
        # Where the variables determine the outcome, each follows it, and only one is its effect.
        sets = [search.followers | {index} for index in sorted(found)]
        # The causes still predict beside an effect. If nothing does, it may well be the cause.
        retries = [
            _measured(search.score_test, screen, options, followers)
            for followers in sets
            if screen.relevant_to(followers)
        ]
        retried = min(retries, key=lambda other: other.least_shift or 0.0, default=None)
        if retried is None or not _explains_as_well(retried, first):
            found = _followers(first, screen, earlier)
            reason = _BESIDE_A_FOLLOWER.format(listing(study.names(found)))
            withheld = {i: _FOLLOWS if i in found else reason for i in first.results.certified}
            return replace(first, withheld={**first.withheld, **withheld})
        search = retried
    return search


def _explains_as_well(retried: SubsetSearch, first: SubsetSearch) -> bool:
    """Whether the search without the followers is to be preferred.

    Variables that nearly determine the outcome seem to follow it, given each other. Exact
    invariance with them is then a better explanation than clear shifts without them.
    """
    if not len(retried.results.informative):
        return False
    needs_new_shifts = not first.least_shift and (retried.least_shift or 0.0) > _CLEAR_SHIFT
    regressions = first.score_test.regressions
    return not needs_new_shifts or all(follows_outcome(regressions, i) for i in retried.followers)


def _followers(search: SubsetSearch, screen: Screen, earlier: Subset) -> Subset:
    """The certified variables that could be effects of the outcome, which take up its shift.

    A second measurement may have site offsets of its own, and those then count as the least shift.
    """
    certified, regressions = search.results.certified, search.score_test.regressions
    tolerance = _MARGIN_OVER_BOUND * (search.least_shift or 0.0)
    return frozenset(
        index
        for index in certified - earlier
        if follows_outcome(regressions, index, certified - {index}, tolerance)
        and not meets_another_cause(screen, index)
    )


def _with_best_basis(
    test: ScoreInvarianceTest, screen: Screen, options: IcpOptions
) -> SubsetSearch:
    """An experiment that fixes a value needs the fit to be right at that very point."""
    search = _measured(test, screen, options)
    if not search.least_shift or not test.regressions.with_held_values:
        return search
    retried = _measured(test.with_limits(HELD_VALUE_LIMITS), screen, options)
    is_nearer = _MARGIN_OVER_BOUND * (retried.least_shift or 0.0) < search.least_shift
    return retried if is_nearer else search


def _measured(
    test: ScoreInvarianceTest, screen: Screen, options: IcpOptions, followers: Subset = frozenset()
) -> SubsetSearch:
    """The sets without the followers. Those with idle variables are listed only if they matter."""
    fixed = options.tolerance
    test = test.with_tolerance(
        _LEAST_TOLERANCE if fixed is None else min(fixed, _LARGEST_TOLERANCE)
    )
    if idle := idle_variables(test, screen, options.alpha, followers):
        search = _at_least_shift(test, screen, options, followers, idle)
        if results := with_idle_sets(search.score_test, search.results, idle):
            note = _IDLE.format(listing(test.study.names(idle))) + _ALL_FAIL * bool(
                results.unlisted
            )
            return replace(search, results=results, notes=[*search.notes, note], idle=idle)
    return _at_least_shift(test, screen, options, followers, frozenset())


def _at_least_shift(
    strictest: ScoreInvarianceTest,
    screen: Screen,
    options: IcpOptions,
    followers: Subset,
    idle: Subset,
) -> SubsetSearch:
    """The sets without those variables, at a tolerance that only informative sets decide."""
    test, study, alpha, fixed = strictest, strictest.study, options.alpha, options.tolerance
    cut = cut_into_environments(study) - study.subset({*options.interventions.values()})
    results = search_sets(test, test, screen, alpha, followers | idle)
    if not len(results.passing):
        results = refit_borderline(test, results)
    blinding, withheld = cut, dict.fromkeys(followers, _FOLLOWS)
    while True:
        informative = [s for s in results.sets if s.isdisjoint(blinding) and test.is_testable(s)]
        least, test = test.least_shift(informative, alpha), strictest
        outlier = _outlier(test, informative, alpha) if least > NEGLIGIBLE_SHIFT else None
        if fixed is None and least <= LARGEST_SHIFT and outlier is None:
            lenient = test.least_shift(informative, _LENIENT_LEVEL)
            margin = max(_MARGIN_OVER_BOUND * least, _MARGIN_OVER_LENIENT_BOUND * lenient)
            test = test.with_tolerance(_LEAST_TOLERANCE + margin)
        results = search_sets(test, test, screen, alpha, followers | idle)
        if not (found := losing_rows(test, results, blinding)):
            break
        blinding |= found
        withheld |= dict.fromkeys(found & results.certified, _LOSES_ROWS)
    results, notes = mark_untestable_sets(test, refit_borderline(test, results), blinding)
    notes += [_CUT.format(name) for name in study.names(cut)]
    notes += [_HAS_GAPS.format(name) for name in study.names(blinding.difference(cut, withheld))]
    if test.regressions.limits.with_held_values:
        notes.insert(0, _HELD.format(listing(study.names(test.regressions.with_held_values))))
    return SubsetSearch(results, test, test, least, outlier, followers, blinding, withheld, notes)


def _outlier(test: ScoreInvarianceTest, sets: Iterable[Subset], alpha: float) -> int | None:
    """An environment that alone breaks a set, by more than the largest shift allowed.

    That explains the data as well as small shifts everywhere, and no margin would cover it.
    """
    tests = (test.invariance(subset).strongest for subset in sets)
    deviations = [
        np.abs(found.z_scores)
        for found in tests
        if found.passes_without_worst(alpha) and found.p_value(LARGEST_SHIFT) <= alpha
    ]
    return int(np.max(deviations, axis=0).argmax()) if deviations else None
