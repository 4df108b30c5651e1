"""A stored program as a function of one image's pixels."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from houdini.common.columns import Indices
from houdini.common.pixels import images_per_batch
from houdini.language import types
from houdini.library.modules.backbones import Backbone
from houdini.library.trained import backbones_in
from houdini.outcomes.losses import class_probabilities
from houdini.runs.model import Model
from houdini.runs.predicting.inputs import read_inputs
from houdini.runs.predicting.networks import CompiledProgram
from houdini.tasks.tables.table import Table
from houdini.vision.explaining.records import Agreement

_LARGEST_BATCH = 256


class ImageModel:
    """Predicts for a table's rows, with other pixels in the place of their own `image`."""

    def __init__(
        self, stored: CompiledProgram, table: Table, image: str, device: torch.device
    ) -> None:
        self.model, self.table, self.image, self.device = stored.model, table, image, device
        read = read_inputs(table, self.model, stored.inputs_read, stored.ranked.imputed)
        layout, inputs, self.images = stored.encoded(read)
        self.layout, self.inputs = replace(layout, image_banks={}), inputs.to(device)
        self.population = stored.population(self.layout).eval().requires_grad_(False).to(device)
        self.encoder = None
        if image in self.model.scope.visible:
            self.encoder = stored.image_encoder(image).eval().requires_grad_(False).to(device)
        self.shape = types.dimensions(self.model.scope.inputs[image])
        self.batch_size = min(_LARGEST_BATCH, max(8, images_per_batch(self.shape)))

    @property
    def rows(self) -> Indices:
        """Those that have an image."""
        return np.flatnonzero(self.images[self.image].present)

    @property
    def backbones(self) -> list[Backbone]:
        return [*backbones_in(self.encoder or self.population)]

    def pixels(self, rows: Indices) -> Tensor:
        """The rows' own images, from 0 to 1, on the CPU."""
        return torch.from_numpy(self.images[self.image].pixels[rows]) / 255

    def batches(self, rows: Indices) -> list[Indices]:
        return np.array_split(rows, -(-len(rows) // self.batch_size))

    def predict(self, rows: Indices, pixels: Tensor | None = None) -> Tensor:
        """`[rows, width]`, on the CPU: the chance of each class, or a number in its own units."""
        pixels = self.pixels(rows) if pixels is None else pixels
        batch, scope = self.inputs.take(torch.from_numpy(rows)), self.model.scope
        structured = {
            name: (pixels if name == self.image else torch.from_numpy(images.pixels[rows]) / 255)
            for name, images in self.images.items()
            if name in scope.structured
        }
        flat = {name: value.flatten(1)[None].to(self.device) for name, value in structured.items()}
        if self.encoder:
            features, start = (
                self.encoder(255 * pixels),
                self.layout.slices[scope.visible[self.image][0]].start,
            )
            batch.variables[0, :, start : start + features.shape[1]] = features.detach()
        outputs = self.population(replace(batch, structured={**batch.structured, **flat}))
        mean: Tensor = outputs.detach().mean(dim=0).nan_to_num(0, 0, 0).cpu()
        if self.model.outcome.levels:
            return class_probabilities(mean).float()
        in_units: Tensor = self.model.task.outcome_type.to_units(self.model.outcome, mean)
        return in_units.float()

    def describe(self, prediction: Tensor) -> str:
        """One prediction, in a few characters."""
        if levels := self.model.outcome.levels:
            return f"{levels[int(prediction.argmax())]} ({float(prediction.max()):.0%})"
        return f"{float(prediction[0]):.3g}"

    def agreement(self, original: Tensor, other: Tensor) -> Agreement:
        if self.model.outcome.levels:
            same = original.argmax(dim=1) == other.argmax(dim=1)
            return Agreement(measure="the same class", value=float(same.float().mean()))
        unexplained = (original - other).square().mean() / original.var().clamp(min=1e-12)
        return Agreement(measure="R²", value=1 - float(unexplained))


def unit_of(model: Model) -> str:
    """What effects on the prediction are changes in."""
    name = model.task.outcome_name
    if model.outcome.levels:
        return f"the predicted chance of a class of {name}"
    return f"the {model.task.outcome_type.prediction_name} for {name}"


def change(before: Tensor, after: Tensor) -> Tensor:
    """`[rows]`: the size of the change in each prediction, or in its most changed class."""
    return (after - before).abs().amax(dim=-1)
