"""From the evidence to each variable's standing. This is the whole rule, and all its thresholds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from houdini.common.columns import Flags, Floats

Variables: TypeAlias = frozenset[int]

# What is measured
POOL = (8, 10)
"""Every set of this many inputs is fitted: the first number, or more if that many predict."""
TERM_LEVEL = 0.001
"""A curve, a product or a dependence in the design counts if its p-value is below this."""
LENIENT_LEVEL = 0.3
"""The level of a set's likely shift, and of the predictors that an effect is adjusted for."""
NEGLIGIBLE_SHIFT = 0.05
"""A difference between environments, in deviations of the noise, that does not matter."""

# The joint model's priors
LINK_PRIOR = 0.3
"""The chance that one variable acts on a later one."""
EFFECT_PRIOR = 0.2
"""The chance that a predictor follows from the outcome."""
DOUBT = 0.4
"""The odds that what acts like a cause within environments is confounded with the outcome."""

# What is decided
SURE = 0.95
"""A probability of the joint model that counts as settled."""
LEAST_TOLERANCE = 0.01
MARGIN = 1.5
"""The tolerance is at least this multiple of the shift that the data demand."""
LARGEST_SHIFT = 0.3
"""If the likeliest causes leave a shift that is surely larger, only the least is tolerated."""


class Chances(NamedTuple):
    """The joint model's probabilities for one variable."""

    cause: float
    confounded: float
    """That it acts like a cause within environments, and not between them."""
    effect: float
    """That it follows from the outcome, directly or not."""


@dataclass(frozen=True)
class Evidence:
    """All that was measured. A shift is the environments' on the outcome, in noise deviations."""

    members: Flags
    """`[sets, variables]`: the sets that were tested."""
    shifts: Floats
    """`[sets]`: the tolerance that each needs to pass. Infinite if a published test rejects it."""
    likely_shifts: Floats
    """`[sets]`: the same at the lenient level."""
    testable: Flags
    """`[sets]`: whether the test could have rejected it."""
    chances: Mapping[int, Chances]
    """For the variables of the pool."""
    likeliest: Variables
    """The joint model's most probable set of causes, and the predictors beyond the pool."""
    predictors: Variables = frozenset()
    varying: Variables = frozenset()
    """The variables whose slopes differ between environments."""
    barred: Variables = frozenset()
    """The variables that invariance cannot speak for."""

    def within(self, variables: Variables) -> Flags:
        """`[sets]`: those that hold no other variable."""
        others = [index for index in range(self.members.shape[1]) if index not in variables]
        return np.logical_not(self.members[:, others].any(axis=1))

    def exactly(self, variables: Variables) -> Flags:
        return self.within(variables) & self.members[:, sorted(variables)].all(axis=1)


@dataclass(frozen=True)
class Decision:
    """Each variable's standing."""

    tolerance: float
    counted: Flags
    """`[sets]`: those that hold no likely effect, or for a published method all."""
    passing: Flags
    in_every_set: Variables
    certified: Variables
    plausible: Variables
    effects: Variables
    unordered: Variables
    """The predictors of which the data cannot tell whether they come before the outcome."""
    unstable: Variables
    stable: Variables


def _measured_tolerance(evidence: Evidence) -> float:
    """A margin over the least shift that the likeliest causes, or a part of them, leave."""
    parts = evidence.within(evidence.likeliest) & evidence.testable
    least = evidence.shifts[parts].min(initial=np.inf)
    # Unless a part needs no tolerance, the whole must pass. A part may merely leave more noise.
    whole = parts & evidence.exactly(evidence.likeliest)
    needed = evidence.shifts[whole].min(initial=np.inf) if least else 0
    if needed > LARGEST_SHIFT:
        return LEAST_TOLERANCE
    return LEAST_TOLERANCE + float(max(needed, MARGIN * least, evidence.likely_shifts[parts].min()))


def decide(
    evidence: Evidence, tolerance: float | None = None, is_published: bool = False
) -> Decision:
    """`tolerance` is the user's own. A published method gets no help from the joint model."""
    chances, shifts, likeliest = evidence.chances, evidence.shifts, evidence.likeliest
    if tolerance is None:
        tolerance = _measured_tolerance(evidence)

    # Theorem 1: the causes are one of the sets that pass, so what is in all of them is a cause.
    effects = frozenset(i for i, c in chances.items() if c.effect > 0.5)
    set_aside = frozenset() if is_published else effects
    counted = evidence.within(frozenset(range(evidence.members.shape[1])) - set_aside)
    passing, in_every_set = counted & (shifts <= tolerance), frozenset[int]()
    if (passing & evidence.testable).any():
        in_every_set = frozenset(np.flatnonzero(evidence.members[passing].all(axis=0)).tolist())
    confirmed = in_every_set if is_published else {i for i, c in chances.items() if c.cause >= SURE}
    certified = in_every_set.intersection(confirmed) - evidence.barred

    effects -= certified
    if effects:  # what predicts beside the causes, but not beside the pool, stands in for an effect
        effects |= evidence.predictors.difference(likeliest, chances)
    linked = {i for i, c in chances.items() if c.cause + c.confounded > 0.5}
    plausible = likeliest.union(linked, certified) - effects
    unordered = frozenset(i for i, c in chances.items() if 1 - SURE < c.effect < SURE)

    # A predictor is unstable if its slope varies, or if it brings a shift that the causes lack.
    usual = evidence.likely_shifts[evidence.exactly(likeliest)].max(initial=tolerance)
    unstable = evidence.varying | {
        index
        for index in evidence.predictors - plausible
        if (shifts[evidence.exactly(likeliest | {index})] > usual + NEGLIGIBLE_SHIFT).any()
    }
    return Decision(
        tolerance,
        counted,
        passing,
        in_every_set,
        certified,
        plausible,
        effects,
        unordered & (plausible | effects) - certified,
        unstable,
        stable=plausible | (evidence.predictors - unstable),
    )
