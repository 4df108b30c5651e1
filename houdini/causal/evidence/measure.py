"""Screening, the basis, one test of each set and the joint model, in that order."""

from dataclasses import dataclass, replace

import numpy as np

from houdini.causal.evidence.columns import with_normal_outcome
from houdini.causal.evidence.data_checks import cut_into_environments
from houdini.causal.evidence.joint import Posterior, posterior, with_implied
from houdini.causal.evidence.order import bit_table
from houdini.causal.evidence.parents import joint_evidence
from houdini.causal.evidence.screening import Screen
from houdini.causal.evidence.terms import chosen_terms
from houdini.causal.imputation import imputations
from houdini.causal.invariance.protocol import InvarianceTest, subsets
from houdini.causal.invariance.score import ScoreInvarianceTest
from houdini.causal.invariance.slopes import slope_evidence
from houdini.causal.options import IcpOptions
from houdini.causal.regressions import Regressions
from houdini.causal.rules import LENIENT_LEVEL, NEGLIGIBLE_SHIFT, POOL, Evidence
from houdini.causal.study import Study
from houdini.causal.traits import is_trait
from houdini.common.choices import METHODS, imported
from houdini.common.columns import Flags, Floats
from houdini.common.progress import Progress, tracked
from houdini.regression.basis import BasisTerm, Subset, limits_for


@dataclass(frozen=True)
class Measurements:
    """The evidence, with the tests that gave it."""

    evidence: Evidence
    test: InvarianceTest
    """The method's own."""
    score_test: ScoreInvarianceTest
    pool: list[int]
    """The variables whose subsets `test` was given."""
    p_values: Floats | None
    """Those of a published test, which has no tolerance."""
    blanket: list[int]
    """The predictors, strongest first."""
    lone_predictors: Subset
    associated: Subset
    """The variables of the pool that show any sign of predicting, alone or beside the causes."""
    cut: Subset
    """The variables from which the environments were cut."""
    earlier: set[str]
    """The names of those that cannot follow the outcome."""


def measure(study: Study, options: IcpOptions, progress: Progress) -> Measurements:
    """The evidence on a study's variables, none of which is constant."""
    alpha, apart = options.alpha, replace(study, groups=np.arange(len(study)))
    screen = Screen(apart, alpha)
    blanket = screen.predictors()
    pool = screen.pool(*POOL)
    # With more predictors than the pool holds, the weakest are in every set.
    held = frozenset(blanket).difference(pool)
    (filled,) = imputations(apart, held.union(pool), 1, options.seed)
    terms, shortcuts = chosen_terms(filled, frozenset(pool)), study.subset(options.shortcuts)
    has_environments, varying = bool(np.ptp(study.environments)), shortcuts
    if has_environments:
        regressions = Regressions(study, limits_for(terms), stratified=True)
        varying |= _varying_slopes(
            regressions, frozenset(pool) - shortcuts, frozenset(blanket), alpha
        )
    earlier = {*options.earlier, *filter(is_trait, study.names(study.all_variables))}

    wholes = [parts for names in options.wholes if len(parts := study.subset(names)) > 1]

    def weighed(rows: Study, terms: list[BasisTerm]) -> Posterior:
        regressions = Regressions(rows, limits_for(terms), stratified=True)
        joint = joint_evidence(regressions, pool, held, study, options.seed, progress)
        return posterior(joint, study.subset(earlier), varying, shortcuts, wholes)

    normal = with_normal_outcome(filled, pool)
    own = terms if normal is filled else chosen_terms(normal, frozenset(pool))
    model = weighed(normal, own) if pool else Posterior({}, frozenset())
    # A stand-in may be likely only because it has a product that the causes were not given.
    if own and (finer := chosen_terms(normal, model.likeliest, own)) != own:
        model, terms = weighed(normal, finer), finer if normal is filled else terms
    score_test = ScoreInvarianceTest(study, limits=limits_for(terms))
    likeliest = model.likeliest | held
    predictors = frozenset([*blanket, *screen.relevant_to(likeliest)])

    method = METHODS[options.method]
    test: InvarianceTest = imported(method.test)(study) if method.is_classical else score_test
    p_values = None
    if not has_environments:
        pool, held, shifts, testable = [], frozenset(), np.zeros((2, 1)), np.zeros(1, bool)
    elif method.is_classical:
        most = test.most_for_all_sets
        pool = screen.pool(most if len(study.variables) <= most else POOL[0], most)
        held, p_values = frozenset(), test.p_values(pool, progress)
        shifts = np.tile(np.where(p_values > alpha, 0, np.inf), (2, 1))
        testable = np.ones(len(p_values), bool)
    else:
        sets = [subset | held for subset in subsets(pool)]
        waiting = tracked(sets, "Testing sets of inputs", progress)
        tests, levels = [*map(score_test.invariance, waiting)], (alpha, max(alpha, LENIENT_LEVEL))
        shifts = np.array([[each.least_tolerance(level) for each in tests] for level in levels])
        testable = np.array([score_test.is_testable(subset) for subset in sets])

    members = _members(pool, held, len(study.variables))
    members = with_implied(members, wholes)
    cut = cut_into_environments(study) - study.subset({*options.interventions.values()})
    evidence = Evidence(
        members,
        shifts[0],
        shifts[1],
        testable & ~members[:, sorted(cut)].any(axis=1),
        model.chances,
        likeliest,
        predictors,
        varying,
        barred=cut | shortcuts | study.subset(options.explained),
    )
    lone = frozenset(screen.relevant_to(frozenset()))
    associated = predictors | _weak_predictors(screen, likeliest).intersection(model.chances)
    return Measurements(
        evidence, test, score_test, pool, p_values, blanket, lone, associated, cut, earlier
    )


def _weak_predictors(screen: Screen, causes: Subset) -> Subset:
    """The variables that show any sign of predicting, alone or beside the causes."""
    ranked = [*screen.ranked(frozenset()).items(), *screen.ranked(causes).items()]
    return frozenset(index for index, log_p in ranked if log_p < np.log(LENIENT_LEVEL))


def _members(pool: list[int], held: Subset, variables: int) -> Flags:
    members = np.zeros((2 ** len(pool), variables), dtype=bool, order="F")
    members[:, pool], members[:, sorted(held)] = bit_table(len(pool)), True
    return members


def _varying_slopes(
    regressions: Regressions, candidates: Subset, predictors: Subset, alpha: float
) -> Subset:
    """The candidates whose slopes differ between environments, given the predictors.

    One such variable makes its neighbours' slopes differ too. So they are removed one at a time,
    each time the one without which the others are most alike.
    """

    def p_values(removed: Subset) -> dict[int, float]:
        return {
            index: slope_evidence(regressions, index, predictors - removed, unique=True)
            .at(NEGLIGIBLE_SHIFT)
            .p_value
            for index in sorted(candidates - removed)
        }

    varying: Subset = frozenset()
    left = p_values(varying)
    while suspects := [
        i for i in sorted(left, key=left.__getitem__) if left[i] < alpha / len(candidates)
    ]:
        without = {index: p_values(varying | {index}) for index in suspects}
        culprit = max(without, key=lambda index: min(without[index].values(), default=1))
        varying, left = varying | {culprit}, without[culprit]
    return varying
