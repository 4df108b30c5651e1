"""Building the contents of `diagnostics.json`: the top program's residuals, effects, samples."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from houdini.causal.records import Causes
from houdini.common.columns import Column, Indices
from houdini.language.printer import show, show_type
from houdini.language.registry import Node
from houdini.library.compiler import Population
from houdini.library.forward import flat_outputs
from houdini.runs.diagnostics import Diagnostics, Effect, Provenance, Residuals, Sample, Seen, Tree
from houdini.runs.model import Model
from houdini.synthesis.scheduling.candidates import Finalist
from houdini.synthesis.training.data import TrainingData
from houdini.tasks.data.dataset import Dataset

_MOST_EFFECTS = 12
_MOST_LEVELS = 20
_EFFECT_POINTS, _EFFECT_ITEMS, _EFFECT_IMAGES = 21, 400, 20
_SAMPLES, _THUMBNAIL = 8, 128


def compute_diagnostics(
    dataset: Dataset,
    model: Model,
    data: TrainingData,
    finalists: Sequence[Finalist],
    causes: Causes,
    provenance: Provenance,
) -> Diagnostics:
    """Compute the data for the report's figures. `finalists` are given best first."""
    best, predictions = finalists[0].predictor, finalists[0].predictions.mean(dim=0)
    held_out = np.union1d(dataset.split.validation, dataset.split.test)
    by_interest = dict.fromkeys([*causes.certified, *causes.plausible, *(causes.gradients or ())])
    variables_read = [
        name for name in by_interest if name in best.program.reads and name in model.encodings
    ]
    population = best.population(data.layout).eval()
    residual_unit, effect_unit = data.outcome.units(model.outcome)
    hazard = model.hazards[0] if model.hazards else None
    return Diagnostics(
        trees=[_tree(finalist.candidate.program) for finalist in finalists],
        residuals=list(_residuals(data, predictions, held_out)),
        residual_unit=residual_unit,
        effects=[
            _effect(dataset.cohort.variables[name], population, model, data)
            for name in variables_read[:_MOST_EFFECTS]
        ],
        effect_unit=effect_unit,
        survival=data.outcome.survival_curves(predictions.double().numpy(), held_out, hazard),
        samples=list(_samples(dataset, model, data)),
        provenance=provenance,
    )


def _tree(node: Node) -> Tree:
    node = node.written
    children = list(map(_tree, node.children))
    return Tree(label=node.name or show(node.term), type=show_type(node.type), children=children)


def _residuals(data: TrainingData, predictions: Tensor, rows: Indices) -> Iterator[Residuals]:
    residuals, codes = data.residuals(predictions)[rows, -1], data.environments.codes[rows]
    for code, name in enumerate(data.environments.names):
        if len(in_environment := residuals[codes == code]):
            quantiles = np.quantile(in_environment, [0.05, 0.25, 0.5, 0.75, 0.95]).tolist()
            yield Residuals(
                environment=name,
                rows=len(in_environment),
                mean=in_environment.mean(),
                quantiles=quantiles,
            )


@torch.no_grad()
def _effect(column: Column, population: Population, model: Model, data: TrainingData) -> Effect:
    """The partial dependence of the prediction on one variable."""
    encoding = model.encodings[column.name]
    values = np.sort(np.argsort(encoding.shares)[-_MOST_LEVELS:]).astype(float)
    if encoding.kind == "Real":
        ends = np.quantile(column.values[column.known], [0.02, 0.98])
        values = np.linspace(ends[0], ends[1], _EFFECT_POINTS)
    items = _EFFECT_IMAGES if data.layout.image_banks else _EFFECT_ITEMS
    batch, means = data.inputs.take(data.subsample(data.split.non_test, items)), []
    for code in encoding.encode(Column(column.name, encoding.kind, values, encoding.levels)):
        variables = batch.variables.clone()
        variables[..., data.layout.slices[column.name]] = torch.from_numpy(code).float()
        outputs = flat_outputs(population(replace(batch, variables=variables, raw=None)), batch)
        means.append(data.defined(outputs).double().mean(dim=(0, 1)).numpy())
    series = data.outcome.to_units(model.outcome, np.array(means).T)
    names = model.outcome.levels[-len(series) :] or (model.outcome.name,)
    return Effect(
        variable=column.name,
        numbers=[] if encoding.levels else values.tolist(),
        levels=[encoding.levels[int(index)] for index in values] if encoding.levels else [],
        predictions=dict(zip(names, series.tolist(), strict=True)),
    )


def _samples(dataset: Dataset, model: Model, data: TrainingData) -> Iterator[Sample]:
    """Thumbnails of some validation images, with what their encoders read from them."""

    def reading(name: str, row: int) -> Seen:
        encoding = model.encodings[name]
        (number,) = encoding.decode(
            data.inputs.variables[0, [row], data.layout.slices[name]].numpy()
        )
        in_units = f"{encoding.mean + encoding.scale * number:.3g}"
        read = in_units if encoding.kind == "Real" else encoding.levels[int(number)]
        return Seen(variable=name, read=read, label=dataset.cohort.table.cells[name][row])

    for name, images in dataset.images.items():
        structure = dataset.cohort.structures.get(name)
        table = structure.items if structure else dataset.cohort.table
        indices = dataset.images_in(name, dataset.split.validation)
        indices = indices[:: max(1, len(indices) // _SAMPLES)][:_SAMPLES]
        for index, pixels in zip(indices.tolist(), images.pixels[indices], strict=True):
            picture = Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))
            picture.thumbnail((_THUMBNAIL, _THUMBNAIL))
            picture.save(png := io.BytesIO(), "png")
            yield Sample(
                image=name,
                place=table.where([index]),
                png=base64.b64encode(png.getvalue()).decode(),
                seen=[reading(variable, index) for variable in model.task.inputs[name].visible],
            )
