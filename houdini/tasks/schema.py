"""The task file's format."""

from itertools import pairwise
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BeforeValidator, Field, StrictFloat, field_validator, model_validator

from houdini.errors import suggestion
from houdini.language import types
from houdini.language.parser import MAX_SIZES, parse_type
from houdini.language.terms import LanguageError
from houdini.tasks.formats import FILE
from houdini.tasks.settings import CauseSettings, SearchSettings, Section, TrainingSettings

FORMAT = 1
SCALARS = ("Real", "Bool", "Category", "Ordinal")
COLLECTIONS = ("List", "Graph")
_DISCRETE = SCALARS[1:]
_TYPES = (
    "Data can be Real, Bool, Category, Ordinal, Image[c, h, w] or Tensor[d], or a List or a Graph "
    "of one of those, as in List[Real]."
)


def _as_text(level: Any) -> Any:
    return str(level) if isinstance(level, int | float) else level


def _as_table(declaration: Any) -> Any:
    return {"type": declaration} if isinstance(declaration, str) else declaration


_Text: TypeAlias = Annotated[str, BeforeValidator(_as_text)]


class Declaration(Section):
    """An input, a visible variable or the outcome."""

    type: str
    levels: Annotated[tuple[_Text, ...], Field(max_length=MAX_SIZES["Category"])] | None = None
    """Where there is an `event`, those of its column."""
    cuts: Annotated[tuple[StrictFloat, ...], Field(max_length=MAX_SIZES["Ordinal"] - 1)] = ()
    """Where an Ordinal's column of numbers is divided. A cut belongs to the class below it."""
    missing: tuple[_Text, ...] = ()
    """What else stands for a gap, such as 999."""
    bits: Annotated[int, Field(ge=9, le=16, strict=True)] | None = None
    """How many of a 16-bit image's bits are in use."""
    visible: dict[str, "Declared"] = Field(default_factory=dict)
    time: str | None = None
    event: str | None = None
    attribute: str | None = None
    """The node attribute that holds a Graph's values."""
    path: str | None = None
    """Where an image lies, with {} for its cell: `images/{}.png`."""
    meaning: Annotated[str, Field(min_length=1)] | None = None
    """What it is, for matching it with a library's modules."""

    @property
    def parsed(self) -> types.Constructed:
        type_ = parse_type(self.type)
        assert isinstance(type_, types.Constructed)
        return type_

    @property
    def kind(self) -> str:
        """The type's outermost name."""
        type_: types.Type = self.parsed
        outermost = type_.args[0] if types.is_list_or_graph(type_) else type_
        assert isinstance(outermost, types.Constructed)
        return outermost.name

    @property
    def item(self) -> types.Constructed:
        """The type of its items, or its own if it is no list or graph."""
        item = types.item_of(self.parsed)
        assert isinstance(item, types.Constructed)
        return item

    @property
    def classes(self) -> tuple[str, ...]:
        """Its levels, as far as the task file tells them."""
        if self.cuts and (self.event or not self.levels):
            cuts = [f"{cut:.12g}" for cut in self.cuts]
            between = (f"{low} to {high}" for low, high in pairwise(cuts))
            return (f"up to {cuts[0]}", *between, f"over {cuts[-1]}")
        return self.levels or ()

    @field_validator("type")
    @classmethod
    def _is_a_type(cls, text: str) -> str:
        try:
            type_ = parse_type(text)
        except LanguageError as error:
            raise ValueError(f"{error}\n{_TYPES}") from None
        item = types.item_of(type_)
        if not types.is_a(item, *SCALARS, "Image", "Tensor") and type_ != types.SURVIVAL:
            raise ValueError(f"'{text}' is no type of data. {_TYPES}")
        assert isinstance(item, types.Constructed)
        if types.variables_in(item) and item.name not in _DISCRETE:
            raise ValueError(f"'{text}' leaves a size open. Give each size as a number.")
        if item.name == "Image" and item.args[0] not in (1, 3):
            raise ValueError("an image has 1 or 3 channels. Write Image[channels, height, width].")
        return text

    @model_validator(mode="after")
    def _keys_suit_the_type(self) -> Self:
        kind = self.kind
        if self.visible and kind != "Image":
            raise ValueError("only an Image has visible variables. Remove 'visible'.")
        if (self.time or self.event) and not (kind == "Survival" or (self.cuts and self.event)):
            raise ValueError(
                "only a Survival outcome has a time and an event, or an Ordinal with cuts, which "
                "needs the event. Remove them."
            )
        if self.missing and kind not in (*SCALARS, "Survival"):
            raise ValueError("only a column of single values has 'missing'. Remove it.")
        if self.bits and self.item.name != "Image":
            raise ValueError("only images have bits. Remove them.")
        if self.path is not None and (self.item.name != "Image" or "{}" not in self.path):
            raise ValueError('only images have a path, with {} for the cell: "images/{}.png".')
        if self.attribute and kind != "Graph":
            raise ValueError("only a Graph has an attribute. Remove it.")
        if self.levels is None:
            return self
        kind = "Survival" if self.event else self.item.name
        if kind not in (*_DISCRETE, "Survival"):
            raise ValueError(f"a {kind} has no levels. Remove them, or use Category or Ordinal.")
        if len({level.strip() for level in self.levels}) < max(2, len(self.levels)):
            raise ValueError("list at least two levels, and each once.")
        if kind in ("Bool", "Survival") and len(self.levels) != 2:
            raise ValueError(f"a {kind} has two levels, the one for 'no' and then that for 'yes'.")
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


