"""An untrained program as an ordinary torch module."""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor
from torch.func import functional_call

from houdini.errors import HoudiniError, listing
from houdini.language.registry import Node
from houdini.library.compiler import Population
from houdini.library.values import Batch, Value
from houdini.runs.encoder import layout_of
from houdini.runs.model import Model
from houdini.runs.raw_module import RawModule
from houdini.tasks.spec.declaration import COLLECTIONS


class CompiledProgram(RawModule):
    """A population of one. Its weights lack the members' axis, which optimisers would misread."""

    def __init__(self, program: Node, model: Model, seed: int) -> None:
        population = Population([program], [seed], layout_of(model))
        for tensor in population.state_dict(keep_vars=True).values():
            tensor.data = tensor.data[0]
        reads = [name for name in model.task.inputs if name in program.reads]
        super().__init__(model, str(program), population, reads, image_encoders={})

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        self._check(inputs)
        return super().forward(inputs)

    def evaluate(self, batch: Batch) -> Value:
        state = self.program.state_dict(keep_vars=True)
        stacked = {name: tensor[None] for name, tensor in state.items()}
        result: Value = functional_call(self.program, stacked, (batch,))
        return result

    def _check(self, inputs: Mapping[str, Tensor]) -> None:
        """Refuse tensors that would otherwise be broadcast or misread without an error."""
        shapes, sizes = dict(self._shapes()), dict[str, int]()
        if not isinstance(inputs, Mapping):
            raise HoudiniError(f"The module takes a dict of tensors. Give it {listing(shapes)}.")
        for name, axes in shapes.items():
            wanted = f"Give a tensor of shape [{', '.join(map(str, axes))}]."
            if not isinstance(tensor := inputs.get(name), Tensor):
                raise HoudiniError(f"inputs['{name}'] is missing, or is no tensor. {wanted}")
            pairs = zip(axes, tensor.shape, strict=False)
            expected = [sizes.setdefault(a, size) if isinstance(a, str) else a for a, size in pairs]
            if tensor.ndim != len(axes) or list(tensor.shape) != expected:
                known = "".join(f", {axis} = {sizes[axis]}" for axis in sizes if axis in axes)
                raise HoudiniError(
                    f"inputs['{name}'] has shape {list(tensor.shape)}{known}. {wanted}"
                )
        for name, declared in self.declared.items():
            if declared.item.name == "Image" and inputs[name].dtype != torch.uint8:
                raise HoudiniError(
                    f"inputs['{name}'] is {inputs[name].dtype}. Give pixels from 0 to 255 as uint8."
                )

    def _shapes(self) -> Iterator[tuple[str, tuple[str | int, ...]]]:
        """Each tensor's key and axes. An axis of any size has a name."""
        for name, declared in self.declared.items():
            leading = ("rows", f"length of {name}") if declared.kind in COLLECTIONS else ("rows",)
            yield name, (*leading, *declared.item_shape)
            if declared.kind in COLLECTIONS:
                yield f"{name}.mask", leading
            if declared.kind == "Graph":
                yield f"{name}.neighbours", (*leading, f"degree of {name}")
