"""One reader for a row's several images, which learns their classes from the outcome alone.

The chance of an outcome is that of all the classes for which a rule gives it, as in DeepProbLog
(Manhaeve et al., 2018). Here the rule is not given: the likeliest few each train a reader.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from houdini.common.backbones import DEFAULT_BACKBONE
from houdini.common.columns import Floats, Indices
from houdini.common.encoding import Encoding
from houdini.common.thinning import thinned
from houdini.language.primitives import PRIMITIVES
from houdini.language.scope import Scalar, reference
from houdini.language.terms import Term
from houdini.language.types import dimensions
from houdini.library.image_bank import shifted
from houdini.library.modules.backbones import FRESH_RATE
from houdini.library.modules.image_encoder import ImageEncoder
from houdini.library.weights import Weights, with_prefix, without_prefix
from houdini.runs.checkpoints import digest
from houdini.runs.model import Model
from houdini.synthesis.context import RunContext
from houdini.synthesis.perception.protocol import FittedEncoder, free_names
from houdini.synthesis.perception.rules import Rule, likely_rules
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.training.objectives import ModelObjective, Sampler, Update
from houdini.synthesis.training.optimiser import Optimiser
from houdini.synthesis.training.trainer import image_updates, optimise
from houdini.tasks.data.dataset import Dataset

_MOST_IMAGES, _ROWS_A_VALUE, _MOST_TRIALS, _MOST_JUDGED = 3, 5, 6, 1000
_TRIAL_SHARE, _WEIGHT_DECAY, _SHARPNESS = 0.2, 0.05, 50
_CONVINCING = 0.8  # of the validation rows that the commonest outcome gets wrong
_LEARNT = 0.5


def shared_reader(
    dataset: Dataset, model: Model, data: TrainingData, context: RunContext
) -> tuple[dict[str, FittedEncoder], list[Term]]:
    """Each image's encoder and the rule, or nothing if no rule of classes gives the outcome."""
    images, numbers = list(model.task.inputs), _outcome_as_numbers(dataset)
    if numbers is None or not _are_alike(dataset, model):
        return {}, []
    values, counts = np.unique(numbers[dataset.split.train], return_counts=True)
    if not 2 < len(values) <= counts.sum() / _ROWS_A_VALUE:
        return {}, []
    names = [free_names(model.task, f"{image}_class", 1)[0] for image in images]
    rules = likely_rules([reference(name, PRIMITIVES) for name in names], values, counts)
    if not rules:
        return {}, []
    trainer = _Trainer(dataset, model, context, numbers, values, data.device)
    stored = context.checkpoints.tensors(digest("shared reader"), lambda: trainer.best(rules))
    if not stored:
        return {}, []
    rule = rules[int(stored["rule"])]
    encoder = trainer.new_encoder(rule)
    encoder.load_state_dict(without_prefix("reader.", stored))
    fitted = {}
    for image, name in zip(images, names, strict=True):
        features = encoder.read(dataset.images[image].pixels, np.arange(len(numbers)))
        fitted[image] = FittedEncoder(encoder, features, discovered=[_encoding(name, rule)])
    return fitted, [rule.term]


def _are_alike(dataset: Dataset, model: Model) -> bool:
    """Whether the inputs are a few unlabelled images of one shape, for a free search to read."""
    spec, search = model.task, model.task.search
    is_free = not (search.sketch or search.program or search.primitives or model.has_image_modules)
    return (
        is_free
        and 1 < len(spec.images) == len(spec.inputs) <= _MOST_IMAGES
        and len({image.parsed for image in spec.images.values()}) == 1
        and not any(image.visible or image.reader for image in spec.images.values())
        and all(images.present.all() for images in dataset.images.values())
    )


def _outcome_as_numbers(dataset: Dataset) -> Floats | None:
    column, target = dataset.cohort.outcome.column, dataset.cohort.task.spec.target
    if target.kind in ("Real", "Count"):
        return column.values
    numbers = Scalar(column.kind, column.levels).numbers
    has_numbers = numbers and target.kind in ("Category", "Ordinal") and not target.event
    return np.array(numbers)[column.values.astype(np.intp)] if has_numbers else None


