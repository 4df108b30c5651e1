"""From the evidence to each variable's standing. This is the whole rule, and all its thresholds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np

from houdini.common.columns import Flags, Floats

Variables: TypeAlias = frozenset[int]

# What is measured
POOL = (8, 10)
"""Every set of this many inputs is fitted: the first number, or up to the second if they predict."""
TERM_LEVEL = 0.001
"""A curve, a product or a dependence in the design counts if its p-value is below this."""
LENIENT_LEVEL = 0.3
"""The level of the bound on a set's shift that the tolerance rests on."""
# The joint model's priors
EFFECT_PRIOR = 0.2
"""The chance that a predictor follows the outcome."""
LINK_PRIOR = 0.3
"""The chance that one variable acts on a later one."""
DOUBT = 0.1
"""The chance that a cause is only confounded with the outcome, or that its slope varies."""
# What is decided
SURE = 0.9
"""A probability of the joint model that counts as settled."""
MARGIN = 1.5
"""The tolerance, as a multiple of the bound on the likeliest causes' shift."""
LEAST_TOLERANCE = 0.01
LARGEST_SHIFT = 0.3
"""If the likeliest causes' shift is surely larger, no tolerance is granted."""
NEGLIGIBLE_SHIFT = 0.05
"""A difference between environments' slopes, in deviations of the noise, that does not matter."""


class Shift(NamedTuple):
    """Lower bounds on how far environments shift the outcome given a set, in its noise deviations."""

    least: float
    """At level α. The set passes at any larger tolerance."""
    likely: float


class Chances(NamedTuple):
    """The joint model's probabilities for one variable."""

    cause: float
    confounded: float
    """That it acts like a cause within environments, and not between them."""
    effect: float
    """That it follows from the outcome, directly or not."""


@dataclass(frozen=True)
class Evidence:
    """All that was measured. Nothing here depends on a tolerance."""

    members: Flags
    """`[sets, variables]`: the sets that were tested."""
    shifts: Floats
    """`[sets]`: the tolerance that each needs to pass. Infinite if a published test rejects it."""
    testable: Flags
    """`[sets]`: whether the test could have rejected it."""
    chances: Mapping[int, Chances]
    """For the variables of the pool."""
    likeliest: Variables
    """The joint model's most probable set of causes, and the predictors beyond the pool."""
    likeliest_shift: Shift = Shift(0.0, 0.0)
    added_shifts: Mapping[int, float] = field(default_factory=dict)
    """For each other predictor, the least shift once it joins the likeliest causes."""
    predictors: Variables = frozenset()
    varying: Variables = frozenset()
    """The variables whose slopes differ between environments."""
    barred: Variables = frozenset()
    """The variables that invariance cannot speak for."""


@dataclass(frozen=True)
class Decision:
    """Each variable's standing."""

    tolerance: float
    counted: Flags
    """`[sets]`: those that hold no sure effect of the outcome."""
    passing: Flags
    in_every_set: Variables
    certified: Variables
    plausible: Variables
    effects: Variables
    unordered: Variables
    """The predictors of which the data cannot tell whether they come before the outcome."""
    unstable: Variables
    stable: Variables


def decide(
    evidence: Evidence, tolerance: float | None = None, is_published: bool = False
) -> Decision:
    """`tolerance` is the user's own. A published method gets no help from the joint model."""
    chances, shift = evidence.chances, evidence.likeliest_shift
    allowed = LEAST_TOLERANCE + MARGIN * shift.likely
    if tolerance is None:
        tolerance = allowed if shift.least <= LARGEST_SHIFT else LEAST_TOLERANCE

    # Theorem 1: the causes are one of the sets that pass, so what is in all of them is a cause.
    sure_effects = [] if is_published else [i for i, c in chances.items() if c.effect >= SURE]
    counted = ~evidence.members[:, sure_effects].any(axis=1)
    passing = counted & (evidence.shifts <= tolerance)
    in_every_set: Variables = frozenset()
    if (passing & evidence.testable).any():
        in_every_set = frozenset(np.flatnonzero(evidence.members[passing].all(axis=0)).tolist())
    # The joint model can only take certificates away.
    confirmed = in_every_set if is_published else {i for i, c in chances.items() if c.cause >= SURE}
    certified = in_every_set.intersection(confirmed) - evidence.barred

    effects = frozenset(i for i, c in chances.items() if c.effect > 0.5) - certified
    linked = {i for i, c in chances.items() if c.cause + c.confounded > 0.5}
    plausible = evidence.likeliest.union(linked, certified) - effects
    unordered = frozenset(
        i for i in plausible | effects if i in chances and 1 - SURE < chances[i].effect < SURE
    )
    breaking = {i for i, least in evidence.added_shifts.items() if least > max(allowed, tolerance)}
    unstable = evidence.varying | (breaking - plausible)
    stable = plausible | (evidence.predictors - unstable)
    return Decision(
        tolerance,
        counted,
        passing,
        in_every_set,
        certified,
        plausible,
        effects,
        unordered - certified,
        unstable,
        stable,
    )
