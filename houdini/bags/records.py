"""What a run stores of a bag's kinds, beside the weights that tell them apart."""

from typing import Literal

from pydantic import Field

from houdini.common.files import Record


class Kind(Record):
    """One kind of item, with its figures in the training rows."""

    name: str
    share: float
    """Its mean share of a bag."""
    presence: float
    """The share of bags that hold it."""
    marks_site: bool = False
    """Whether some sites lack it altogether. Its items are then left out of every bag."""


class BagVariable(Record):
    """A column that is computed from a bag. `kinds` are indices among the bag's kinds."""

    name: str
    measure: Literal["share", "any", "ratio", "pooled"]
    kinds: tuple[int, ...] = ()

    @property
    def type(self) -> str:
        return "Bool" if self.measure == "any" else "Real"

    @property
    def is_tested(self) -> bool:
        """The outcome chose the others, so they cannot be tested on the same rows."""
        return self.measure in ("share", "any")


class Kinds(Record):
    """The kinds of one bag's items, and the variables that they give."""

    kinds: list[Kind]
    variables: list[BagVariable]
    accuracy: float | None = None
    """If they were learnt from labels, the share of held-out labelled items that is right."""
    explained: dict[str, float] = Field(default_factory=dict)
    """The cross-validated share of the outcome's variance that `kinds` and `pooled` explain."""

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(variable.name for variable in self.variables)

    @property
    def pooled(self) -> set[str]:
        """The name of the pooling network's score, if formulas are offered one."""
        return {variable.name for variable in self.variables if variable.measure == "pooled"}


class Example(Record):
    """One item, with its patient's line, its file and its place in that."""

    place: str
    png: str | None = None
    """For an image, its thumbnail in base 64."""


class Gallery(Record):
    """The most typical items of one kind, each from another row."""

    bag: str
    kind: str
    examples: list[Example]
