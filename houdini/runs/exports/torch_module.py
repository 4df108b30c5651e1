"""A stored program as one module, from raw values to predictions."""

import io
import json

import torch
from torch import Tensor
from torch.export import Dim

from houdini.errors import HoudiniError
from houdini.library.generative.synthesis import ClassCosts
from houdini.library.trained import backbones_in
from houdini.runs.predicting.networks import CompiledProgram
from houdini.runs.raw_module import RawModule
from houdini.tasks.spec.declaration import COLLECTIONS

DESCRIPTION = "houdini.json"
_FORMAT = 1
_EXAMPLE_ROWS, _EXAMPLE_ITEMS, _EXAMPLE_DEGREE = 3, 32, 5


class Predictor(RawModule):
    """A stored program, with its trained weights."""

    def __init__(self, stored: CompiledProgram) -> None:
        model, reads = stored.model, stored.inputs_read
        if bags := [name for name in model.columns_for(reads) if name in model.bags]:
            raise HoudiniError(
                f"The program reads the bag '{bags[0]}', whose files a torch module cannot open. "
                "Use predict, or export a formula as a .py file."
            )
        encoders = {n: stored.image_encoder(n) for n in reads if n in model.scope.visible}
        super().__init__(model, stored.ranked.program, stored.population(), reads, encoders)
        self.description = {"format": _FORMAT} | self.description
        self.eval()

    def example(self) -> dict[str, Tensor]:
        """A small input of the right shapes and dtypes, for tracing."""
        inputs = {}
        for name, declared in self.declared.items():
            leading_axes = [_EXAMPLE_ROWS]
            if declared.kind in COLLECTIONS:
                leading_axes.append(_EXAMPLE_ITEMS)
            dtype = torch.uint8 if declared.item.name == "Image" else torch.float64
            inputs[name] = torch.zeros(*leading_axes, *declared.item_shape, dtype=dtype)
            if declared.kind in COLLECTIONS:
                inputs[f"{name}.mask"] = torch.ones(leading_axes, dtype=torch.bool)
            if declared.kind == "Graph":
                inputs[f"{name}.neighbours"] = torch.zeros(
                    *leading_axes, _EXAMPLE_DEGREE, dtype=torch.long
                )
        return inputs


def exported(predictor: Predictor) -> bytes:
    """The bytes that `torch.export.load` reads. Sizes stay dynamic where the program allows."""
    example = predictor.example()
    predictor(example)  # a library's module is compiled on first use, which cannot be traced
    dynamic_shapes = {
        name: {axis: Dim.AUTO if axis else Dim.DYNAMIC for axis in range(tensor.ndim)}
        for name, tensor in example.items()
    }
    for name, declared in predictor.declared.items():
        dynamic_shapes[name] = dict(
            list(dynamic_shapes[name].items())[: 1 + (declared.kind in COLLECTIONS)]
        )
    if any(isinstance(backbone.features, ClassCosts) for backbone in backbones_in(predictor)):
        raise HoudiniError(
            "The program reads an image by synthesis, which is a search that torch.export cannot "
            "trace. Use Run.to_module."
        )
    try:
        program = torch.export.export(
            predictor, (example,), dynamic_shapes=(dynamic_shapes,), strict=False
        )
    except Exception as error:  # tracing raises many kinds, and runs the user's own primitives
        raise HoudiniError(
            f"torch.export cannot trace {predictor.description['program']} "
            f"({str(error).splitlines()[0]}). Export another rank, or use Run.to_module."
        ) from None
    for module in program.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            node.meta.pop("stack_trace", None)  # which holds the paths of the user's machine
    extra = {DESCRIPTION: json.dumps(predictor.description)}
    torch.export.save(program, file := io.BytesIO(), extra_files=extra)
    return file.getvalue()
