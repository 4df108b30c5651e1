"""Fitting an image encoder to the labels of the image's visible variables."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from houdini.common.backbones import DEFAULT_BACKBONE
from houdini.common.pixels import images_per_batch
from houdini.common.progress import Progress
from houdini.common.thinning import thinned
from houdini.library.modules.backbones import FRESH_RATE
from houdini.library.modules.image_encoder import ImageEncoder
from houdini.library.weights import Weights, with_prefix, without_prefix
from houdini.runs.checkpoints import digest
from houdini.runs.encoder import new_image_encoder
from houdini.runs.model import Model
from houdini.synthesis.perception.protocol import EncoderSource, FittedEncoder
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.training.objectives import ModelObjective, Sampler, Update
from houdini.synthesis.training.optimiser import Optimiser
from houdini.synthesis.training.trainer import image_updates, optimise
from houdini.tasks.data.dataset import Dataset

_WEIGHT_DECAY = 0.05
_STEPS_NEVER_HALVED = 800
_MOST_VALIDATION_IMAGES = 4000


class LabelObjective(ModelObjective[ImageEncoder]):
    """The summed loss of one image's visible variables, on the rows that have labels."""

    def __init__(self, dataset: Dataset, model: Model, image: str) -> None:
        visible = model.task.images[image].visible
        numbers = [model.encodings[v].numbers(dataset.cohort.variables[v]) for v in visible]
        self.labels = torch.tensor(np.array(numbers)).float()
        self.pixels = dataset.images[image].pixels
        train, validation = (
            torch.from_numpy(dataset.images_in(image, rows))
            for rows in (dataset.split.train, dataset.split.validation)
        )
        for variable, known in zip(visible, self.labels[:, train].isfinite().any(1), strict=True):
            if not known:
                problem = "no training row has both this label and an image. Label more rows."
                raise dataset.cohort.table.error(variable, None, problem)
        train, validation = (
            rows[self.labels[:, rows].isfinite().any(dim=0)] for rows in (train, validation)
        )
        validation = validation if len(validation) else train
        self.validation = torch.from_numpy(thinned(validation.numpy(), _MOST_VALIDATION_IMAGES))
        self.sampler = Sampler(train, model.task.training.images_at_once)
        self.steps = image_updates(model.task, len(train) / self.sampler.batch_size)

    def updates(self, model: ImageEncoder, sampler: Sampler) -> Iterator[Update]:
        rows = sampler.pooled()
        loss = self._loss(model, rows)[None] / len(rows)
        yield Update(loss, loss)

    def fit(
        self, encoder: ImageEncoder, rate: float, stage: str, progress: Progress, share: float = 1.0
    ) -> None:
        """Train the encoder in place, for that share of the steps."""
        muon = encoder.backbone.name == DEFAULT_BACKBONE  # the others are tuned for Adam
        # In a long training, Muon gets as far as Adam in half as many steps.
        most = max(_STEPS_NEVER_HALVED, self.steps / 2) if muon else math.inf
        steps = math.ceil(share * min(self.steps, most))
        progress.start(stage, steps)
        optimiser = Optimiser(encoder, rate, _WEIGHT_DECAY, muon)
        optimise(encoder, self, self.sampler, optimiser, steps, progress)

    @torch.no_grad()
    def validation_loss(self, encoder: ImageEncoder) -> float:
        batches = self.validation.split(images_per_batch(self.pixels.shape))
        return sum(float(self._loss(encoder.eval(), batch)) for batch in batches)

    def _loss(self, encoder: ImageEncoder, rows: Tensor) -> Tensor:
        scores = encoder.scores(torch.from_numpy(self.pixels[rows.numpy()]))
        parts = zip(scores, self.labels[:, rows], encoder.codes, strict=True)
        return torch.stack([_label_loss(s, label, code is None) for s, label, code in parts]).sum()


class FromLabels(EncoderSource):
    """Trains a fresh encoder on the labels. Other runs on the same images can share it."""

    def applies(self, image: str) -> bool:
        return bool(self.model.task.images[image].visible)

    def fit(self, image: str, data: TrainingData) -> FittedEncoder:
        model, progress = self.model, self.context.progress
        objective = LabelObjective(self.dataset, model, image)

        def fitted() -> Weights:
            encoder = new_image_encoder(model, image, model.backbone, pretrained=True)
            objective.fit(
                encoder.to(data.device), FRESH_RATE, f"Learning to read {image}", progress
            )
            features = self.features(encoder, image)
            return with_prefix("reader.", encoder.cpu().state_dict()) | {"seen": features}

        sampler, visible = objective.sampler, model.task.images[image].visible
        key = digest(
            digest(*self.fingerprints.of_images(image)),
            objective.labels.numpy(),
            sampler.rows.numpy(),
            [model.encodings[variable] for variable in visible],
            (model.backbone, objective.steps, sampler.batch_size, torch.initial_seed()),
            model.task.training.freeze_backbone,
        )
        stored = self.context.shared.tensors(key, fitted)
        encoder = new_image_encoder(model, image, model.backbone)
        encoder.load_state_dict(without_prefix("reader.", stored))
        return FittedEncoder(encoder, stored["seen"])


def _label_loss(scores: Tensor, labels: Tensor, is_real: bool) -> Tensor:
    known = labels.isfinite()
    scores, labels = scores[known], labels[known]
    if is_real:
        return functional.huber_loss(scores[:, 0], labels, reduction="sum", delta=0.5)
    return functional.cross_entropy(scores, labels.long(), reduction="sum")
