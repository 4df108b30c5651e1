"""One model of cause and effect, summed exactly over the graphs of the pool and the outcome.

Every variable depends on its parents and on a random shift for each environment. `order` weighs
which inputs descend from the outcome. `parents` weighs which of the rest are its causes.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logit, logsumexp

from houdini.causal.evidence.order import (
    bit_table,
    non_descendant_weights,
    over_subsets,
    over_supersets,
)
from houdini.causal.rules import DOUBT, EFFECT_PRIOR, LINK_PRIOR, Chances
from houdini.common.columns import Flags, Floats
from houdini.regression.basis import Subset


class JointEvidence(NamedTuple):
    """What the model needs. A set's position is its bit mask over the pool."""

    pool: Sequence[int]
    local_scores: Floats
    """`[variables + 1, 2 * sets]`: each variable's linear score, with the outcome last."""
    within: Floats
    """`[sets]`: the log evidence for the outcome's flexible fit within environments."""
    between: Floats
    """`[sets, 1 + variables]`: that for its shifts, with no parent confounded and with each one."""

    has_environments: bool


class Posterior(NamedTuple):
    chances: dict[int, Chances]
    likeliest: Subset


def posterior(
    evidence: JointEvidence,
    earlier: Subset,
    varying: Subset,
    barred: Subset,
    wholes: Sequence[Subset] = (),
) -> Posterior:
    """The `earlier` are no effects, the `barred` no causes, and the `varying` less likely ones."""
    pool = list(evidence.pool)
    members, count = bit_table(len(pool)), len(pool)
    sizes = members.sum(axis=1)

    def among(subset: Subset) -> Floats:
        return np.asarray(members @ np.array([index in subset for index in pool], dtype=float))

    within = evidence.within + sizes * logit(LINK_PRIOR)
    within[among(barred) > 0] = -np.inf
    # Without environments only independences show an effect, and a confounder can mimic those.
    of_effect = logit(EFFECT_PRIOR) * (1 if evidence.has_environments else 2)
    weights = non_descendant_weights(evidence.local_scores) + (count - sizes) * of_effect
    weights[among(earlier) < len(earlier.intersection(pool))] = -np.inf
    weights -= over_subsets(within)
    odds = np.column_stack([np.zeros(len(members)), np.where(members, np.log(DOUBT), -np.inf)])
    states = (
        evidence.between + odds + (within + among(varying - earlier) * logit(EFFECT_PRIOR))[:, None]
    )

    of_states = _normalised(states + over_supersets(weights)[:, None])
    of_non_descendants = _normalised(weights + over_subsets(logsumexp(states, axis=1)))
    of_sets, confounded = of_states.sum(axis=1), of_states[:, 1:].sum(axis=0)
    spanned = np.zeros((len(members), 1 + max(map(max, [pool, *wholes]))), bool)
    spanned[:, pool] = members
    causes = of_sets @ with_implied(spanned, wholes)[:, pool]
    columns = causes - confounded, confounded, of_non_descendants @ ~members
    rows = np.column_stack(columns).clip(0, 1).tolist()
    return Posterior(
        {index: Chances(*row) for index, row in zip(pool, rows, strict=True)},
        frozenset(np.compress(members[of_sets.argmax()], pool).tolist()),
    )


def with_implied(members: Flags, wholes: Sequence[Subset]) -> Flags:
    """A set that holds all but one of the shares of a whole holds the last one too."""
    members = members.copy()
    for parts in map(sorted, wholes):
        members[:, parts] |= members[:, parts].sum(axis=1, keepdims=True) == len(parts) - 1
    return members


def _normalised(log_weights: Floats) -> Floats:
    weights: Floats = np.exp(log_weights - logsumexp(log_weights))
    return weights
