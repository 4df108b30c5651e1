"""How a task file declares one variable."""

import math
from functools import cache
from itertools import pairwise
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, StrictFloat, field_validator, model_validator

from houdini.language import types
from houdini.language.syntax.parser import MAX_SIZES, parse_type
from houdini.language.terms import LanguageError
from houdini.outcomes.registry import OUTCOME_TYPES, outcome_type_of
from houdini.tasks.spec.settings import Section

SCALARS = ("Real", "Bool", "Category", "Ordinal")
COLLECTIONS = ("List", "Bag", "Graph")
MOST_CODED = 32
"""How many numbers describe each image or tensor of a bag to the networks."""
INPUT_ITEMS = (*SCALARS, "Image", "Tensor", "Record")
_COLUMN_KEYS = {
    "time": "a Survival outcome, or an Ordinal with cuts and an event,",
    "event": "a Survival outcome, or an Ordinal with cuts,",
    "entry": "a Survival outcome",
    "competing": "a Survival outcome",
    "exposure": "a Count outcome",
    "error": "a Real outcome",
}
_DISCRETE = SCALARS[1:]
_TYPES_HINT = (
    "Data can be Real, Bool, Category, Ordinal, Image[c, h, w] or Tensor[d], or a List, a Bag or a "
    "Graph of one of those, as in List[Real]. A table of visits is a List[Record]."
)


@cache
def _parse_data_type(text: str) -> types.Type:
    """Parse a declared type, which may be an outcome type that the language does not have."""
    outcome_type = OUTCOME_TYPES.get(text)
    return (
        types.Constructed(text) if outcome_type and outcome_type.program_type else parse_type(text)
    )


def _as_text(level: Any) -> Any:
    return str(level) if isinstance(level, int | float) else level


def _as_table(declaration: Any) -> Any:
    return {"type": declaration} if isinstance(declaration, str) else declaration


_Text: TypeAlias = Annotated[str, BeforeValidator(_as_text)]


