"""Which variables relate to the outcome differently between environments, and which do not."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from houdini.causal.invariance.score import NEGLIGIBLE_SHIFT, ScoreInvarianceTest
from houdini.causal.regressions import Regressions
from houdini.causal.selection.screening import Screen
from houdini.common.columns import Floats
from houdini.regression.basis import Subset
from houdini.regression.score_tests import Evidence, ScoreTest

_MOST_SUSPECTS = 4
_FEW_CANDIDATES, _ROUGH_LEVEL = 200, 0.05
_SHRINKAGE = 0.6
_SHRINKAGE_OF_RATIOS = 0.5  # log odds and log hazards shrink if a strong predictor is left out


class StableSet(NamedTuple):
    """The predictors whose set is invariant, and those that were left out to make it so."""

    predictors: Subset
    breaking: Subset


def varying_slopes(
    screen: Screen, candidates: Subset, given: Callable[[Subset], Subset], alpha: float
) -> Subset:
    """The candidates whose slopes differ between environments, given some predictors.

    One such variable makes its neighbours' slopes differ too. So they are removed one at a time,
    each time the one without which the others are most alike. `given` maps the variables that have
    been removed to the predictors.
    """
    level = alpha / max(1, len(screen.study.variables))

    def evidence(excluded: Subset) -> dict[int, Evidence]:
        chosen = given(excluded)
        return {
            i: slope_evidence(screen.regressions, i, chosen, interacts=True).at(NEGLIGIBLE_SHIFT)
            for i in _suspects(screen.regressions, sorted(candidates - excluded), chosen)
        }

    def worst(found: dict[int, Evidence]) -> float:
        return max((each.z_value for each in found.values()), default=-np.inf)

    unstable: Subset = frozenset()
    found = evidence(unstable)
    while suspects := [index for index, each in found.items() if each.p_value < level]:
        suspects.sort(key=lambda index: -found[index].z_value)
        without = {index: evidence(unstable | {index}) for index in suspects[:_MOST_SUSPECTS]}
        culprit = min(without, key=lambda index: worst(without[index]))
        unstable, found = unstable | {culprit}, without[culprit]
    return unstable


def _suspects(regressions: Regressions, candidates: list[int], given: Subset) -> list[int]:
    """Among many candidates, those that a rough test of all at once does not clear."""
    if len(candidates) <= _FEW_CANDIDATES:
        return candidates
    expansions = regressions.expansions
    plain = [i for i in candidates if len(expansions[i].line) == 1 and expansions[i].known.all()]
    cleared = set(plain)
    for sample, fit in regressions.fits(given, also_known=given) if plain else ():
        lines = np.vstack([expansions[index].line for index in plain])[:, sample.basis.rows]
        z_scores = np.array([fit.scan(lines * site) for site in sample.environments])
        p_values: Floats = chdtrc(len(z_scores), np.square(z_scores).sum(axis=0))
        cleared -= {i for i, p_value in zip(plain, p_values, strict=True) if p_value < _ROUGH_LEVEL}
    return [index for index in candidates if index not in cleared]


def slope_evidence(
    regressions: Regressions,
    index: int,
    given: Subset,
    pattern: Floats | None = None,
    interacts: bool = False,
) -> Evidence:
    """The evidence that a variable needs its own slope in each environment, given a set.

    With a `pattern`, `[environments]`, only slopes that differ in proportion to it are tested.
    If it `interacts`, its slope may depend on the set's other members, however large the set.
    """
    return Evidence.among(_slope_tests(regressions, index, given, pattern, interacts))


def _slope_tests(
    regressions: Regressions, index: int, given: Subset, pattern: Floats | None, interacts: bool
) -> Iterator[ScoreTest]:
    # Imputed values would flatten the slopes where they are many.
    for sample, fit in regressions.fits(given, also_known=given | {index}):
        line = sample.basis.block(("line", (index,)))
        if not fit.has_enough_data or not len(line):
            yield ScoreTest.without_evidence(len(sample.environments))
            continue
        # A factor gets one slope, along the contrast that best matches the prediction.
        values = line[0] if len(line) == 1 else (line @ fit.state.predictor) @ line
        slopes = sample.slopes(values)
        slopes = slopes if pattern is None else np.array([slopes[0], pattern @ slopes[1:]])
        products = (
            sample.basis.omitted_products(index, fit.terms, fit.information)
            if interacts
            else line[:0]
        )
        scores, fitted = fit.scores(np.vstack([products, slopes])), len(products) + 1
        yield scores.after(fitted).test(fit.noise_deviation(scores.part(slice(fitted))))


def stable_set(
    test: ScoreInvarianceTest, screen: Screen, kept: Subset, excluded: Subset, alpha: float
) -> StableSet:
    """`kept`, and the other predictors that do not make the test reject the set.

    Leaving out a strong predictor adds noise, which hides any shift. So one is left out only if
    that shrinks the shift on the outcome's own scale.
    """
    breaking: Subset = frozenset()
    shrinkage = _SHRINKAGE if test.study.outcome.is_continuous else _SHRINKAGE_OF_RATIOS

    def spread(subset: Subset) -> float:
        return test.invariance(subset).spread

    # Several effects may each break the set, so that only leaving them all out would help.
    baseline = spread(kept) if kept and test.p_value(kept) > alpha else np.inf
    while True:
        chosen = kept.union(screen.predictors(kept, excluded | breaking))
        if chosen == kept or test.p_value(chosen) > alpha:
            return StableSet(chosen, breaking)
        worst = min(sorted(chosen - kept), key=lambda index: spread(chosen - {index}))
        if min(baseline, spread(chosen - {worst})) > shrinkage * spread(chosen):
            return StableSet(chosen, breaking)
        breaking |= {worst}
