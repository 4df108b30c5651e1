"""A stored program as one module, from raw values to predictions."""

import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.export import Dim

from houdini.errors import HoudiniError
from houdini.language import types
from houdini.library.values import Batch, Items, Value
from houdini.outcomes.losses import class_probabilities
from houdini.runs.encoder import ColumnEncoder, layout_of
from houdini.runs.program import StoredProgram
from houdini.tasks.spec.declaration import COLLECTIONS, SCALARS

DESCRIPTION = "houdini.json"
_FORMAT = 1
_EXAMPLE_ROWS, _EXAMPLE_ITEMS, _EXAMPLE_DEGREE = 3, 32, 5


class Predictor(nn.Module):
    """Takes a dict of tensors, which `description` lists, and gives `[rows, outputs]`."""

    def __init__(self, stored: StoredProgram) -> None:
        super().__init__()
        model, scope, layout = stored.model, stored.model.scope, layout_of(stored.model)
        self.outcome_type = model.task.outcome_type
        # A constant reads nothing, and takes one input only to count the rows.
        names = stored.inputs_read or [*scope.columns, *scope.inputs][:1]
        self.declared = {name: model.task.inputs[name] for name in names}
        self.outcome, self.width = model.outcome, layout.width(types.VARIABLES)
        self.variables = scope.variables
        self.starts: dict[str, int] = {}
        parts: list[nn.Module] = []
        self.description: dict[str, object] = {"format": _FORMAT, "program": stored.ranked.program}
        described = {}
        for name, declared in self.declared.items():
            encodings = model.item_encodings.get(name) or (model.encodings.get(name),)
            if name not in scope.structured:
                self.starts[name] = layout.slices[scope.visible.get(name, [name])[0]].start
            if declared.item.name == "Image":
                parts.append(_Pixels() if name in scope.structured else stored.image_encoder(name))
            else:
                parts.append(ColumnEncoder(list(filter(None, encodings)), declared))
            first = encodings[0] if declared.item.name in SCALARS and not declared.cuts else None
            described[name] = {"type": declared.type, "levels": first.levels if first else ()}
        self.parts = nn.ModuleList(parts)
        self.program = stored.population()
        outputs = self.outcome.levels or [self.outcome_type.prediction_name]
        self.description |= {"inputs": described, "outputs": outputs}
        self.eval()

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        first = inputs[next(iter(self.declared))]
        variables = torch.zeros(first.shape[0], self.width, device=first.device)
        structured: dict[str, Value] = {}
        unknown = torch.full((first.shape[0],), torch.nan, dtype=torch.float64, device=first.device)
        raw = dict.fromkeys(self.variables, unknown)
        for (name, declared), part in zip(self.declared.items(), self.parts, strict=True):
            values = part(inputs[name])
            if declared.kind in SCALARS:
                assert isinstance(part, ColumnEncoder)
                raw[name] = part.exact(inputs[name])
            if name in self.starts:
                padding = self.starts[name], self.width - self.starts[name] - values.shape[-1]
                variables = variables + nn.functional.pad(values, padding)
            elif declared.kind in COLLECTIONS:
                mask = inputs[f"{name}.mask"].float()
                neighbours = (
                    inputs[f"{name}.neighbours"][None] if declared.kind == "Graph" else None
                )
                structured[name] = Items((values * mask[..., None])[None], mask[None], neighbours)
            else:
                structured[name] = values[None]
        exact = torch.stack(list(raw.values()), dim=-1)
        result = self.program(Batch(variables[None], structured, exact[None]))
        mean: Tensor = (result.values if isinstance(result, Items) else result).mean(dim=0)
        if self.outcome.levels:
            return class_probabilities(mean)
        in_units: Tensor = self.outcome_type.to_units(self.outcome, mean.double())
        return in_units

    def example(self) -> dict[str, Tensor]:
        """A small input of the right shapes and dtypes, for tracing."""
        inputs = {}
        for name, declared in self.declared.items():
            leading_axes = [_EXAMPLE_ROWS, *[_EXAMPLE_ITEMS] * (declared.kind in COLLECTIONS)]
            shape = () if declared.item.name in SCALARS else types.dimensions(declared.item)
            dtype = torch.uint8 if declared.item.name == "Image" else torch.float64
            inputs[name] = torch.zeros(*leading_axes, *shape, dtype=dtype)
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
    try:
        program = torch.export.export(
            predictor, (example,), dynamic_shapes=(dynamic_shapes,), strict=False
        )
    except Exception as error:  # tracing raises many kinds, and runs the user's own primitives
        raise HoudiniError(
            f"torch.export cannot trace {predictor.description['program']} "
            f"({str(error).splitlines()[0]}). Export another rank, or use Run.to_module."
        ) from None
    extra = {DESCRIPTION: json.dumps(predictor.description)}
    torch.export.save(program, file := io.BytesIO(), extra_files=extra)
    return file.getvalue()


def is_export(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return any(name.endswith(f"/{DESCRIPTION}") for name in archive.namelist())
    except zipfile.BadZipFile:
        return False


class _Pixels(nn.Module):
    def forward(self, pixels: Tensor) -> Tensor:
        return pixels.flatten(-3) / 255
