"""Active ICP (Gamella and Heinze-Deml, 2020): which variable to intervene on next."""

from collections.abc import Mapping

import numpy as np

from houdini.causal.analysis import Analysis
from houdini.causal.invariance.score import ScoreInvarianceTest
from houdini.causal.options import Policy
from houdini.causal.records import Experiment
from houdini.causal.study import Study
from houdini.causal.traits import is_trait
from houdini.regression.basis import Subset


def candidates(analysis: Analysis) -> Experiment:
    """The variables that are not certified and that no policy rules out, the least tried first.

    The environments that `options.interventions` does not name count as observational.
    """
    study, options, decision = analysis.study, analysis.options, analysis.decision
    policies, interventions, certified = options.policies, options.interventions, decision.certified
    # An effect can mask a cause in forward selection.
    others = sorted(analysis.evidence.predictors | decision.plausible)
    blanket = list(dict.fromkeys([*analysis.measured.blanket, *others]))
    # Sets with a likely effect count too, as an experiment may show that it is a cause.
    evidence, pool = analysis.evidence, analysis.measured.pool
    passing = evidence.members[evidence.testable & (evidence.shifts <= decision.tolerance)]
    ratios = np.full(len(study.variables), 0.5)
    if len(passing) and passing[0].any():  # if the empty set passes, nearly all do
        ratios[pool] = passing[:, pool].mean(axis=0)
    rules: dict[Policy, Subset] = {
        "empty-set": _without_effect(study, interventions, analysis.alpha),
        # A cause is in at least half of the passing sets, as adding it keeps a set invariant.
        "ratio": frozenset(np.flatnonzero(ratios < 0.5).tolist()),
        "markov": study.all_variables - frozenset(blanket),
    }
    ruled_out = {policy: rules[policy] - certified for policy in policies}
    remaining = study.all_variables.difference(certified, *ruled_out.values())
    tried = list(interventions.values())

    def priority(index: int) -> tuple[int, int]:
        blanket_rank = blanket.index(index) if "markov" in policies else 0
        return tried.count(study.variables[index].name), blanket_rank

    shuffled = np.random.default_rng(options.seed).permutation(sorted(remaining)).tolist()
    return Experiment(
        variables=[study.variables[index].name for index in sorted(shuffled, key=priority)],
        ruled_out={policy: study.names(subset) for policy, subset in ruled_out.items()},
    )


def advice(analysis: Analysis) -> Experiment:
    """The candidates that are new, the least likely causes last, with traits listed apart."""
    experiment, options, decision = candidates(analysis), analysis.options, analysis.decision
    doubted = analysis.study.names((decision.effects | decision.unstable) - decision.plausible)
    done = {*options.interventions.values(), *options.randomised}
    new = [name for name in experiment.variables if name not in done]
    new.sort(key=lambda name: name in doubted)
    traits = list(filter(is_trait, new))
    return Experiment(
        variables=[name for name in new if name not in traits],
        ruled_out=experiment.ruled_out,
        traits=traits,
        done=[name for name in experiment.variables if name in done],
    )


def _without_effect(study: Study, interventions: Mapping[str, str], alpha: float) -> Subset:
    """The variables whose interventions left the outcome unchanged, and so are not causes."""
    targets = np.array([interventions.get(name, "") for name in study.environment_names])
    target_of_row = targets[study.environments]
    inert = set()
    for name in set(interventions.values()):
        rows = np.flatnonzero(np.isin(target_of_row, ["", name]))
        evidence = ScoreInvarianceTest(study.take(rows)).invariance(frozenset())
        if evidence.strongest.dof and "" in target_of_row and evidence.p_value > alpha:
            inert.add(name)
    return study.subset(inert)
