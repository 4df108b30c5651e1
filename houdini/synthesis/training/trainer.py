"""Algorithm 1, for a whole population at once."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from houdini.common.progress import SILENT, Progress
from houdini.library.compiler import Population
from houdini.library.devices import on_device
from houdini.library.values import Batch, for_members
from houdini.synthesis.search.prefixes import is_frozen
from houdini.synthesis.training.data import TrainingData, flat, predict
from houdini.synthesis.training.objectives import Hyperparameters, gradient_penalty
from houdini.synthesis.training.optimiser import Optimiser
from houdini.tasks.spec.schema import TaskFile

_CHECKS = 20
_CHECK_ITEMS = 4096
_FEWEST_STEPS_BETWEEN_CHECKS, _FEWEST_STEPS_BETWEEN_SLOW_CHECKS = 4, 25
_BATCH_ITEMS = 4  # as a multiple of the batch size
_FEWEST_BATCH_ROWS = 4
_MOST_EPOCHS = 40
_FEWEST_IMAGE_UPDATES = 150


class Check(NamedTuple):
    step: int
    training: Tensor
    """Each member's mean loss on the pooled batches since the last check."""
    validation: Tensor


def train(
    population: Population,
    data: TrainingData,
    hyperparameters: Hyperparameters,
    steps: int,
    seed: int,
    progress: Progress = SILENT,
    checks: list[Check] | None = None,
) -> Tensor:
    """Train in place, and return each member's validation loss: infinite if it diverged.

    All members see the same batches, so their losses differ by their programs and not by luck.
    The course of the losses is appended to `checks`.
    """
    with on_device(population, data.device), threads_for(population):
        return _train(population, data, hyperparameters, steps, seed, progress, checks).cpu()


def _train(
    population: Population,
    data: TrainingData,
    hyperparameters: Hyperparameters,
    steps: int,
    seed: int,
    progress: Progress,
    checks: list[Check] | None,
) -> Tensor:
    trainer = _Trainer(population, data, hyperparameters)
    best = _BestWeights(population, data)
    if not trainer.optimiser.parameters:
        best.check()
        progress.advance(steps)
        return best.restore()
    population.train()
    interval, recent = max(math.ceil(steps / _CHECKS), _FEWEST_STEPS_BETWEEN_CHECKS), list[Tensor]()
    if data.inputs.structured:
        interval = max(interval, _FEWEST_STEPS_BETWEEN_SLOW_CHECKS)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        for step in range(steps):
            if not hyperparameters.as_published:
                trainer.optimiser.anneal(step, steps)
            recent.append(trainer.pooled_step())
            trainer.environment_step()
            if (is_last := step == steps - 1) or (step + 1) % interval == 0:
                losses = best.check(counts=is_last or not hyperparameters.as_published)
                if checks is not None:
                    checks.append(
                        Check(step + 1, torch.stack(recent).mean(dim=0).cpu(), losses.cpu())
                    )
                recent.clear()
            progress.advance()
    return best.restore()


def image_updates(spec: TaskFile, batches: float) -> int:
    """How often to update a network on pixels, whose training rows make that many batches."""
    enough = max(_FEWEST_IMAGE_UPDATES, math.ceil(_MOST_EPOCHS * batches))
    return min(spec.training.image_steps, enough)


def image_steps(data: TrainingData, spec: TaskFile) -> int:
    """The steps of Algorithm 1 for a program that trains a CNN. Each makes two updates."""
    batches = len(data.split.train) / _batch_rows(data, spec.training.images_at_once)
    return math.ceil(image_updates(spec, batches) / 2)


def _is_heavy(population: Population) -> bool:
    return any(node.reads_images and not is_frozen(node) for node, _ in population.networks)


def _batch_rows(data: TrainingData, batch_size: int) -> int:
    """Fewer where rows are long lists or large graphs."""
    fitting = max(_FEWEST_BATCH_ROWS, int(_BATCH_ITEMS * batch_size / data.items_in_a_row))
    return min(batch_size, fitting)


