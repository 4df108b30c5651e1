"""A reader that gives each class a generator, and says which best explains an image."""

import numpy as np
import torch
from scipy.special import log_softmax

from houdini.common.backbones import SYNTHESIS
from houdini.common.columns import Column, Floats, Indices
from houdini.common.encoding import Encoding
from houdini.common.thinning import thinned
from houdini.errors import listing
from houdini.language import types
from houdini.library.devices import on_device
from houdini.library.generative.synthesis import ClassCosts
from houdini.library.modules.image_encoder import ImageEncoder
from houdini.synthesis.perception.protocol import EncoderSource, FittedEncoder, free_names
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.training.generators import fit_generators
from houdini.synthesis.training.resumable import Fitter

_PRECISION = 150
_FEWEST_IMAGES, _MOST_CLASSES = 20, 50
_MOST_CALIBRATION_IMAGES = 3000
_DECLINED = 0.02  # the share of images like the validation rows' that may count as unexplained


class BySynthesis(EncoderSource):
    """For the image's one visible variable or, if it has none, for the outcome's classes."""

    def applies(self, image: str) -> bool:
        return self.model.task.images[image].reader == SYNTHESIS

    def fit(self, image: str, data: TrainingData) -> FittedEncoder:
        dataset, context, declared = self.dataset, self.context, self.model.task.images[image]
        cohort, stack = dataset.cohort, dataset.images[image].pixels
        column = (
            cohort.variables[min(declared.visible)] if declared.visible else cohort.outcome.column
        )
        encoding = Encoding.fit(column, dataset.split.train, may_flag=False)
        labels = encoding.numbers(column)
        train, validation = (
            rows[np.isfinite(labels[rows])]
            for rows in (
                dataset.images_in(image, r) for r in (data.split.train, data.split.validation)
            )
        )
        groups = [train[labels[train] == code] for code in range(len(encoding.levels))]
        self._check_sizes(column, encoding, groups, len(validation))

        encoder = ImageEncoder(types.dimensions(declared.parsed), [encoding], SYNTHESIS, False)
        costs = encoder.backbone.features
        assert isinstance(costs, ClassCosts)
        fitter = Fitter(context.seed, data.device, context.progress, context.checkpoints, [image])
        stage, steps = (
            f"Learning to draw each class of {image}",
            self.model.task.training.image_steps,
        )
        fit_generators(
            stage, costs.each(), stack, groups, fitter, precision=_PRECISION, most_steps=steps
        )
        context.progress.start(f"Reading {image} by synthesis", 1)
        with on_device(encoder, data.device):
            validation = thinned(validation, _MOST_CALIBRATION_IMAGES)
            found = encoder.embed(stack, validation).double().numpy()
            costs.limit.fill_(_limit(found.min(axis=1)))
            priors = np.log(encoding.shares)
            scale = _inverse_temperature(found, priors, labels[validation].astype(np.intp))
            layer = torch.tensor(np.c_[-scale * np.eye(len(priors)), priors])
            encoder.yield_variables([encoding], layer.float().to(data.device))
            features = self.features(encoder, image)
        context.progress.advance()
        if declared.visible:
            return FittedEncoder(encoder, features)
        named = encoding.model_copy(
            update={"name": free_names(self.model.task, f"{image}_class", 1)[0]}
        )
        return FittedEncoder(encoder, features, discovered=[named])

    def _check_sizes(
        self, column: Column, encoding: Encoding, groups: list[Indices], validation: int
    ) -> None:
        pairs = zip(encoding.levels, groups, strict=True)
        if scarce := [level for level, rows in pairs if len(rows) < _FEWEST_IMAGES]:
            problem = (
                f"{_FEWEST_IMAGES} training images a class, and lacks them for {listing(scarce)}"
            )
        elif not 2 <= len(groups) <= _MOST_CLASSES:
            problem = f"2 to {_MOST_CLASSES} classes, and has {len(groups)}"
        elif validation < _FEWEST_IMAGES:
            problem = f"{_FEWEST_IMAGES} labelled validation images, and has {validation}"
        else:
            return
        remedy = "Add images, merge classes, or leave out `reader`."
        raise self.dataset.cohort.table.error(
            column.name, None, f"analysis by synthesis needs {problem}. {remedy}"
        )


def _limit(costs: Floats) -> float:
    """A conformal bound. With too few images for one, it is the highest cost."""
    return float(np.sort(costs)[min(len(costs) - 1, int((1 - _DECLINED) * (len(costs) + 1)))])


def _inverse_temperature(costs: Floats, priors: Floats, labels: Indices) -> float:
    def loss(log_scale: float) -> float:
        chances = log_softmax(priors - np.exp(log_scale) * costs, axis=1)
        return -float(chances[np.arange(len(labels)), labels].mean())

    from scipy.optimize import minimize_scalar  # slow to import, and seldom needed

    return float(np.exp(minimize_scalar(loss, bounds=(-8, 1)).x))
