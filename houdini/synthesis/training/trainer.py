"""The one training loop, and its use on a population of programs."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from houdini.common.choices import imported
from houdini.common.progress import SILENT, Progress
from houdini.language import types
from houdini.language.queries import is_frozen
from houdini.library.compiler import Population
from houdini.library.devices import on_device, seeded
from houdini.library.forward import predict
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.training.hyperparameters import Hyperparameters
from houdini.synthesis.training.objectives import ModelObjective, Sampler
from houdini.synthesis.training.optimiser import Optimiser
from houdini.tasks.spec.schema import TaskFile

_Model = TypeVar("_Model", bound=nn.Module)

_EVALUATIONS = 20
_EVALUATION_ITEMS = 4096
_SHORTEST_INTERVAL, _SHORTEST_STRUCTURED_INTERVAL = 4, 25  # steps between evaluations
_BATCH_ITEMS = 4  # as a multiple of the batch size
_FEWEST_BATCH_ROWS, _FEWEST_BAGS = 4, 16  # a bag's items say less than a list's
_MOST_EPOCHS = 40
_FEWEST_IMAGE_UPDATES = 150


class Evaluation(NamedTuple):
    """A point on the members' training curves. Both losses are `[members]`."""

    step: int
    training: Tensor
    """The mean over the steps since the last evaluation."""
    validation: Tensor


class TrainingResult(NamedTuple):
    """The result of training a population: its final losses and its training curves."""

    losses: Tensor
    """`[members]`: the validation loss of the weights that are kept, infinite if it diverged."""
    evaluations: list[Evaluation]


def optimise(
    model: _Model,
    objective: ModelObjective[_Model],
    sampler: Sampler,
    optimiser: Optimiser,
    steps: int,
    progress: Progress,
    anneals: bool = True,
    after_step: Callable[[int, Tensor], None] | None = None,
    span: slice = slice(None),
) -> None:
    """Train the model in place, for a `span` of the steps.

    `after_step` gets the step count and that step's loss.
    """
    model.train()
    for step in range(steps)[span]:
        if anneals:
            optimiser.anneal(step, steps)
        losses = []
        for update in objective.updates(model, sampler):
            # Adam works element by element, so under a sum the members stay independent.
            optimiser.minimise(update.minimised.sum())
            losses.append(update.loss.detach())
        if after_step:
            after_step(step + 1, losses[0])
        progress.advance()


def train(
    population: Population,
    data: TrainingData,
    hyperparameters: Hyperparameters,
    steps: int,
    seed: int,
    progress: Progress = SILENT,
    curve: bool = True,
) -> TrainingResult:
    """Train a population in place, under the objective that the hyperparameters name.

    All members see the same batches, so their losses differ by their programs and not by luck.
    Without a `curve`, they are evaluated only at the end.
    """
    with on_device(population, data.device), threads_for(population):
        optimiser = Optimiser(
            population, hyperparameters.learning_rate, hyperparameters.weight_decay
        )
        keeps_best, evaluations = hyperparameters.keeps_best_weights, _EVALUATIONS if curve else 1
        validation = _Validation(population, data, steps, keeps_best, evaluations)
        if not optimiser.parameters:
            progress.advance(steps)
            return TrainingResult(validation.evaluate().nan_to_num(torch.inf, torch.inf).cpu(), [])
        objective = imported(hyperparameters.objective)(data, hyperparameters)
        sampler = _sampler(data, hyperparameters, _trains_images(population))
        with seeded(seed, data.device):
            optimise(
                population,
                objective,
                sampler,
                optimiser,
                steps,
                progress,
                hyperparameters.anneals,
                validation.after_step,
            )
        return TrainingResult(validation.restore().cpu(), validation.evaluations)


def image_updates(spec: TaskFile, batches: float) -> int:
    """The number of updates for an image network whose epoch has that many batches."""
    enough = max(_FEWEST_IMAGE_UPDATES, math.ceil(_MOST_EPOCHS * batches))
    return min(spec.training.image_steps, enough)


def image_steps(data: TrainingData, spec: TaskFile) -> int:
    """The steps of Algorithm 1 for a program that trains a CNN. Each makes two updates."""
    batches = len(data.split.train) / _batch_rows(data, spec.training.images_at_once)
    return math.ceil(image_updates(spec, batches) / 2)


def _batch_rows(data: TrainingData, batch_size: int) -> int:
    """The rows in a batch: fewer than `batch_size` where rows are long lists or large graphs."""
    has_bags = any(map(types.is_bag, data.scope.inputs.values()))
    fitting = max(
        _FEWEST_BAGS if has_bags else _FEWEST_BATCH_ROWS,
        int(_BATCH_ITEMS * batch_size / data.mean_items_per_row),
    )
    return min(batch_size, fitting)


@contextmanager
def threads_for(population: Population) -> Iterator[None]:
    """Limit torch to one thread, unless the population trains an image network.

    Small dense layers gain nothing from threads, and lose much when the cores are busy.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(threads if _trains_images(population) else 1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _trains_images(population: Population) -> bool:
    return any(node.reads_images and not is_frozen(node) for node, _ in population.networks)


def _sampler(data: TrainingData, hyperparameters: Hyperparameters, for_pixels: bool) -> Sampler:
    size, environments = hyperparameters.batch_size, data.training_rows_by_environment
    cap = size // hyperparameters.merged if hyperparameters.downweights_small_environments else 1
    return Sampler(
        torch.from_numpy(data.split.train),
        _batch_rows(data, (hyperparameters.image_batch_size if for_pixels else None) or size),
        environments,
        torch.tensor([float(min(len(rows), cap)) for rows in environments]),
    )


class _Validation:
    """Evaluates a population at intervals, and keeps each member's best weights or its last."""

    def __init__(
        self, population: Population, data: TrainingData, steps: int, keeps_best: bool, count: int
    ) -> None:
        self.population = population
        self.data = data
        self.steps = steps
        self.keeps_best = keeps_best
        shortest = _SHORTEST_STRUCTURED_INTERVAL if data.inputs.structured else _SHORTEST_INTERVAL
        self.interval = max(math.ceil(steps / count), shortest)
        self.rows = data.subsample(data.split.validation, _EVALUATION_ITEMS)
        self.weights = population.weights()
        self.losses = torch.full((population.members,), torch.inf).to(data.device)
        self.diverged = self.losses.isnan()
        self.recent: list[Tensor] = []
        self.evaluations: list[Evaluation] = []

    def after_step(self, step: int, loss: Tensor) -> None:
        self.recent.append(loss)
        if step % self.interval and step < self.steps:
            return
        losses = self.evaluate()
        if self.keeps_best or step == self.steps:
            self._keep_improvements(losses)
        training = torch.stack(self.recent).mean(dim=0)
        self.evaluations.append(Evaluation(step, training.cpu(), losses.cpu()))
        self.recent.clear()

    def evaluate(self) -> Tensor:
        """`[members]`: the validation losses of the present weights."""
        data, rows = self.data, self.rows
        predictions = data.at_cases(predict(self.population, data.device_inputs, rows), rows)
        self.population.train()
        return data.loss(predictions, rows).float()  # a formula's is in double precision

    def restore(self) -> Tensor:
        """Load the kept weights, and return their losses."""
        self.population.load_state_dict(self.weights)
        return self.losses.masked_fill(self.diverged, torch.inf)

    def _keep_improvements(self, losses: Tensor) -> None:
        self.diverged |= ~losses.isfinite()
        better = losses < self.losses
        self.losses[better] = losses[better]
        for name, tensor in self.population.state_dict().items():
            self.weights[name][better] = tensor[better]
