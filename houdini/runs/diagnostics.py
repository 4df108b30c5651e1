"""The contents of `diagnostics.json`: what the report draws, beside the result."""

from pydantic import Field

from houdini.bags.records import Gallery
from houdini.common.files import Record
from houdini.outcomes.censoring import SurvivalCurve
from houdini.runs.result import FORMAT


class SyntaxTree(Record):
    """A node of a program's syntax tree, with its type."""

    label: str
    type: str
    children: list["SyntaxTree"]


class Residuals(Record):
    """The distribution of the top program's held-out residuals in one environment."""

    environment: str
    rows: int
    mean: float
    quantiles: list[float]
    """At 5, 25, 50, 75 and 95%."""


class Dependence(Record):
    """The top program's mean prediction, with one variable set to each value in every row."""

    variable: str
    numbers: list[float]
    levels: list[str]
    predictions: dict[str, list[float]]
    """For each class, or under the outcome's name."""


class JointDependence(Record):
    """One variable's effect on the linear predictor, at several values of another."""

    effect: Dependence
    """Its `predictions` are keyed by those values."""
    by: str


class Trajectory(Record):
    """The mean course of a list's values, for the lowest and the highest third of predictions."""

    variable: str
    along: str
    """The field of the items' times, or else what their places are called."""
    courses: dict[str, list[tuple[float, float]]]
    """For each third, points that are each the mean of several patients."""


class Seen(Record):
    """The value that an encoder read from an image for one visible variable, and the label."""

    variable: str
    read: str
    label: str


class Thumbnail(Record):
    """A thumbnail of a validation image. `place` is the location of its row in the table."""

    image: str
    place: str
    png: str
    """In base 64."""
    seen: list[Seen]


class Extremes(Record):
    """The validation images that score highest and lowest on a discovered variable."""

    variable: str
    highest: list[Thumbnail]
    lowest: list[Thumbnail]


class Summary(Record):
    """One variable in some rows: how many have a value, and its mean or its counts by level."""

    known: int
    mean: float | None = None
    deviation: float | None = None
    counts: dict[str, int] = Field(default_factory=dict)
    patients: int | None = None
    """Where rows share a group: how many groups have a value, and how many have each level."""
    patients_by_level: dict[str, int] | None = None


class Stratum(Record):
    """The rows of one environment, or with no `environment` all rows."""

    environment: str | None
    rows: int
    events: int | None
    variables: dict[str, Summary]


class Provenance(Record):
    """What a run was made from: the task, the data, the software and the device."""

    task_file: str
    data_hash: str
    versions: dict[str, str]
    device: str


class Diagnostics(Record):
    """The data behind the report's figures. `trees` has one entry for each rank."""

    format: int = FORMAT
    trees: list[SyntaxTree]
    residuals: list[Residuals]
    residual_unit: str
    effects: list[Dependence]
    effect_unit: str
    interactions: list[JointDependence] = Field(default_factory=list)
    trajectories: list[Trajectory] = Field(default_factory=list)
    survival: list[SurvivalCurve]
    samples: list[Thumbnail]
    extremes: list[Extremes] = Field(default_factory=list)
    galleries: list[Gallery] = Field(default_factory=list)
    provenance: Provenance
    left_out: dict[str, int] = Field(default_factory=dict)
    """How many of the table's rows were left out for lack of each column."""
    cohort: list[Stratum] = Field(default_factory=list)
    patients: dict[str, int] = Field(default_factory=dict)
    """The number of groups in each environment."""
    rare_levels: dict[str, list[str]] = Field(default_factory=dict)
    """For each variable, the levels that too few patients have for a report to name them."""