class DataSection(Section):
    table: str | Annotated[tuple[str, ...], Field(min_length=1)]
    sheet: str | None = None
    environment: str | None = None
    controls: Annotated[tuple[str, ...], Field(max_length=2)] = ()
    group: str | None = None
    split: str | tuple[float, ...] = (0.6, 0.2, 0.2)
    decimal: Literal[".", ","] | None = None
    hide: tuple[str, ...] = ()
    environment_share: Annotated[float, Field(ge=0, le=1, strict=True)] = 1.0

    @model_validator(mode="before")
    @classmethod
    def _each_file_is_an_environment(cls, given: Any) -> Any:
        tables = given.get("table") if isinstance(given, dict) else None
        is_several = isinstance(tables, list | tuple) and len(tables) > 1
        if is_several and not (given.get("environment") or given.get("controls")):
            return given | {"environment": FILE}
        return given

    @property
    def tables(self) -> tuple[str, ...]:
        return (self.table,) if isinstance(self.table, str) else self.table

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.environment and self.controls:
            raise ValueError("both environment and controls are given. Keep one of them.")
        if len(set(self.controls)) < len(self.controls):
            raise ValueError("controls names one column twice. Name it once.")
        shares = self.split
        if not isinstance(shares, str) and not (
            len(shares) == 3 and min(shares[:2]) > 0 <= shares[2] and abs(sum(shares) - 1) < 1e-6
        ):
            raise ValueError(
                "split needs training, validation and test shares that add up to 1, such as "
                "[0.6, 0.2, 0.2], or the name of a column."
            )
        return self


