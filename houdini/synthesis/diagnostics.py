"""Looking into the pick, once it is chosen."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from houdini.common.columns import Column, Floats, Indices
from houdini.language.printer import show, show_type
from houdini.language.registry import Node
from houdini.library.compiler import Population
from houdini.outcomes.censoring import kaplan_meier
from houdini.outcomes.losses import SurvivalOutcome
from houdini.runs.diagnostics import (
    Diagnostics,
    Effect,
    Provenance,
    Residuals,
    Sample,
    Seen,
    SurvivalCurve,
    Tree,
)
from houdini.runs.model import Model
from houdini.synthesis.training.data import TrainingData, flat
from houdini.tasks.data.dataset import Dataset

_MOST_EFFECTS = 12
_MOST_LEVELS = 20
_EFFECT_POINTS, _EFFECT_ITEMS = 21, 400
_CURVE_POINTS = 120
_SAMPLES, _THUMBNAIL = 8, 128


@dataclass(frozen=True)
class Inspection:
    dataset: Dataset
    model: Model
    data: TrainingData
    pick: Population
    predictions: Tensor
    """The pick's, for all cases."""

    def diagnostics(
        self, programs: Sequence[Node], variables: Sequence[str], provenance: Provenance
    ) -> Diagnostics:
        """`variables` are those whose effects are wanted, the most wanted first."""
        outcome = self.model.outcome
        units = {
            "Real": ("Observed less predicted", f"Predicted {outcome.name}"),
            "Survival": ("Martingale residual", "Log hazard"),
        }
        as_classes = f"Observed less predicted, for {''.join(outcome.levels[-1:])}", "Probability"
        residual_unit, effect_unit = units.get(outcome.kind, as_classes)
        read = [n for n in variables if n in programs[0].reads and n in self.model.encodings]
        return Diagnostics(
            trees=list(map(_tree, programs)),
            residuals=list(self._residuals()),
            residual_unit=residual_unit,
            effects=list(map(self._effect, read[:_MOST_EFFECTS])),
            effect_unit=effect_unit,
            survival=list(self._survival()),
            samples=list(self._samples()),
            provenance=provenance,
        )

    @cached_property
    def _held_out(self) -> Indices:
        return np.union1d(self.dataset.split.validation, self.dataset.split.test)

    def _residuals(self) -> Iterator[Residuals]:
        environments, rows = self.dataset.environments, self._held_out
        residuals = self.data.residuals(self.predictions)[rows, -1]
        for code, name in enumerate(environments.names):
            if len(own := residuals[environments.codes[rows] == code]):
                quantiles = np.quantile(own, [0.05, 0.25, 0.5, 0.75, 0.95]).tolist()
                yield Residuals(
                    environment=name, rows=len(own), mean=own.mean(), quantiles=quantiles
                )

    @torch.no_grad()
    def _effect(self, name: str) -> Effect:
        data, encoding, outcome = self.data, self.model.encodings[name], self.model.outcome
        values = np.sort(np.argsort(encoding.shares)[-_MOST_LEVELS:]).astype(float)
        if encoding.kind == "Real":
            column = self.dataset.cohort.variables[name]
            ends = np.quantile(column.values[column.known], [0.02, 0.98])
            values = np.linspace(ends[0], ends[1], _EFFECT_POINTS)
        items = _EFFECT_ITEMS // (20 if data.layout.image_banks else 1)  # a CNN is slow
        inputs, means = data.inputs.take(data.some(data.split.seen, items)), []
        for code in encoding.encode(Column(name, encoding.kind, values, encoding.levels)):
            variables = inputs.variables.clone()
            variables[..., data.layout.places[name]] = torch.from_numpy(code).float()
            outputs = flat(self.pick.eval()(replace(inputs, variables=variables)), inputs)
            means.append(outputs.double().mean(dim=(0, 1)).numpy())
        series = outcome.mean + outcome.scale * np.array(means).T
        names = outcome.levels[-len(series) :] or (outcome.name,)
        return Effect(
            variable=name,
            numbers=[] if encoding.levels else values.tolist(),
            levels=[encoding.levels[int(place)] for place in values] if encoding.levels else [],
            predictions=dict(zip(names, series.tolist(), strict=True)),
        )

    def _survival(self) -> Iterator[SurvivalCurve]:
        """For thirds of the held-out rows, by their predicted risk."""
        cohort, outcome = self.dataset.cohort, self.data.outcome
        if cohort.events is None:
            return
        scores = self.predictions.double().numpy()
        is_cox = isinstance(outcome, SurvivalOutcome)
        risks: Floats = scores[:, 0] if is_cox else -scores @ np.arange(scores.shape[1])
        ordered = self._held_out[np.argsort(risks[self._held_out], kind="stable")]
        for label, rows in zip(("Low", "Middle", "High"), np.array_split(ordered, 3), strict=True):
            ends = cohort.outcome.values[rows]
            times, predicted = np.linspace(0, ends.max(), _CURVE_POINTS), None
            if self.model.hazards:
                predicted = self.model.hazards[0].survival(risks[rows], times).mean(axis=0).tolist()
            yield SurvivalCurve(
                label=f"{label} risk ({len(rows):,} rows)",
                times=times.tolist(),
                observed=kaplan_meier(ends, cohort.events[rows]).at(times).tolist(),
                predicted=predicted,
            )

    def _samples(self) -> Iterator[Sample]:
        dataset = self.dataset
        for name, images in dataset.images.items():
            structure = dataset.cohort.structures.get(name)
            table = structure.items if structure else dataset.cohort.table
            places = dataset.images_in(name, dataset.split.validation)
            places = places[:: max(1, len(places) // _SAMPLES)][:_SAMPLES]
            for place, pixels in zip(places.tolist(), images.pixels[places], strict=True):
                picture = Image.fromarray(
                    pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0)
                )
                picture.thumbnail((_THUMBNAIL, _THUMBNAIL))
                picture.save(png := io.BytesIO(), "png")
                yield Sample(
                    image=name,
                    place=table.where([place]),
                    png=base64.b64encode(png.getvalue()).decode(),
                    seen=[self._seen(v, place) for v in self.model.task.inputs[name].visible],
                )

    def _seen(self, name: str, row: int) -> Seen:
        encoding = self.model.encodings[name]
        code = self.data.inputs.variables[0, row, self.data.layout.places[name]].numpy()
        if encoding.kind == "Real":
            read = f"{encoding.mean + encoding.scale * code[0]:.3g}"
        else:
            read = encoding.levels[np.square(encoding.codes - code).sum(axis=1).argmin()]
        return Seen(variable=name, read=read, label=self.dataset.cohort.table.cells[name][row])


def _tree(node: Node) -> Tree:
    children = list(map(_tree, node.children))
    return Tree(label=node.name or show(node.term), type=show_type(node.type), children=children)
