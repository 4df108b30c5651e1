"""The settings of an analysis of causes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias, get_args

Policy: TypeAlias = Literal["empty-set", "ratio", "markov"]
POLICIES: tuple[Policy, ...] = get_args(Policy)


@dataclass(frozen=True)
class IcpOptions:
    """The method, its error rate, and what the study's design says about its variables."""

    method: str = "auto"
    alpha: float = 0.05
    tolerance: float | None = None
    """How far environments may shift the outcome. By default this is measured."""
    randomised: Collection[str] = ()
    """Variables that were assigned at random within each environment."""
    precede: Collection[str] = ()
    """Variables known to come before the outcome, which cannot be its effects."""
    follow: Collection[str] = ()
    """Variables known to come after the outcome, which cannot be its causes."""
    adjust: Collection[str] | None = None
    """What effects are adjusted for, if the user says."""
    shortcuts: Collection[str] = ()
    """Variables whose slopes an earlier test has shown to differ between environments."""
    summaries: Collection[str] = ()
    """The variables that summarise a list."""
    landmarked: Collection[str] = ()
    """Those of them that were known before the outcome's time began."""
    explained: Mapping[str, str] = field(default_factory=dict)
    """The variables that may stand in for something in a structured input, and in which."""
    wholes: Collection[Collection[str]] = ()
    """Sets of shares that add up to 1, so that all but one of them give the last."""
    policies: Collection[Policy] = POLICIES
    interventions: Mapping[str, str] = field(default_factory=dict)
    """For some environments, the variable that was intervened on there."""
    most_rows: int = 100_000
    """How many are tested. So many measure a shift to about the least tolerance."""
    seed: int = 0
    """Breaks ties between experiments, imputes, and draws the rows of a very large study."""

    @property
    def earlier(self) -> set[str]:
        """The variables that cannot be effects of the outcome."""
        return {*self.precede, *self.randomised, *self.landmarked}
