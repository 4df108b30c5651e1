"""Fitting an image's CNN to the labels of its visible variables."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from houdini.common.pixels import at_once
from houdini.common.progress import Progress
from houdini.library.modules.image_encoder import ImageEncoder
from houdini.runs.model import Model
from houdini.runs.result import Reading
from houdini.synthesis.training.optimiser import Optimiser
from houdini.synthesis.training.trainer import image_updates
from houdini.tasks.data.dataset import Dataset

_WEIGHT_DECAY = 0.05
_PROBE_ROWS = 4000


class Labels:
    """One image's visible variables."""

    def __init__(self, dataset: Dataset, model: Model, name: str, progress: Progress) -> None:
        visible = model.task.images[name].visible
        numbers = [model.encodings[v].numbers(dataset.cohort.variables[v]) for v in visible]
        self.labels = torch.tensor(np.array(numbers)).float()
        self.pixels = dataset.images[name].pixels
        train, validation = (
            torch.from_numpy(dataset.images_in(name, rows))
            for rows in (dataset.split.train, dataset.split.validation)
        )
        for variable, known in zip(visible, self.labels[:, train].isfinite().any(1), strict=True):
            if not known:
                data = "no training row has both this label and an image. Label more rows."
                raise dataset.cohort.table.error(variable, None, data)
        self.train, validation = (
            rows[self.labels[:, rows].isfinite().any(dim=0)] for rows in (train, validation)
        )
        validation = validation if len(validation) else self.train
        self.validation = validation[:: math.ceil(len(validation) / _PROBE_ROWS)]
        self.batch_size, self.progress = model.task.training.images_at_once, progress
        self.updates = image_updates(model.task, len(self.train) / self.batch_size)

    def fit(self, reader: ImageEncoder, stage: str, rate: float, share: float = 1.0) -> None:
        steps = math.ceil(share * self.updates)
        self.progress.start(stage, steps)
        optimiser = Optimiser(reader, rate, _WEIGHT_DECAY)
        reader.train()
        for step in range(steps):
            optimiser.anneal(step, steps)
            batch = self.train[torch.randint(len(self.train), (self.batch_size,))]
            optimiser.minimise(self._loss(reader, batch) / len(batch))
            self.progress.advance()

    @torch.no_grad()
    def validation_loss(self, reader: ImageEncoder) -> float:
        batches = self.validation.split(at_once(self.pixels.shape))
        return sum(float(self._loss(reader.eval(), batch)) for batch in batches)

    def _loss(self, reader: ImageEncoder, rows: Tensor) -> Tensor:
        scores = reader.scores(torch.from_numpy(self.pixels[rows.numpy()]))
        parts = zip(scores, self.labels[:, rows], reader.codes, strict=True)
        return torch.stack([_label_loss(s, label, code is None) for s, label, code in parts]).sum()


def _label_loss(scores: Tensor, labels: Tensor, is_real: bool) -> Tensor:
    known = labels.isfinite()
    scores, labels = scores[known], labels[known]
    if is_real:
        return functional.huber_loss(scores[:, 0], labels, reduction="sum", delta=0.5)
    return functional.cross_entropy(scores, labels.long(), reduction="sum")


def readings(dataset: Dataset, model: Model, variables: Tensor) -> dict[str, Reading]:
    """How well each visible variable is read on the validation rows."""
    found = {}
    for image, declared in model.task.images.items():
        for name in declared.visible:
            encoding = model.encodings[name]
            labels = encoding.numbers(dataset.cohort.variables[name])
            rows = dataset.split.validation
            rows = rows[dataset.images[image].present[rows] & ~np.isnan(labels[rows])]
            if not len(rows):
                continue
            seen = variables[0, rows, model.layout.places[name]].double()
            if encoding.kind == "Real":
                error = encoding.scale * np.abs(seen[:, 0].numpy() - labels[rows]).mean()
                found[name] = Reading(image=image, measure="mean absolute error", value=error)
            else:
                nearest = torch.cdist(seen, torch.tensor(encoding.codes)).argmin(dim=1).numpy()
                accuracy = (nearest == labels[rows]).mean()
                found[name] = Reading(image=image, measure="accuracy", value=accuracy)
    return found