@contextmanager
def threads_for(population: Population) -> Iterator[None]:
    """Small dense layers gain nothing from threads, and lose much when the cores are busy."""
    threads = torch.get_num_threads()
    torch.set_num_threads(threads if _is_heavy(population) else 1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class _Trainer:
    def __init__(
        self, population: Population, data: TrainingData, hyperparameters: Hyperparameters
    ) -> None:
        self.population, self.data, self.hyperparameters = population, data, hyperparameters
        self.inputs, self.outcome = data.on_device
        self.optimiser = Optimiser(
            population, hyperparameters.learning_rate, hyperparameters.weight_decay
        )
        self.train_rows = torch.from_numpy(data.split.train)
        self.environments = data.training_rows_by_environment
        # An environment of a few rows would be learnt by heart if it came up as often as the rest.
        most = 1 if hyperparameters.as_published else hyperparameters.batch_size
        self.odds = torch.tensor([float(min(len(rows), most)) for rows in self.environments])
        self.k = hyperparameters.k * (
            1 if hyperparameters.as_published else self.spread(self.train_rows)
        )
        own_size = hyperparameters.image_batch_size if _is_heavy(population) else None
        self.batch_rows = _batch_rows(data, own_size or hyperparameters.batch_size)
        self.is_penalised = hyperparameters.penalty > 0 and len(data.scope.structured) < len(
            data.scope.variables
        )
        self.units = data.row_units.to(data.device) if hyperparameters.as_published else 1.0

    def pooled_step(self) -> Tensor:
        rows = self.batch(self.train_rows)
        predictions = self.predict(self.inputs.take(rows), rows)
        loss = self.outcome.loss(predictions, self.data.cases(rows))
        self.update(self.hyperparameters.pooled_weight * loss)
        return loss.detach()

    def environment_step(self) -> None:
        if not self.environments:  # the baseline gets as many updates
            self.pooled_step()
            return
        outcome, hyperparameters = self.outcome, self.hyperparameters
        rows = self.batch(self.environments[int(torch.multinomial(self.odds, 1))])
        inputs = self.inputs.take(rows)
        x = for_members(inputs.variables, self.population.members).contiguous().requires_grad_()
        predictions = self.predict(
            replace(inputs, variables=x) if self.is_penalised else inputs, rows
        )
        loss = hyperparameters.environment_weight * outcome.loss(predictions, self.data.cases(rows))
        if self.is_penalised:
            f = outcome.penalised(predictions, rows)
            loss = loss + hyperparameters.penalty * gradient_penalty(
                f, x, self.spread(rows), self.k, self.units
            )
        self.update(loss)

    def predict(self, inputs: Batch, rows: Tensor) -> Tensor:
        return self.data.at_cases(flat(self.population(inputs), inputs), rows)

    def batch(self, rows: Tensor) -> Tensor:
        return rows[torch.randint(len(rows), (self.batch_rows,))]

    def spread(self, rows: Tensor) -> float:
        """std(y), taken of the constant predictor's residuals so that every outcome has one."""
        return math.sqrt(self.data.constant_residuals[self.data.cases(rows)].var(dim=0).sum())

    def update(self, losses: Tensor) -> None:
        # Adam works element by element, so under a sum the members stay independent.
        self.optimiser.minimise(losses.sum())


class _BestWeights:
    """Each member's weights from the check at which its validation loss was lowest."""

    def __init__(self, population: Population, data: TrainingData) -> None:
        self.rows = data.some(data.split.validation, _CHECK_ITEMS)
        self.population, self.data = population, data
        self.weights = population.weights()
        self.losses = torch.full((population.members,), torch.inf).to(data.device)
        self.diverged = self.losses.isnan()

    def check(self, counts: bool = True) -> Tensor:
        data, rows, (inputs, outcome) = self.data, self.rows, self.data.on_device
        predictions = data.at_cases(predict(self.population, inputs, rows), rows)
        losses = outcome.loss(predictions, data.cases(rows))
        self.population.train()
        if not counts:
            return losses
        self.diverged |= ~losses.isfinite()
        better = losses < self.losses
        self.losses[better] = losses[better]
        for name, tensor in self.population.state_dict().items():
            self.weights[name][better] = tensor[better]
        return losses

    def restore(self) -> Tensor:
        self.population.load_state_dict(self.weights)
        return self.losses.masked_fill(self.diverged, torch.inf)
