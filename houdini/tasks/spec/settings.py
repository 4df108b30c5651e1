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

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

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
    """A program with holes, written `?`, that the search fills."""
    program: str | None = None
    """Instead of a search, train this one program."""
    primitives: tuple[str, ...] | None = None
    """The primitives that may fill a hole. By default, all."""
    strategy: str = "enumeration"
    """Or `"evolution"`, or one that you register."""
    programs: Annotated[PositiveInteger, Field(le=100_000)] = 30
    """How many programs to rank. It also sets the effort of the search for formulas."""
    image_programs: PositiveInteger = 4
    """How many of them may train a CNN of their own."""
    max_size: Annotated[PositiveInteger, Field(le=40)] = 12
    """The largest total size of what enumeration puts into the holes."""
    keep: PositiveInteger = 6
    """How many to train to the end and store, up to 200."""
    time_limit: Positive | None = None
    """Seconds after which no more programs are tried. The result then depends on the machine."""
    prefer: Literal["causes", "stable"] | None = None
    """`"causes"` confines the top program to plausible causes, and `"stable"` lets effects in."""
    include: tuple[str, ...] = ()
    """Variables or terms that every formula holds, unshrunk."""
    increasing: tuple[str, ...] = ()
    """Variables in which the top formula never falls."""
    decreasing: tuple[str, ...] = ()
    """Variables in which it never rises."""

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
    """Or `"paper"`, for the settings of the ε-ICP paper."""
    objective: str | None = None
    """`"epsilon-icp"` by default, or `"erm"`, `"v-rex"`, `"irm"`, `"group-dro"` or your own."""
    refit: Annotated[bool, Field(strict=True)] | None = None
    """Whether to fit the top program again to all rows, as is usual."""
    shortcuts: Literal["remove", "ignore"] | None = None
    """`"ignore"` skips the search for shortcuts in images, and `"remove"` insists on it."""
    freeze_backbone: Annotated[bool, Field(strict=True)] = False
    """Whether a pretrained backbone keeps its weights."""
    steps: _Steps = 630
    """Training steps for a program that is kept to the end."""
    seeds: Annotated[PositiveInteger, Field(le=256)] = 3
    """Copies of each network, whose predictions are averaged. One that trains a CNN has one."""
    batch_size: _BatchSize = 64
    """Rows in a batch. Long lists get fewer."""
    image_steps: _Steps = 1500
    """The most updates of a CNN."""
    image_batch_size: _BatchSize | None = None
    """Rows in a batch that trains a CNN. By default, `batch_size`."""
    backbone: Annotated[str, AfterValidator(known_backbone)] | None = None
    """The network that reads images. By default, `"small"`."""
    learning_rate: Positive | None = None
    """Adam's highest learning rate."""
    weight_decay: NonNegative | None = None
    """Decoupled from the gradient, and only for networks with hidden layers."""
    pooled_weight: NonNegative | None = None
    """The weight of the loss on a batch from all environments."""
    environment_weight: NonNegative | None = None
    """The weight of the loss on a batch from one."""
    penalty: NonNegative | None = None
    """The weight of the objective's penalty."""
    k: Positive | None = None
    """The spread of the outcome below which the gradient penalty is strong."""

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
    """Or `"linear"`, `"nonlinear"` or `"active"`."""
    alpha: Annotated[Positive, Field(lt=1)] = 0.05
    """The highest chance that any false cause is certified."""
    tolerance: NonNegative | None = None
    """How far environments may shift the outcome, in noise deviations. By default it is
    measured."""
    precede: tuple[str, ...] = ()
    """Variables that were fixed before the outcome, and before any randomisation."""
    follow: tuple[str, ...] = ()
    """Variables that came after the outcome."""
    randomised: tuple[str, ...] = ()
    """Variables that were assigned at random within each environment."""
    adjust: tuple[str, ...] | None = None
    """Exactly what effects are adjusted for. By default the verdict chooses."""
    policies: tuple[Literal["empty-set", "ratio", "markov"], ...] | None = None
    """Which of `"empty-set"`, `"ratio"` and `"markov"` choose the next experiment."""
    interventions: dict[str, str] = Field(default_factory=dict)
    """For each experiment, the variable that it changed: `{ run2 = "dose" }`."""
    epsilon: NonNegative | None = None
    """The gradient norm above which a variable predicts. By default it comes from decoys."""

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
