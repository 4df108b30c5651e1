"""Choosing the curves and products of every set's regression, before any set is tested."""

from collections.abc import Iterator, Sequence
from itertools import combinations, permutations
from typing import get_args

import numpy as np
from scipy.special import chdtrc

from houdini.causal.regressions import RegressionRows, Regressions
from houdini.causal.rules import TERM_LEVEL
from houdini.causal.study import Study
from houdini.regression.basis import BasisTerm, Expansion, Subset, limits_for
from houdini.regression.fit import Regression
from houdini.regression.score_tests import ScoreTest

_KINDS = get_args(get_args(BasisTerm)[0])


def chosen_terms(
    study: Study, variables: Subset, known: Sequence[BasisTerm] = ()
) -> list[BasisTerm]:
    """The `known` terms and those that improve some fit within environments, the simplest first.

    A close effect of the outcome, or a stand-in for a cause, hides the causes' own terms. So these
    are sought for all the variables, for all but each one, and for each alone.
    """
    chosen = [term for term in known if term[0] != "held"]
    regressions = Regressions(study, limits_for(chosen), stratified=True)
    references = [variables, *(variables - {index} for index in sorted(variables))]
    references += [] if known else [frozenset([index]) for index in sorted(variables)]
    for subset in dict.fromkeys(references):
        while better := _improvements(regressions, subset, chosen):
            chosen += better
            chosen.sort(key=lambda term: (len(term[1]) > 2, _KINDS.index(term[0])))
    curved = {members[0] for kind, members in chosen if kind == "curve"}
    held = [term for term in _held_values(regressions.expansions, chosen) if term[1][0] in curved]
    return [*held, *chosen]


def _improvements(
    regressions: Regressions, subset: Subset, chosen: list[BasisTerm]
) -> list[BasisTerm]:
    """The untried terms that gain at least half as much as the best, which may explain the rest."""
    gains: dict[BasisTerm, float] = {}
    candidates = [term for term in _candidates(subset, chosen) if term not in chosen]
    for sample, fit in regressions.fresh_fits(subset):
        for term, test in _promising(sample, fit, candidates):
            if test.p_value() < TERM_LEVEL:
                gains[term] = max(gains.get(term, 0.0), test.statistic() - test.dof)
    return [term for term, gain in gains.items() if 2 * gain >= max(gains.values())]


def _promising(
    sample: RegressionRows, fit: Regression, terms: list[BasisTerm]
) -> Iterator[tuple[BasisTerm, ScoreTest]]:
    for term in terms:
        block = sample.basis.block(term)
        # The rough test is quick. The exact one also withstands uneven noise.
        if len(block) and chdtrc(len(block), np.square(fit.scan(block)).sum()) < 10 * TERM_LEVEL:
            yield term, fit.test(block)


def _candidates(subset: Subset, chosen: list[BasisTerm]) -> Iterator[BasisTerm]:
    """Curves and products, and the finer terms that build on those already chosen."""
    members = sorted(subset)
    for index in members:
        yield "detail" if ("curve", (index,)) in chosen else "curve", (index,)
    for pair in combinations(members, 2):
        yield "product", pair
        if ("product", pair) in chosen or all(("curve", (i,)) in chosen for i in pair):
            yield "surface", pair
    for triple in combinations(members, 3):
        if any(("product", pair) in chosen for pair in combinations(triple, 2)):
            yield "product", triple


def _held_values(expansions: Sequence[Expansion], chosen: list[BasisTerm]) -> Iterator[BasisTerm]:
    """Where an experiment holds a number at one value, a smooth curve may miss that very point."""
    yield from (("held", (i,)) for i, each in enumerate(expansions) if len(each.held_indicators))
    for kind, members in chosen:
        for number, other in permutations(members) if len(members) == 2 else ():
            is_held = len(expansions[number].held_indicators) > 0
            if kind == "product" and is_held and expansions[other].is_factor:
                yield "held", (number, other)
