"""How well predictions do on rows that training never saw, as JSON."""

from pydantic import Field

from houdini.causal.records import Status
from houdini.common.files import Record

PROGRAM = "program"
"""The name of the run's own program, among the comparators'."""


class Metric(Record):
    """A measure of performance, with its 95% interval if there are enough rows."""

    value: float
    interval: tuple[float, float] | None


class ScoredRows(Record):
    """Some rows, and for each predictor its metrics on them."""

    rows: int
    events: int | None
    scores: dict[str, dict[str, Metric | None]]
    differences: dict[str, Metric | None] = Field(default_factory=dict)
    """The program's first metric less each comparator's, with an interval from the same rows."""


class Curve(Record):
    """Points of a plot."""

    x: list[float]
    y: list[float]


class Performance(Record):
    """A program's accuracy, calibration and net benefit, beside those of the comparators."""

    overall: ScoredRows
    by_environment: dict[str, ScoredRows] = Field(default_factory=dict)
    time: float | None = None
    """For survival, how long after a row's entry its risk is judged."""
    threshold: float | None = None
    """The risk at which the net benefit is given."""
    calibration: dict[str, Curve] = Field(default_factory=dict)
    """For each predictor, the mean observed against the mean expected, in groups of the rows."""
    net_benefit: dict[str, Curve] = Field(default_factory=dict)
    """Against the threshold, for each predictor and for `all`, which is to act on every row."""
    notes: list[str] = Field(default_factory=list)
    random_folds: int | None = None
    """If each row was predicted by the one of so many folds that left it out."""


class Fold(Record):
    """A whole run without some environments."""

    held_out: list[str]
    folder: str
    status: Status
    certified: list[str]
    plausible: list[str]
    program: str
    """Its top program, as a formula if it has one."""
    reads: list[str]
    has_same_form: bool
    """Whether that differs from the top program of all rows in nothing but its constants."""


class Validation(Performance):
    """The contents of `validation.json`. Each row is predicted by the fold that left it out."""

    format: int = 1
    folds: list[Fold]