def _encoding(name: str, rule: Rule) -> Encoding:
    levels = tuple(map(str, rule.classes))
    return Encoding(
        name=name, kind="Ordinal", levels=levels, shares=(1 / len(levels),) * len(levels)
    )


class _Trainer(ModelObjective[ImageEncoder]):
    def __init__(
        self,
        dataset: Dataset,
        model: Model,
        context: RunContext,
        numbers: Floats,
        values: Floats,
        device: torch.device,
    ) -> None:
        self.model, self.progress, self.device = model, context.progress, device
        self.stacks = [dataset.images[name].pixels for name in model.task.inputs]
        places = np.where(np.isin(numbers, values), np.searchsorted(values, numbers), len(values))
        self.places, self.judged = places, thinned(dataset.split.validation, _MOST_JUDGED)
        self.sampler = Sampler(
            torch.from_numpy(dataset.split.train), model.task.training.images_at_once
        )
        self.steps = image_updates(model.task, len(dataset.split.train) / self.sampler.batch_size)
        self.table = torch.zeros(0)

    def new_encoder(self, rule: Rule, pretrained: bool = False) -> ImageEncoder:
        shape = dimensions(next(iter(self.model.task.inputs.values())).parsed)
        is_frozen = pretrained and self.model.task.training.freeze_backbone
        return ImageEncoder(
            shape, [_encoding("", rule)], self.model.backbone, pretrained, is_frozen
        )

    def best(self, rules: list[Rule]) -> Weights:
        """Rules take turns, since a reader can also settle on classes in the wrong order."""
        trials = []
        for index in (trial % len(rules) for trial in range(_MOST_TRIALS)):
            encoder = self.new_encoder(rules[index], pretrained=True).to(self.device)
            gain = self._fit(encoder, rules[index], f"Trying {rules[index].term}", _TRIAL_SHARE)
            trials.append((gain, index, encoder))
            if gain > _CONVINCING:
                break
        gain, index, encoder = max(trials, key=lambda trial: trial[0])
        if gain < _LEARNT / 2:
            return {}
        if self._fit(encoder, rules[index], "Learning to read the classes", 1.0) < _LEARNT:
            return {}
        with torch.no_grad():  # so that the likeliest class gets all the weight
            for parameter in encoder.backbone.last.parameters():
                parameter.mul_(_SHARPNESS)
        return with_prefix("reader.", encoder.cpu().state_dict()) | {"rule": torch.tensor(index)}

    def updates(self, model: ImageEncoder, sampler: Sampler) -> Iterator[Update]:
        rows = sampler.pooled().numpy()
        pixels = torch.cat([torch.from_numpy(stack[rows]).float() for stack in self.stacks])
        is_frozen = self.model.task.training.freeze_backbone
        (scores,) = model.scores(pixels if is_frozen else shifted(pixels))
        joint, *others = scores.softmax(dim=1).split(len(rows))
        for chances in others:
            joint = (joint[:, :, None] * chances[:, None]).flatten(1)
        gives = self.table == torch.from_numpy(self.places[rows])[:, None]
        loss = -((joint * gives).sum(dim=1) + 1e-6).log().mean()[None]
        yield Update(loss, loss)

    def _fit(self, encoder: ImageEncoder, rule: Rule, stage: str, share: float) -> float:
        """Train it, and give the share of a guess's validation errors that it avoids."""
        self.table, steps = torch.from_numpy(rule.table.ravel()), math.ceil(share * self.steps)
        self.progress.start(stage, steps)
        muon = encoder.backbone.name == DEFAULT_BACKBONE
        optimiser = Optimiser(encoder, FRESH_RATE, _WEIGHT_DECAY, muon)
        optimise(encoder, self, self.sampler, optimiser, steps, self.progress)
        classes = tuple(self._classes(encoder, index) for index in range(len(self.stacks)))
        observed = self.places[self.judged]
        guessed = np.bincount(observed).max() / len(observed)
        return float(((rule.table[classes] == observed).mean() - guessed) / max(1 - guessed, 1e-9))

    def _classes(self, encoder: ImageEncoder, image: int) -> Indices:
        last = encoder.backbone.last
        scores: Tensor = last(encoder.embed(self.stacks[image], self.judged).to(last.weight))
        return scores.argmax(dim=1).cpu().numpy()
