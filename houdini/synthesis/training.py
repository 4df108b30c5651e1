"""Algorithm 1, for a whole population at once."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor

from houdini.library.compiler import Population
from houdini.library.values import for_members
from houdini.synthesis.objective import Recipe, gradient_penalty
from houdini.synthesis.optimiser import Optimiser
from houdini.synthesis.problem import Problem, predict
from houdini.synthesis.progress import SILENT, Progress

_CHECKS = 20
_CHECK_ROWS = 4096


def train(
    population: Population,
    problem: Problem,
    recipe: Recipe,
    steps: int,
    seed: int,
    progress: Progress = SILENT,
) -> Tensor:
    """Train in place, and return each member's validation loss: infinite if it diverged.

    All members see the same batches, so their losses differ by their programs and not by luck.
    """
    trainer = _Trainer(population, problem, recipe)
    best = _BestWeights(population, problem)
    population.train()
    interval = math.ceil(steps / _CHECKS)
    with torch.random.fork_rng(devices=[]), _threads_for(problem):
        torch.manual_seed(seed)
        for step in range(steps):
            if not recipe.as_published:
                trainer.optimiser.anneal(step, steps)
            trainer.pooled_step()
            trainer.environment_step()
            if step == steps - 1 or ((step + 1) % interval == 0 and not recipe.as_published):
                best.check()
            progress.advance()
    return best.restore()


@contextmanager
def _threads_for(problem: Problem) -> Iterator[None]:
    """Small dense layers gain nothing from threads, and lose much when the cores are busy."""
    threads = torch.get_num_threads()
    torch.set_num_threads(threads if problem.inputs.opaque else 1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class _Trainer:
    def __init__(self, population: Population, problem: Problem, recipe: Recipe) -> None:
        self.population, self.problem, self.recipe = population, problem, recipe
        self.optimiser = Optimiser(population, recipe.learning_rate, recipe.weight_decay)
        self.train_rows = torch.from_numpy(problem.split.train)
        self.environments = problem.training_rows_by_environment
        # An environment of a few rows would be learnt by heart if it came up as often as the rest.
        most = 1 if recipe.as_published else recipe.batch_size
        self.odds = torch.tensor([float(min(len(rows), most)) for rows in self.environments])
        self.k = recipe.k * (1 if recipe.as_published else self.spread(self.train_rows))
        self.units = problem.row_units if recipe.as_published else 1.0

    def pooled_step(self) -> None:
        rows = self.batch(self.train_rows)
        predictions = self.population(self.problem.inputs.take(rows))
        self.update(self.recipe.pooled_weight * self.problem.outcome.loss(predictions, rows))

    def environment_step(self) -> None:
        outcome, recipe = self.problem.outcome, self.recipe
        rows = self.batch(self.environments[int(torch.multinomial(self.odds, 1))])
        inputs = self.problem.inputs.take(rows)
        x = for_members(inputs.variables, self.population.members).contiguous().requires_grad_()
        predictions = self.population(replace(inputs, variables=x))
        loss = recipe.environment_weight * outcome.loss(predictions, rows)
        if recipe.penalty:
            f = outcome.penalised(predictions, rows)
            loss = loss + recipe.penalty * gradient_penalty(
                f, x, self.spread(rows), self.k, self.units
            )
        self.update(loss)

    def batch(self, rows: Tensor) -> Tensor:
        return rows[torch.randint(len(rows), (self.recipe.batch_size,))]

    def spread(self, rows: Tensor) -> float:
        """std(y), taken of the constant predictor's residuals so that every outcome has one."""
        return math.sqrt(self.problem.constant_residuals[rows].var(dim=0).sum())

    def update(self, losses: Tensor) -> None:
        # Adam works element by element, so under a sum the members stay independent.
        self.optimiser.minimise(losses.sum())


class _BestWeights:
    """Each member's weights from the check at which its validation loss was lowest."""

    def __init__(self, population: Population, problem: Problem) -> None:
        validation = torch.from_numpy(problem.split.validation)
        self.rows = validation[:: math.ceil(len(validation) / _CHECK_ROWS)]
        self.inputs = problem.inputs.take(self.rows)
        self.population, self.outcome = population, problem.outcome
        self.weights = population.weights()
        self.losses = torch.full((population.members,), torch.inf)
        self.diverged = torch.zeros(population.members, dtype=torch.bool)

    def check(self) -> None:
        losses = self.outcome.loss(predict(self.population, self.inputs), self.rows)
        self.population.train()
        self.diverged |= ~losses.isfinite()
        better = losses < self.losses
        self.losses[better] = losses[better]
        for name, tensor in self.population.state_dict().items():
            self.weights[name][better] = tensor[better]

    def restore(self) -> Tensor:
        self.population.load_state_dict(self.weights)
        return self.losses.masked_fill(self.diverged, torch.inf)
