"""What a run says of the shortcuts in its images."""

from typing import Literal, TypeAlias

from pydantic import Field

from houdini.common.files import Record

Finding: TypeAlias = Literal["none", "removed", "remains", "not_sought"]


class SiteRelation(Record):
    """How a shortcut goes with the outcome, on one environment's validation rows."""

    environment: str
    rows: int
    correlation: float | None
    agreement: float | None = None
    """If both have two values, the share of rows in which they are the same."""


class Shortcut(Record):
    """A discovered variable whose relation to the outcome differs between environments."""

    variable: str
    p_value: float
    sites: list[SiteRelation]


class Attempt(Record):
    """One way of training an image's encoder, and its test on validation rows."""

    objective: str
    erased: bool
    p_value: float | None
    """For its slopes on the outcome being alike in all environments."""
    predicts: bool
    chosen: bool = False


class ImageCheck(Record):
    """The search for shortcuts in one input of images without labels."""

    image: str
    finding: Finding
    features: list[str] = Field(default_factory=list)
    """The discovered variables that programs may rely on."""
    shortcuts: list[Shortcut] = Field(default_factory=list)
    attempts: list[Attempt] = Field(default_factory=list)
    plain_metrics: dict[str, float | None] = Field(default_factory=dict)
    """Those of the plainly trained network, on validation rows."""
    relying: list[int] = Field(default_factory=list)
    """The ranks of the programs whose predictions show signs of a shortcut."""
    reason: str | None = None
    """Why no shortcut was sought."""
    shows_site: bool = False
    """Whether the images give away the environment, while the outcome differs between those."""

    @property
    def variables(self) -> list[str]:
        return [*self.features, *(shortcut.variable for shortcut in self.shortcuts)]

    @property
    def chosen(self) -> Attempt | None:
        return next((attempt for attempt in self.attempts if attempt.chosen), None)