class Declaration(Section):
    """The declared type and options of an input, a visible variable or the outcome."""

    type: str
    """Such as `"Real"` or `"Bag[Tensor[768]]"`. A declaration with no other key may be just
    this."""
    levels: Annotated[tuple[_Text, ...], Field(max_length=MAX_SIZES["Category"])] | None = None
    """The levels, from no to yes or from the lowest up. With an `event`, those of that column."""
    positive: _Text | None = None
    """The outcome's level whose odds are modelled, or the event column's value for an event."""
    cuts: Annotated[tuple[StrictFloat, ...], Field(max_length=MAX_SIZES["Ordinal"] - 1)] = ()
    """Thresholds that bin numbers into an Ordinal. A value at a cut goes to the class below."""
    missing: tuple[_Text, ...] = ()
    """Further cell values that count as missing, such as 999."""
    bits: Annotated[int, Field(ge=9, le=16, strict=True)] | None = None
    """How many of a 16-bit image's bits are in use."""
    visible: dict[str, "Declared"] = Field(default_factory=dict)
    """An image's labelled properties, each with its type."""
    reader: Literal["synthesis"] | None = None
    """`"synthesis"` reads an image's class by generating each one."""
    time: str | None = None
    """The column of a censored outcome's times."""
    event: str | None = None
    """The column that says whether each time ended in an event."""
    entry: str | None = None
    """The column of the time from which a row is at risk."""
    competing: tuple[_Text, ...] = ()
    """The event column's values for other events, which rule out the one of interest."""
    exposure: str | None = None
    """The column that a Count is in proportion to, such as the time observed."""
    error: str | None = None
    """The column of a Real outcome's standard errors."""
    attribute: str | None = None
    """The node attribute that holds a Graph's values. By default, the input's name."""
    path: str | None = None
    """The pattern of an image's or a bag's paths, with {} for the cell: `images/{}.png`."""
    kinds: str | None = None
    """For a bag, the folder of labelled items, with a folder or a file for each kind."""
    meaning: Annotated[str, Field(min_length=1)] | None = None
    """A description of the variable, for matching it with a library's modules."""
    fields: dict[str, "Declared"] = Field(default_factory=dict)
    """Each field of a Record, with its type."""
    table: str | None = None
    """The table with a row for each record, if that is not the task's own."""
    key: str | None = None
    """The column that names the patient in both tables. Without it, cells hold records as JSON."""
    order: str | None = None
    """The column that sorts the records. Dates become the days since the patient's first."""
    until: StrictFloat | None = None
    """The landmark: records with a later `order` are left out."""

    @property
    def parsed(self) -> types.Constructed:
        type_ = _parse_data_type(self.type)
        assert isinstance(type_, types.Constructed)
        return type_

    @property
    def kind(self) -> str:
        """The name of the outermost type constructor, such as Real or List."""
        type_: types.Type = self.parsed
        outermost = type_.args[0] if types.has_items(type_) else type_
        assert isinstance(outermost, types.Constructed)
        return outermost.name

    @property
    def item(self) -> types.Constructed:
        """The item type of a list or a graph, and otherwise the declared type itself."""
        item = types.item_of(self.parsed)
        assert isinstance(item, types.Constructed)
        return item

    @property
    def has_kinds(self) -> bool:
        """Whether it is a bag of images or tensors, which a run sorts into kinds."""
        return self.kind == "Bag" and self.item.name in ("Image", "Tensor")

    @property
    def coded(self) -> "Declaration":
        """Such a bag as programs read it, and any other declaration as it is."""
        if not self.has_kinds:
            return self
        width = min(math.prod(types.dimensions(self.item)), MOST_CODED)
        return Declaration(type=f"Bag[Tensor[{width}]]", meaning=self.meaning)

    @property
    def item_shape(self) -> tuple[int, ...]:
        """The axes that one item has as a tensor of raw values."""
        if self.fields:
            return (len(self.fields),)
        return () if self.item.name in SCALARS else types.dimensions(self.item)

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names that the task file gives, by its levels or its cuts."""
        if self.cuts and (self.event or not self.levels):
            cuts = [f"{cut:.12g}" for cut in self.cuts]
            between = (f"{low} to {high}" for low, high in pairwise(cuts))
            return (f"up to {cuts[0]}", *between, f"over {cuts[-1]}")
        return self.levels or ()

    @field_validator("type")
    @classmethod
    def _is_a_type(cls, text: str) -> str:
        try:
            type_ = _parse_data_type(text)
        except LanguageError as error:
            raise ValueError(f"{error}\n{_TYPES_HINT}") from None
        item = types.item_of(type_)
        if not (types.is_a(item, *INPUT_ITEMS) or types.is_a(type_, *OUTCOME_TYPES)):
            raise ValueError(f"'{text}' is no type of data. {_TYPES_HINT}")
        assert isinstance(item, types.Constructed)
        records = [types.collection(kind, types.record({})) for kind in (types.LIST, types.BAG)]
        if item.name == types.RECORD and type_ not in records:
            raise ValueError('write "List[Record]", and give its fields under the key `fields`.')
        if types.variables_in(item) and item.name not in _DISCRETE:
            raise ValueError(f"'{text}' leaves a size open. Give each size as a number.")
        if item.name == "Image" and item.args[0] not in (1, 3):
            raise ValueError("an image has 1 or 3 channels. Write Image[channels, height, width].")
        return text

    @model_validator(mode="after")
    def _keys_suit_the_type(self) -> Self:
        kind, outcome_type = self.kind, outcome_type_of(self)
        column_keys = outcome_type.column_keys if outcome_type else ()
        if self.visible and kind != "Image":
            raise ValueError("only an Image has visible variables. Remove 'visible'.")
        if self.reader and kind != "Image":
            raise ValueError("only an Image has a reader. Remove it.")
        for key, owner in _COLUMN_KEYS.items():
            if getattr(self, key) and key not in column_keys:
                raise ValueError(f"only {owner} has '{key}'. Remove it.")
        if both := set(self.competing) & set(self.levels or ()):
            raise ValueError(f"'{min(both)}' is under both levels and competing. Keep it in one.")
        if self.positive is not None and kind != "Bool" and "event" not in column_keys:
            raise ValueError("only a Bool or a censored outcome has 'positive'. Remove it.")
        if self.positive in self.competing:
            raise ValueError(f"'{self.positive}' is both positive and competing. Keep it in one.")
        if self.missing and self.item.name == "Image":
            raise ValueError("an image has no 'missing'. Remove it.")
        if self.bits and self.item.name != "Image":
            raise ValueError("only images have bits. Remove them.")
        has_files = self.item.name == "Image" or self.has_kinds
        if self.path is not None and not (has_files and "{}" in self.path):
            raise ValueError(
                'only images and bags have a path, with {} for the cell: "images/{}.png".'
            )
        if self.kinds is not None and not self.has_kinds:
            raise ValueError("only a Bag of images or tensors has kinds. Remove them.")
        if self.attribute and kind != "Graph":
            raise ValueError("only a Graph has an attribute. Remove it.")
        if self.levels is None:
            return self
        kind, has_events = self.item.name, "event" in column_keys
        if kind not in _DISCRETE and not has_events:
            raise ValueError(f"a {kind} has no levels. Remove them, or use Category or Ordinal.")
        if len({level.strip() for level in self.levels}) < max(2, len(self.levels)):
            raise ValueError("list at least two levels, and each once.")
        if (kind == "Bool" or has_events) and len(self.levels) != 2:
            subject = "an event" if has_events else "a Bool"
            raise ValueError(f"{subject} has two levels, the one for 'no' and then that for 'yes'.")
        return self

    @model_validator(mode="after")
    def _records_have_fields(self) -> Self:
        if self.item.name != types.RECORD:
            for key in ("fields", "table", "key", "order", "until"):
                if getattr(self, key) not in (None, {}):
                    raise ValueError(f"only a List[Record] has '{key}'. Remove it.")
            return self
        if not self.fields:
            raise ValueError('name its fields, as in fields = { day = "Real", dose = "Real" }.')
        for name, field in self.fields.items():
            if field.kind not in SCALARS or field.event or field.positive is not None:
                raise ValueError(f"the field '{name}' must be Real, Bool, Category or Ordinal.")
        if self.key is None and (self.table is not None or self.order is not None):
            raise ValueError('name the column that tells whose each row is, as in key = "patient".')
        if self.key in self.fields:
            raise ValueError(f"'{self.key}' is both the key and a field. Give it one role.")
        if self.until is not None and self.order is None:
            raise ValueError('until needs the column of each record\'s time, as in order = "day".')
        return self

    @model_validator(mode="after")
    def _cuts_make_classes(self) -> Self:
        if not self.cuts:
            return self
        if self.item.name != "Ordinal" or (self.event and self.kind != "Ordinal"):
            raise ValueError('cuts make ordered classes. Write type = "Ordinal".')
        if any(low >= high for low, high in pairwise(self.cuts)):
            raise ValueError("the cuts do not rise. List them from the lowest up, each once.")
        if self.event and self.cuts[0] <= 0:
            raise ValueError("no time lies below the first cut. Give cuts above 0.")
        count = len(self.cuts) + 1
        if {len(self.classes), *types.dimensions(self.item)} != {count}:
            raise ValueError(f"these cuts make {count} classes. Give that many levels, or none.")
        return self


Declared: TypeAlias = Annotated[Declaration, BeforeValidator(_as_table)]
