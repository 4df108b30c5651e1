"""Active ICP (Gamella and Heinze-Deml, 2020): which variable to intervene on next."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np

from houdini.causal.icp.screening import Screen
from houdini.causal.invariance.results import SubsetResults
from houdini.causal.invariance.score import ScoreInvarianceTest
from houdini.causal.study import Study, Subset

Policy: TypeAlias = Literal["empty-set", "ratio", "markov"]
POLICIES: tuple[Policy, ...] = get_args(Policy)


@dataclass(frozen=True)
class Candidates:
    """The variables to intervene on, and those that each policy rules out."""

    indices: list[int]
    """Indices into `Study.variables`, best first."""
    ruled_out: dict[Policy, Subset]


def candidates(
    study: Study,
    results: SubsetResults,
    policies: Collection[Policy],
    interventions: Mapping[str, str],
    seed: int,
) -> Candidates:
    """The variables that are not certified and that no policy rules out.

    `interventions` names, for some environments, the variable that was intervened on there. The
    other environments count as observational.
    """
    certified, screen = results.certified, Screen(study)
    # An effect can mask a cause in forward selection, so also condition on the certified causes.
    blanket = list(dict.fromkeys([*screen.predictors, *screen.relevant_to(certified)]))
    passing = results.members[results.informative]
    informative = len(passing) and passing[0].any()  # if the empty set passes, nearly all do
    ratios = passing.mean(axis=0) if informative else np.full(len(study.variables), 0.5)
    rules: dict[Policy, Subset] = {
        "empty-set": _without_effect(study, interventions, results.alpha),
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

    shuffled = np.random.default_rng(seed).permutation(sorted(remaining)).tolist()
    return Candidates(sorted(shuffled, key=priority), ruled_out)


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
