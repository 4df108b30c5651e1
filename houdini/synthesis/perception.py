"""Training each image's CNN once, so that every candidate shares its cached outputs."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from houdini.errors import HoudiniError
from houdini.language.checker import check
from houdini.library.compiler import Population
from houdini.library.layers import OneByOne
from houdini.library.readers import Reader
from houdini.library.values import Inputs
from houdini.synthesis.model import Model
from houdini.synthesis.objective import Recipe
from houdini.synthesis.optimiser import Optimiser
from houdini.synthesis.problem import Problem
from houdini.synthesis.progress import Progress
from houdini.synthesis.proposals import reading_everything
from houdini.synthesis.records import Reading
from houdini.synthesis.seeds import seed_for
from houdini.synthesis.training import train
from houdini.tasks.dataset import Dataset

_BATCH = 64
_LEARNING_RATE = 0.005
_WEIGHT_DECAY = 0.05
_MOST_EPOCHS = 40
_FEWEST_STEPS = 150


def train_readers(
    dataset: Dataset, model: Model, problem: Problem, recipe: Recipe, seed: int, progress: Progress
) -> dict[str, Reader]:
    """Train a reader for each image, and fill what it sees into the problem's variables."""
    readers = {}
    # Labelled images first: the others learn what those and the columns leave unexplained.
    for name, image in sorted(model.task.images.items(), key=lambda item: not item[1].visible):
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed_for(seed, "reader", name))
            reader = readers[name] = model.new_reader(name)
            if image.visible:
                _fit_to_labels(reader, name, dataset, model, progress)
            else:
                _fit_to_outcome(reader, name, dataset, problem, recipe, progress)
        model.read_into(problem.inputs.variables, name, reader, dataset.images[name])
        if not problem.inputs.variables[0, dataset.split.seen].isfinite().all():
            raise HoudiniError(
                f"{dataset.cohort.task.path}: the CNN for '{name}' diverged. Check its labels for "
                "extreme values, or lower learning_rate under [training]."
            )
    return readers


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


def _updates(dataset: Dataset, rows: int) -> int:
    enough = max(_FEWEST_STEPS, math.ceil(_MOST_EPOCHS * rows / _BATCH))
    return min(dataset.cohort.task.spec.training.image_steps, enough)


def _fit_to_labels(
    reader: Reader, name: str, dataset: Dataset, model: Model, progress: Progress
) -> None:
    images, visible = dataset.images[name], model.task.images[name].visible
    numbers = [model.encodings[v].numbers(dataset.cohort.variables[v]) for v in visible]
    labels, pixels = torch.tensor(np.array(numbers)).float(), torch.from_numpy(images.pixels)
    rows = torch.from_numpy(dataset.split.train[images.present[dataset.split.train]])
    for variable, known in zip(visible, labels[:, rows].isfinite().any(dim=1), strict=True):
        if not known:
            problem = "no training row has both this label and an image. Label more rows."
            raise dataset.cohort.table.error(variable, None, problem)
    rows = rows[labels[:, rows].isfinite().any(dim=0)]
    steps = _updates(dataset, len(rows))
    progress.start(f"Learning to read {name}", steps)
    optimiser = Optimiser(reader, _LEARNING_RATE, _WEIGHT_DECAY)
    reader.train()
    for step in range(steps):
        optimiser.anneal(step, steps)
        batch = rows[torch.randint(len(rows), (_BATCH,))]
        parts = zip(reader.scores(pixels[batch]), labels[:, batch], reader.codes, strict=True)
        losses = [_label_loss(scores, label, code is None) for scores, label, code in parts]
        optimiser.minimise(torch.stack(losses).sum())
        progress.advance()


def _label_loss(scores: Tensor, labels: Tensor, is_real: bool) -> Tensor:
    known = labels.isfinite()
    scores, labels = scores[known], labels[known]
    if is_real:
        return functional.huber_loss(scores[:, 0], labels, reduction="sum", delta=0.5) / len(known)
    return functional.cross_entropy(scores, labels.long(), reduction="sum") / len(known)


def _fit_to_outcome(
    reader: Reader,
    name: str,
    dataset: Dataset,
    problem: Problem,
    recipe: Recipe,
    progress: Progress,
) -> None:
    """Train `mlp(concat(cnn(image), …))` end to end, and keep its CNN."""
    pixels = torch.from_numpy(dataset.images[name].pixels)
    visible = {image: seen for image, seen in problem.scope.visible.items() if image != name}
    scope = replace(problem.scope, visible=visible)
    inputs = Inputs(
        problem.inputs.variables, {**problem.inputs.opaque, name: pixels.flatten(1)[None]}
    )
    seed = int(torch.randint(2**62, ()))
    pilot = Population([check(reading_everything(scope), scope)], [seed], problem.layout)
    steps = math.ceil(_updates(dataset, len(dataset.split.train)) / 2)  # a step makes two updates
    progress.start(f"Learning to read {name}, end to end", steps)
    recipe = replace(recipe, learning_rate=recipe.learning_rate / 4, batch_size=_BATCH)
    train(pilot, replace(problem, scope=scope, inputs=inputs), recipe, steps, seed, progress)
    (stack,) = (module for module in pilot.modules() if isinstance(module, OneByOne))
    reader.backbone.load_state_dict(stack.member(0))
    rows = dataset.split.train[dataset.images[name].present[dataset.split.train]]
    features = reader.read(pixels[rows], torch.ones(len(rows)))
    reader.centre.copy_(features.mean(dim=0))
    reader.scale.copy_(features.var(dim=0).sum().sqrt().clamp(min=1e-6))
