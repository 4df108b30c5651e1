"""The contents of `diagnostics.json`: what the report draws, beside the result."""

from houdini.common.files import Record
from houdini.outcomes.censoring import SurvivalCurve
from houdini.runs.result import FORMAT


class Tree(Record):
    label: str
    type: str
    children: list["Tree"]


class Residuals(Record):
    environment: str
    rows: int
    mean: float
    quantiles: list[float]
    """At 5, 25, 50, 75 and 95%."""


class Effect(Record):
    """The pick's mean prediction, with one variable set to each value in every row."""

    variable: str
    numbers: list[float]
    levels: list[str]
    predictions: dict[str, list[float]]
    """For each class, or under the outcome's name."""


class Seen(Record):
    variable: str
    read: str
    label: str


class Sample(Record):
    image: str
    place: str
    png: str
    """In base 64."""
    seen: list[Seen]


class Provenance(Record):
    task_file: str
    data_hash: str
    versions: dict[str, str]
    device: str


class Diagnostics(Record):
    format: int = FORMAT
    trees: list[Tree]
    residuals: list[Residuals]
    residual_unit: str
    effects: list[Effect]
    effect_unit: str
    survival: list[SurvivalCurve]
    samples: list[Sample]
    provenance: Provenance
