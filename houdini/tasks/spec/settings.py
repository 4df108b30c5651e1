"""The optional sections of a task file, and their defaults."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from houdini.common.backbones import TIMM, known_backbone
from houdini.common.choices import METHODS, one_of
from houdini.errors import suggestion

PositiveInteger = Annotated[int, Field(ge=1, strict=True)]
Positive = Annotated[float, Field(gt=0, strict=True)]
NonNegative = Annotated[float, Field(ge=0, strict=True)]
Design: TypeAlias = Mapping[str, Sequence[str]]
"""Lists of variables, under the keys `randomised`, `precede`, `follow` and `adjust`."""
_Steps = Annotated[PositiveInteger, Field(le=10**8)]
_BatchSize = Annotated[PositiveInteger, Field(ge=2, le=2**16)]


class Section(BaseModel):
    """The base class of a task file's sections: immutable, and refuses unknown keys."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"there is no key '{key}'. {suggestion(key, cls.model_fields)}")
        return given


class SearchSettings(Section):
    """The `[search]` section: the starting point, strategy and budget of the program search."""

    sketch: str | None = None
    program: str | None = None
    primitives: tuple[str, ...] | None = None
    strategy: str = "enumeration"
    programs: Annotated[PositiveInteger, Field(le=100_000)] = 30
    image_programs: PositiveInteger = 4
    max_size: Annotated[PositiveInteger, Field(le=40)] = 12
    keep: PositiveInteger = 6
    time_limit: Positive | None = None
    prefer: Literal["causes", "stable"] | None = None
    include: tuple[str, ...] = ()
    increasing: tuple[str, ...] = ()
    decreasing: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _one_starting_point(self) -> Self:
        if self.sketch is not None and self.program is not None:
            raise ValueError("both sketch and program are given. Keep one of them.")
        if self.include and (self.sketch or self.program):
            raise ValueError("include adds to a free search. Write its terms into the sketch.")
        if both := set(self.increasing) & set(self.decreasing):
            raise ValueError(f"'{min(both)}' is both increasing and decreasing. Keep it in one.")
        return self

    @property
    def sketch_key(self) -> str:
        """The key that says where the search starts, for messages."""
        return "sketch" if self.program is None else "program"


class TrainingSettings(Section):
    """The `[training]` section. A setting left at None takes its value from the preset."""

    preset: Literal["default", "paper"] = "default"
    objective: str | None = None
    refit: Annotated[bool, Field(strict=True)] | None = None
    shortcuts: Literal["remove", "ignore"] | None = None
    freeze_backbone: Annotated[bool, Field(strict=True)] = False
    steps: _Steps = 630
    seeds: Annotated[PositiveInteger, Field(le=256)] = 3
    batch_size: _BatchSize = 64
    image_steps: _Steps = 1500
    image_batch_size: _BatchSize | None = None
    backbone: Annotated[str, AfterValidator(known_backbone)] | None = None
    learning_rate: Positive | None = None
    weight_decay: NonNegative | None = None
    pooled_weight: NonNegative | None = None
    environment_weight: NonNegative | None = None
    penalty: NonNegative | None = None
    k: Positive | None = None

    @model_validator(mode="after")
    def _frozen_weights_are_trained(self) -> Self:
        if self.freeze_backbone and not (self.backbone or "").startswith(TIMM):
            raise ValueError(
                f'freeze_backbone needs a pretrained one, such as backbone = "{TIMM}resnet18".'
            )
        return self

    @property
    def images_at_once(self) -> int:
        """The batch size for training on images."""
        return self.image_batch_size or self.batch_size


class CauseSettings(Section):
    """The `[causes]` section: the causal discovery method, its options and prior knowledge."""

    method: Annotated[str, AfterValidator(one_of(METHODS, "method"))] = "auto"
    alpha: Annotated[Positive, Field(lt=1)] = 0.05
    tolerance: NonNegative | None = None
    precede: tuple[str, ...] = ()
    follow: tuple[str, ...] = ()
    randomised: tuple[str, ...] = ()
    adjust: tuple[str, ...] | None = None
    policies: tuple[Literal["empty-set", "ratio", "markov"], ...] | None = None
    interventions: dict[str, str] = Field(default_factory=dict)
    epsilon: NonNegative | None = None

    @property
    def design(self) -> Design:
        lists = {"randomised": self.randomised, "precede": self.precede, "follow": self.follow}
        return lists if self.adjust is None else {**lists, "adjust": self.adjust}

    @model_validator(mode="after")
    def _nothing_is_before_and_after(self) -> Self:
        for key in ("randomised", "precede", "adjust"):
            if both := [name for name in self.design.get(key, ()) if name in self.follow]:
                raise ValueError(f"'{both[0]}' is under both {key} and follow. Keep it in one.")
        return self


def design_of(
    randomised: Sequence[str] | None,
    precede: Sequence[str] | None,
    follow: Sequence[str] | None,
    adjust: Sequence[str] | None,
) -> Design:
    """The lists that say something, as an empty `adjust` does. A lone name is a list of one."""
    lists = {"randomised": randomised, "precede": precede, "follow": follow, "adjust": adjust}
    return {
        key: [names] if isinstance(names, str) else list(map(str, names))
        for key, names in lists.items()
        if names is not None and (len(names) or key == "adjust")
    }
