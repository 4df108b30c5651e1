"""The contents of `model.json`: the task's signature, and how its data were encoded."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from pydantic import Field

from houdini.bags.records import Kinds
from houdini.common.backbones import DEFAULT_BACKBONE, sized
from houdini.common.encoding import Encoding
from houdini.common.files import Record
from houdini.language.scope import Scalar, Scope
from houdini.library.store.entries import Architecture, Port
from houdini.outcomes.censoring import Hazard
from houdini.runs.result import FORMAT
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.spec.schema import TaskFile
from houdini.tasks.spec.task import encodings_of_items, scope_of


class StoredModule(Record):
    """A library's module that a kept program calls. The run folder has its own copy."""

    architecture: Architecture
    output: Port
    hash: str


class EncoderOrigin(Record):
    """The library's module that an image's CNN came from."""

    module: str
    hash: str
    backbone: str
    tuned: bool


class Model(Record):
    """The task, encodings and modules that are needed to interpret a run's weights."""

    format: int = FORMAT
    task: TaskFile
    encodings: dict[str, Encoding]
    item_encodings: dict[str, tuple[Encoding, ...]] = Field(default_factory=dict)
    outcome: Encoding
    constant: list[float] = Field(default_factory=list)
    """The constant predictor's outputs."""
    decimal: str | None = None
    """The training table's decimal mark, if it showed one."""
    ranges: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """The lowest and highest training value of each column of numbers."""
    units: dict[str, str] = Field(default_factory=dict)
    """The unit in the cells of each column of numbers, which is empty if they had none."""
    labels: dict[str, dict[str, float]] = Field(default_factory=dict)
    """The code behind each label, for the columns that the training file labelled."""
    event_levels: tuple[str, ...] = ()
    """The event column's values for a censored time and for an event."""
    hazards: list[Hazard] = Field(default_factory=list)
    """For a Survival outcome, one for each rank."""
    ports: dict[str, Port] = Field(default_factory=dict)
    has_image_modules: bool = False
    modules: dict[str, StoredModule] = Field(default_factory=dict)
    readers: dict[str, EncoderOrigin] = Field(default_factory=dict)
    registered: dict[str, str] = Field(default_factory=dict)
    """The users' own primitives that kept programs call, with their signatures."""
    weights: dict[str, str] = Field(default_factory=dict)
    """The SHA-256 of each safetensors file, by its path in the run folder. """
    discovered: tuple[str, ...] = ()
    """The visible variables of `task` that the run found, and no label defined."""

    shared_reader: tuple[str, ...] = ()
    """The images whose classes one encoder reads."""
    bags: dict[str, Declaration] = Field(default_factory=dict)
    """The bags of images or tensors as they were declared. `task` has them coded."""
    kinds: dict[str, Kinds] = Field(default_factory=dict)
    least_side: int | None = None
    """The side to which a pretrained backbone enlarges smaller images."""

    @property
    def declared(self) -> TaskFile:
        """The task as it was given."""
        task, added = self.measured, self.bag_of
        inputs = {n: self.bags.get(n, own) for n, own in task.inputs.items() if n not in added}
        design = {
            key: tuple(name for name in names if name not in added)
            for key, names in task.causes.design.items()
            if added.keys() & names
        }
        causes = task.causes.model_copy(update=design)
        return task.model_copy(update={"inputs": inputs, "causes": causes})

    @property
    def bag_of(self) -> dict[str, str]:
        """For each variable that is computed from a bag, that bag."""
        return {name: bag for bag, kinds in self.kinds.items() for name in kinds.names}

    def columns_for(self, names: Iterable[str]) -> list[str]:
        """The columns that a table needs, for these inputs."""
        bag_of = self.bag_of
        return list(dict.fromkeys(bag_of.get(name, name) for name in names))

    @property
    def measured(self) -> TaskFile:
        """The task without the variables that were discovered in images."""
        inputs = {
            name: input_.model_copy(update={"visible": {}}) if self.is_discovered(name) else input_
            for name, input_ in self.task.inputs.items()
        }
        return self.task.model_copy(update={"inputs": inputs})

    def is_discovered(self, image: str) -> bool:
        """Whether the input's visible variables were discovered."""
        return not {*self.discovered}.isdisjoint(self.task.inputs[image].visible)

    @property
    def plain_columns(self) -> list[str]:
        """The input columns that may predict the outcome."""
        task = self.task
        return [n for n in task.scalars if n in task.inputs and n not in task.causes.follow]

    @property
    def plain_lists(self) -> list[str]:
        """The lists of numbers, levels or records that may predict the outcome."""
        return [n for n in self.task.plain_lists if n not in self.task.causes.follow]

    @property
    def items(self) -> dict[str, Encoding]:
        """The encodings that formulas read lists by, under their `item_name`."""
        return encodings_of_items(self.task, self.item_encodings)

    @cached_property
    def scope(self) -> Scope:
        item_levels = {name: encoding.levels for name, encoding in self.items.items()}
        levels = {name: len(own) for name, own in item_levels.items()}
        levels[self.task.outcome_name] = len(self.outcome.levels)
        scalars = {name: Scalar(e.kind, e.levels) for name, e in self.encodings.items()}
        scope = scope_of(self.task, levels, self.has_image_modules)
        return replace(scope, scalars=scalars, classes=self.outcome.levels, item_levels=item_levels)

    @property
    def backbone(self) -> str:
        """What a fresh image encoder is built from."""
        return sized(self.task.training.backbone or DEFAULT_BACKBONE, self.least_side)

    def backbone_of(self, image: str) -> str:
        if image in self.readers:
            return self.readers[image].backbone
        return self.task.images[image].reader or self.backbone
