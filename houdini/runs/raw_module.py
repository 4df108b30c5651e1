"""A compiled program with its encodings, as one module from raw values to predictions."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from houdini.language import types
from houdini.library.compiler import Population
from houdini.library.values import Batch, Items, Value
from houdini.outcomes.losses import class_probabilities
from houdini.runs.encoder import ColumnEncoder, RecordEncoder, layout_of
from houdini.runs.model import Model
from houdini.tasks.spec.declaration import COLLECTIONS, SCALARS


class RawModule(nn.Module):
    """Takes a dict of tensors, which `description` lists, and gives `[rows, outputs]`.

    `reads` names the inputs that the program needs, and `image_encoders` has the frozen CNN of each
    of those that is not structured. The output is the mean over the population's members.
    """

    def __init__(
        self,
        model: Model,
        text: str,
        population: Population,
        reads: Sequence[str],
        image_encoders: Mapping[str, nn.Module],
    ) -> None:
        super().__init__()
        scope, layout = model.scope, layout_of(model)
        self.outcome_type = model.task.outcome_type
        # A constant reads nothing, and takes one input only to count the rows.
        names = reads or [*scope.columns, *scope.inputs][:1]
        self.declared = {name: model.task.inputs[name] for name in names}
        self.outcome, self.width = model.outcome, layout.width(types.VARIABLES)
        self.variables, self.result_type = scope.variables, scope.outcome
        self.starts: dict[str, int] = {}
        parts: list[nn.Module] = []
        described: dict[str, dict[str, object]] = {}
        for name, declared in self.declared.items():
            encodings = model.item_encodings.get(name) or (model.encodings.get(name),)
            if declared.fields:
                parts.append(RecordEncoder(model.item_encodings[name], declared))
            elif declared.item.name != "Image":
                parts.append(ColumnEncoder(list(filter(None, encodings)), declared))
            else:
                parts.append(image_encoders.get(name, _Pixels()))
            if name in scope.columns or name in image_encoders:
                self.starts[name] = layout.slices[scope.visible.get(name, [name])[0]].start
            first = encodings[0] if declared.item.name in SCALARS and not declared.cuts else None
            described[name] = {"type": declared.type, "levels": first.levels if first else ()}
            if declared.fields:
                pairs = zip(declared.fields.items(), model.item_encodings[name], strict=True)
                described[name]["fields"] = {n: () if d.cuts else e.levels for (n, d), e in pairs}
        self.parts = nn.ModuleList(parts)
        self.program = population
        self.description: dict[str, object] = {
            "program": text,
            "inputs": described,
            "outputs": self.outcome.levels or [self.outcome_type.prediction_name],
        }

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        result = self.evaluate(self._batch(inputs))
        mean: Tensor = (result.values if isinstance(result, Items) else result).mean(dim=0)
        if self.outcome.levels:
            return class_probabilities(mean)
        in_units: Tensor = self.outcome_type.to_units(self.outcome, mean.double())
        return in_units

    def evaluate(self, batch: Batch) -> Value:
        """`[members, rows, ..., width]`: the population's result for encoded rows."""
        result: Value = self.program(batch)
        return result

    def _batch(self, inputs: Mapping[str, Tensor]) -> Batch:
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
                values = values * mask[..., None]
                if not types.has_items(self.result_type):
                    # A trace takes each length that it computes to be above 1. Blanks make it so.
                    values, mask = (
                        nn.functional.pad(values, (0, 0, 0, 2)),
                        nn.functional.pad(mask, (0, 2)),
                    )
                    if neighbours is not None:
                        neighbours = nn.functional.pad(neighbours, (0, 0, 0, 2), value=-1)
                structured[name] = Items(values[None], mask[None], neighbours)
            else:
                structured[name] = values[None]
        return Batch(variables[None], structured, torch.stack(list(raw.values()), dim=-1)[None])


class _Pixels(nn.Module):
    def forward(self, pixels: Tensor) -> Tensor:
        return pixels.flatten(-3) / 255
