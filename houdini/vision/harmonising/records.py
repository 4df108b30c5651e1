"""The contents of `harmonisation.json`."""

from houdini.common.files import Record


class Example(Record):
    """One new image, before and after its expert."""

    source: str
    before: str
    after: str


class ExpertSummary(Record):
    """The new images that one expert wins. `number` is None for those that are left as they are."""

    number: int | None
    images: int
    change: float
    """The root mean square of what it changes, in units of the range from black to white."""
    examples: list[Example]


class Harmonisation(Record):
    """What the experts learnt. `module` is their name in the library."""

    format: int = 1
    library: str
    module: str
    type: str
    seed: int
    reference_images: int
    reference_examples: list[str]
    experts: list[ExpertSummary]
    winners: dict[str, int | None]
    """For each new image, the number of its expert."""
    distances: tuple[float, float]
    """From the reference to new images that no expert trained on: before, and after."""
    notes: list[str]