class TaskFile(Section):
    format: int = FORMAT
    data: DataSection
    inputs: Annotated[dict[str, Declared], Field(min_length=1)]
    outcome: Annotated[dict[str, Declared], Field(min_length=1, max_length=1)]
    search: SearchSettings = SearchSettings()
    training: TrainingSettings = TrainingSettings()
    causes: CauseSettings = CauseSettings()

    @property
    def outcome_name(self) -> str:
        return next(iter(self.outcome))

    @property
    def target(self) -> Declaration:
        return self.outcome[self.outcome_name]

    @property
    def outcome_columns(self) -> tuple[str, ...]:
        if self.target.kind == "Graph":
            return ()  # it lies on the nodes of the input
        time = self.target.time or self.outcome_name
        return (time, self.target.event) if self.target.event else (time,)

    @property
    def images(self) -> dict[str, Declaration]:
        return {name: input_ for name, input_ in self.inputs.items() if input_.kind == "Image"}

    @property
    def structures(self) -> dict[str, Declaration]:
        """The lists, graphs and tensors."""
        return {n: v for n, v in self.inputs.items() if v.kind in (*COLLECTIONS, "Tensor")}

    @property
    def scalars(self) -> dict[str, Declaration]:
        """The visible variables and then the plain columns."""
        visible = {name: v for image in self.images.values() for name, v in image.visible.items()}
        return visible | {name: v for name, v in self.inputs.items() if v.kind in SCALARS}

    def without_hidden(self) -> Self:
        """The task as if it had never named them. An image goes with its last visible variable."""
        hidden, inputs = set(self.data.hide), {}
        for name, input_ in self.inputs.items():
            visible = {label: v for label, v in input_.visible.items() if label not in hidden}
            if name not in hidden and (visible or not input_.visible):
                inputs[name] = input_.model_copy(update={"visible": visible})
        left = self.model_copy(update={"inputs": inputs}).scalars
        causes = {
            "precede": tuple(name for name in self.causes.precede if name in left),
            "interventions": {e: v for e, v in self.causes.interventions.items() if v in left},
        }
        return self.model_copy(
            update={
                "inputs": inputs,
                "data": self.data.model_copy(update={"hide": ()}),
                "causes": self.causes.model_copy(update=causes),
            }
        )

    @model_validator(mode="after")
    def _hides_what_it_has(self) -> Self:
        known = [*self.inputs, *self.scalars]
        for name in self.data.hide:
            if name not in known:
                hint = suggestion(name, known)
                raise ValueError(f"[data] hide: there is no variable '{name}'. {hint}")
        if not self.without_hidden().inputs:
            raise ValueError("[data] hide: no input is left. Hide fewer.")
        return self

    @model_validator(mode="after")
    def _roles_fit(self) -> Self:
        outcome = f"[outcome] {self.outcome_name}"
        if self.target.item.name in ("Image", "Tensor"):
            raise ValueError(
                f"{outcome}: use Real, Bool, Category, Ordinal, Survival, or a List or Graph of "
                "one of the first four."
            )
        if self.target.kind == "Survival" and not self.target.event:
            raise ValueError(
                f'{outcome}: name its columns, as in {{ type = "Survival", time = "days", '
                'event = "died" }.'
            )
        for name, input_ in self.inputs.items():
            if input_.kind == "Survival" or any(
                v.event for v in (input_, *input_.visible.values())
            ):
                raise ValueError(f"[inputs] {name}: only the outcome can be Survival. Use Real.")
            for label, visible in input_.visible.items():
                if visible.kind not in SCALARS:
                    raise ValueError(
                        f"[inputs] {name}.visible.{label}: use Real, Bool, Category or Ordinal."
                    )
        return self

    @model_validator(mode="after")
    def _items_follow_an_input(self) -> Self:
        name, kind = self.outcome_name, self.target.kind
        if kind not in COLLECTIONS:
            return self
        (over, source), *others = self.inputs.items()
        if others or source.kind != kind:
            raise ValueError(
                f"[outcome] {name}: a {kind} outcome has a value for each item of one {kind} "
                "input. Give the task that input alone."
            )
        attributes = {
            (d.attribute or n).casefold() for n, d in ((over, source), (name, self.target))
        }
        if kind == "Graph" and len(attributes) == 1:
            raise ValueError(f"[outcome] {name}: the input has the same attribute. Name another.")
        return self

    @model_validator(mode="after")
    def _causes_name_variables(self) -> Self:
        named = {
            "precede": self.causes.precede,
            "interventions": self.causes.interventions.values(),
        }
        for key, names in named.items():
            for name in names:
                if name not in self.scalars:
                    hint = suggestion(name, self.scalars)
                    raise ValueError(f"[causes] {key}: there is no variable '{name}'. {hint}")
        kind = self.target.kind
        if self.causes.method in ("linear", "nonlinear") and kind != "Real":
            raise ValueError(
                f"the {self.causes.method} method needs a Real outcome, and '{self.outcome_name}' "
                f"is {kind}. Use the default method, auto."
            )
        return self

    @model_validator(mode="after")
    def _each_column_has_one_role(self) -> Self:
        roles = [(name, "an input") for name in self.inputs]
        roles += [(v, f"visible in {name}") for name, i in self.inputs.items() for v in i.visible]
        roles += [(name, "part of the outcome") for name in self.outcome_columns]
        roles += [(self.data.environment, "the environment")] if self.data.environment else []
        seen: dict[str, str] = {}
        for name, role in roles:
            if (key := name.strip().casefold()) in seen:
                if seen[key] == role:
                    raise ValueError(f"two inputs are called '{name}', case aside. Rename one.")
                raise ValueError(f"'{name}' is both {seen[key]} and {role}. Give it one role.")
            seen[key] = role
        for name in self.data.controls:
            if name in self.outcome_columns or (name in self.inputs and name not in self.scalars):
                raise ValueError(
                    f"[data] controls: cannot stratify on '{name}'. Use a plain input."
                )
        return self
