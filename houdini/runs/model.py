"""What a run's weights mean: the task's signature, and how its inputs are encoded."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from houdini.common.backbones import DEFAULT_BACKBONE
from houdini.common.columns import Column, Floats
from houdini.common.encoding import Encoding
from houdini.common.files import Record
from houdini.language import types
from houdini.language.scope import Scope
from houdini.library.image_bank import ImageBank
from houdini.library.modules.image_encoder import ImageEncoder
from houdini.library.store.entries import Architecture, Port
from houdini.library.values import Layout, Ragged, Rows
from houdini.outcomes.censoring import Steps, breslow
from houdini.runs.result import FORMAT
from houdini.tasks.inputs.images import Images
from houdini.tasks.inputs.structures import Structure
from houdini.tasks.spec.schema import DataSection, TaskFile
from houdini.tasks.spec.task import scope_of

_MOST_MOMENTS = 1000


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


class Hazard(Record):
    """One program's baseline: the cumulative hazard at a risk of `centre`, on the training rows."""

    centre: float
    moments: list[float]
    cumulative: list[float]
    """Before the first moment, and from each on."""
    follow_up: float

    @staticmethod
    def fit(risks: Floats, times: Floats, events: Floats) -> "Hazard":
        centre = float(risks.mean())
        steps = breslow(times, events, np.exp((risks - centre).clip(-50, 50)))
        kept = steps.moments[:: -math.ceil(len(steps.moments) / _MOST_MOMENTS)][::-1]
        cumulative = [0.0, *steps.at(kept).tolist()]
        return Hazard(
            centre=centre, moments=kept.tolist(), cumulative=cumulative, follow_up=times.max()
        )

    def survival(self, risks: Floats, times: Floats) -> Floats:
        """`[rows, times]`"""
        baseline = Steps(np.array(self.moments), np.array(self.cumulative)).at(times)
        alive: Floats = np.exp(-np.outer(np.exp((risks - self.centre).clip(-50, 50)), baseline))
        return alive


class Model(Record):
    format: int = FORMAT
    task: TaskFile
    encodings: dict[str, Encoding]
    item_encodings: dict[str, tuple[Encoding, ...]] = Field(default_factory=dict)
    outcome: Encoding
    decimal: str | None = None
    """The training table's mark, if it showed one."""
    ranges: dict[str, tuple[float, float]] = Field(default_factory=dict)
    """The lowest and highest training value of each column of numbers."""
    hazards: list[Hazard] = Field(default_factory=list)
    """For a Survival outcome, one for each rank."""
    ports: dict[str, Port] = Field(default_factory=dict)
    has_image_modules: bool = False
    modules: dict[str, StoredModule] = Field(default_factory=dict)
    readers: dict[str, EncoderOrigin] = Field(default_factory=dict)
    registered: dict[str, str] = Field(default_factory=dict)
    """The users' own primitives that kept programs call, with their signatures."""

    @property
    def data(self) -> DataSection:
        """How the training table was read."""
        return self.task.data.model_copy(update={"decimal": self.decimal})

    @cached_property
    def scope(self) -> Scope:
        levels = {name: len(own[0].levels) for name, own in self.item_encodings.items()}
        levels[self.task.outcome_name] = len(self.outcome.levels)
        return scope_of(self.task, levels, self.has_image_modules)

    @cached_property
    def layout(self) -> Layout:
        """With no images yet."""
        widths = {name: encoding.width for name, encoding in self.encodings.items()}
        items = {types.item_of(self.scope.inputs[name]) for name in self.scope.structured}
        return Layout(
            {name: widths.get(name, types.HIDDEN_WIDTH) for name in self.scope.variables},
            {
                item: ImageBank(types.dimensions(item))
                for item in items
                if types.is_a(item, "Image")
            },
            self.task.training.backbone or DEFAULT_BACKBONE,
        )

    def backbone_of(self, image: str) -> str:
        return self.readers[image].backbone if image in self.readers else self.layout.backbone

    def new_image_encoder(
        self, image: str, backbone: str, pretrained: bool = False
    ) -> ImageEncoder:
        declared = self.task.images[image]
        encodings = [self.encodings[name] for name in declared.visible]
        codes = [None if e.kind == "Real" else torch.tensor(e.codes).float() for e in encodings]
        return ImageEncoder(types.dimensions(declared.parsed), codes, backbone, pretrained)

    def encode(
        self,
        rows: int,
        columns: Mapping[str, Column],
        structures: Mapping[str, Structure],
        components: Mapping[str, Sequence[Column]],
        images: Mapping[str, Images],
    ) -> Rows:
        """The given inputs, with zeros for other variables. Images go into the layout's albums."""
        variables = torch.zeros(1, rows, self.layout.width(types.VARIABLES))
        for name in self.scope.columns:
            if name in columns:
                encoded = self.encodings[name].encode(columns[name])
                variables[0, :, self.layout.places[name]] = torch.from_numpy(encoded)
        structured: dict[str, Tensor | Ragged] = {}
        for name in sorted(self.scope.structured & {*components, *images}):
            type_ = self.scope.inputs[name]
            if name in images:
                image_bank = self.layout.image_banks[types.item_of(type_)]
                values = image_bank.add(images[name].pixels)
            else:
                pairs = zip(self.item_encodings[name], components[name], strict=True)
                values = torch.from_numpy(np.hstack([e.encode(c) for e, c in pairs])).float()
            structured[name] = values[None]
            if types.is_list_or_graph(type_):
                own = structures[name]
                structured[name] = Ragged(values, torch.from_numpy(own.lengths), own.neighbours)
        return Rows(variables, structured)

    def read_into(
        self,
        variables: Tensor,
        name: str,
        reader: ImageEncoder,
        images: Images,
        seen: Tensor | None = None,
    ) -> None:
        """Fill in what the reader sees, or has `seen`. A row without an image keeps zeros."""
        places = [self.layout.places[variable] for variable in self.scope.visible[name]]
        rows = np.flatnonzero(images.present)
        seen = reader.read(images.pixels, rows) if seen is None else seen
        variables[0, torch.from_numpy(rows), places[0].start : places[-1].stop] = seen
