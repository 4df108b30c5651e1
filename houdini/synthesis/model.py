"""What a run's weights mean: the task's signature, and how its columns and images are encoded."""

from collections.abc import Mapping
from functools import cached_property

import torch
from torch import Tensor

from houdini.common.columns import Column
from houdini.common.encoding import Encoding
from houdini.common.files import Record
from houdini.language import types
from houdini.language.scope import Scope
from houdini.library.readers import Reader
from houdini.library.values import Layout
from houdini.synthesis.records import FORMAT
from houdini.tasks.images import Images
from houdini.tasks.schema import TaskFile
from houdini.tasks.task import scope_of


class Model(Record):
    format: int = FORMAT
    task: TaskFile
    encodings: dict[str, Encoding]
    outcome: Encoding

    @cached_property
    def scope(self) -> Scope:
        return scope_of(self.task, classes=len(self.outcome.levels))

    @cached_property
    def layout(self) -> Layout:
        widths = {name: encoding.width for name, encoding in self.encodings.items()}
        return Layout({name: widths.get(name, types.HIDDEN_WIDTH) for name in self.scope.variables})

    def new_reader(self, image: str) -> Reader:
        declared = self.task.images[image]
        encodings = [self.encodings[name] for name in declared.visible]
        codes = [None if e.kind == "Real" else torch.tensor(e.codes).float() for e in encodings]
        return Reader(types.dimensions(declared.parsed), codes)

    def encode(self, rows: int, columns: Mapping[str, Column]) -> Tensor:
        """`[1, rows, width]`, with the given plain columns filled in and zeros elsewhere."""
        variables = torch.zeros(1, rows, self.layout.width(types.VARIABLES))
        for name in self.scope.columns:
            if name in columns:
                encoded = self.encodings[name].encode(columns[name])
                variables[0, :, self.layout.places[name]] = torch.from_numpy(encoded)
        return variables

    def read_into(self, variables: Tensor, name: str, reader: Reader, images: Images) -> None:
        """Fill in the variables that the reader sees in the images."""
        places = [self.layout.places[variable] for variable in self.scope.visible[name]]
        seen = reader.read(torch.from_numpy(images.pixels), torch.from_numpy(images.present))
        variables[0, :, places[0].start : places[-1].stop] = seen
