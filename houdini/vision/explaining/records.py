"""The contents of `explanation.json`. Every effect in it is on the prediction alone."""

from pydantic import Field

from houdini.bags.records import Gallery
from houdini.common.files import Record


class Agreement(Record):
    """How well a stand-in keeps the predictions, on images that it did not train on."""

    measure: str
    value: float


class HeatMap(Record):
    """The pixels that raise one concept in one image, and what it does to that prediction."""

    place: str
    concept: int
    effect: float
    values: list[list[float]]
    picture: str


class Concept(Record):
    """One or more channels of the code that stands in for a layer of the CNN."""

    number: int
    """Its rank, by `effect`."""
    effect: float
    """The mean size of the change in the prediction when it is switched off."""
    signed_effect: float
    p_value: float | None = None
    """For its relation to the outcome being alike in all environments, if the table has those."""
    is_unstable: bool = False
    examples: list[HeatMap]


class ExplainedRow(Record):
    """One image, with the concepts that move its prediction most."""

    place: str
    picture: str
    prediction: str
    concepts: list[HeatMap]


class Concepts(Record):
    """The concepts of one layer, the strongest first."""

    layer: str
    agreement: Agreement
    ranked: list[Concept]
    rows: list[ExplainedRow]


class Generated(Record):
    """A generated image, with the prediction for it."""

    picture: str
    prediction: str


class Hybrid(Record):
    """Two rows' images as the generator draws them, and the first with a module of the second."""

    place: str
    original: Generated
    donor: Generated
    hybrid: Generated


class GeneratorModule(Record):
    """A group of the generator's channels that act on the same part of the image."""

    number: int
    channels: int
    influence: str
    """A picture of where it acts."""
    effect: float
    """The mean size of the change in the prediction when it is swapped."""
    examples: list[Hybrid]


class Hybrids(Record):
    """The generator's modules, the strongest first."""

    agreement: Agreement
    ranked: list[GeneratorModule]


class ItemMap(Record):
    """One file of one row's bag, as two pictures in base 64."""

    place: str
    kinds: str
    weights: str
    range: tuple[float, float]
    """The lowest and the highest weight of the row's items."""


class BagExplanation(Record):
    """The kinds of a bag's items, with their mean weights in the rows that are shown."""

    colours: dict[str, str]
    weights: dict[str, float]
    galleries: list[Gallery]
    maps: list[ItemMap]


class Explanation(Record):
    """What in one input of images moves one program's prediction."""

    format: int = 1
    program: str
    image: str
    images: int
    unit: str
    """What the effects are changes in."""
    seed: int
    concepts: Concepts | None = None
    hybrids: Hybrids | None = None
    bag: BagExplanation | None = None
    notes: list[str] = Field(default_factory=list)
