"""Thumbnails of validation images, for the report."""

from collections.abc import Iterator, Sequence

import numpy as np

from houdini.common.columns import Indices
from houdini.common.pixels import thumbnail
from houdini.common.thinning import thinned
from houdini.runs.diagnostics import Extremes, Seen, Thumbnail
from houdini.runs.model import Model
from houdini.synthesis.training.data import TrainingData
from houdini.tasks.data.dataset import Dataset

_SAMPLES = 8


def samples(dataset: Dataset, model: Model, data: TrainingData) -> Iterator[Thumbnail]:
    """Some images of each input, with what its encoder reads from them."""

    def reading(name: str, row: int) -> Seen:
        encoding = model.encodings[name]
        (number,) = encoding.decode(
            data.inputs.variables[0, [row], data.layout.slices[name]].numpy()
        )
        in_units = f"{encoding.mean + encoding.scale * number:.3g}"
        read = in_units if encoding.kind == "Real" else encoding.levels[int(number)]
        return Seen(variable=name, read=read, label=dataset.cohort.table.cells[name][row])

    for name in (name for name in dataset.images if not model.is_discovered(name)):
        indices = dataset.images_in(name, dataset.split.validation)
        for index in thinned(indices, _SAMPLES).tolist():
            seen = [reading(variable, index) for variable in model.task.inputs[name].visible]
            yield _sample(dataset, name, index, seen)


def extremes(dataset: Dataset, model: Model, data: TrainingData) -> Iterator[Extremes]:
    """For each discovered variable, the images with its highest and its lowest values."""

    def of(image: str, rows: Indices) -> list[Thumbnail]:
        return [_sample(dataset, image, row) for row in rows[:_SAMPLES].tolist()]

    for image in filter(model.is_discovered, model.task.images):
        rows = dataset.images_in(image, dataset.split.validation)
        for name in model.scope.visible[image]:
            values = data.inputs.variables[0, rows, data.layout.slices[name].start].numpy()
            rising = rows[np.argsort(values.round(2), kind="stable")]
            yield Extremes(variable=name, highest=of(image, rising[::-1]), lowest=of(image, rising))


def _sample(dataset: Dataset, name: str, index: int, seen: Sequence[Seen] = ()) -> Thumbnail:
    structure = dataset.cohort.structures.get(name)
    table = structure.items if structure else dataset.cohort.table
    png = thumbnail(dataset.images[name].pixels[np.array([index])][0])
    return Thumbnail(image=name, place=table.where([index]), png=png, seen=list(seen))
