"""What training minimises: the `Objective` interface, ERM, and the paper's ε-ICP."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from houdini.library.compiler import Population
from houdini.library.values import broadcast_members
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.training.hyperparameters import Hyperparameters

_Model = TypeVar("_Model", bound=nn.Module)


@dataclass(frozen=True)
class Sampler:
    """Draws batches of training rows, with replacement, from torch's global generator."""

    rows: Tensor
    batch_size: int
    environments: Sequence[Tensor] = ()
    """The training rows of each environment."""
    environment_weights: Tensor | None = None
    """`[environments]`: how often `from_one_environment` draws each."""

    def pooled(self) -> Tensor:
        """A batch from all training rows."""
        return self._batch(self.rows)

    def from_one_environment(self) -> Tensor:
        """A batch from an environment that is drawn at random."""
        assert self.environment_weights is not None
        return self._batch(self.environments[int(torch.multinomial(self.environment_weights, 1))])

    def from_each_environment(self) -> list[Tensor]:
        """One batch for each environment."""
        return [self._batch(rows) for rows in self.environments]

    def from_several_environments(self, most: int) -> dict[int, Tensor]:
        """A batch for each of up to `most` environments that are drawn at random, by index."""
        assert self.environment_weights is not None
        drawn = torch.multinomial(self.environment_weights, min(most, len(self.environments)))
        return {index: self._batch(self.environments[index]) for index in drawn.tolist()}

    def _batch(self, rows: Tensor) -> Tensor:
        return rows.take(torch.randint(len(rows), (self.batch_size,)))


class Update(NamedTuple):
    """One optimiser update. Both tensors are `[members]`."""

    minimised: Tensor
    loss: Tensor
    """The loss without weight or penalty. The training curve shows each step's first one."""


class ModelObjective(ABC, Generic[_Model]):
    """Says what to minimise in one step of the training loop, for any kind of model."""

    @abstractmethod
    def updates(self, model: _Model, sampler: Sampler) -> Iterator[Update]:
        """The step's updates. The optimiser applies each before the next is computed."""


class Objective(ModelObjective[Population]):
    """An objective for programs, which a task chooses by name. A subclass implements `updates`.

    The model holds several programs and seeds, its members, on the first axis of each tensor. A
    member's loss must not depend on the other members. `rows` are indices from the `Sampler`.
    """

    def __init__(self, data: TrainingData, hyperparameters: Hyperparameters) -> None:
        self.data, self.hyperparameters = data, hyperparameters

    def loss(self, model: Population, rows: Tensor) -> Tensor:
        """`[members]`: the outcome's loss on a batch."""
        return self.loss_of(self.predict(model, rows), rows)

    def predict(self, model: Population, rows: Tensor) -> Tensor:
        """`[members, rows, width]`: standard scores, probabilities or log hazards.

        An outcome that is a list or a graph has one entry for each item, in place of each row.
        """
        return self.data.forward(model, rows)

    def loss_of(self, predictions: Tensor, rows: Tensor) -> Tensor:
        """`[members]`: the outcome's loss on predictions for these rows."""
        return self.data.loss(predictions, rows)

    def pooled_update(self, model: Population, sampler: Sampler) -> Update:
        """The weighted loss on a batch from all training rows."""
        loss = self.loss(model, sampler.pooled())
        return Update(self.hyperparameters.pooled_weight * loss, loss)


class ERM(Objective):
    """Empirical risk minimisation. It makes two pooled updates a step, as many as ε-ICP makes."""

    def updates(self, model: Population, sampler: Sampler) -> Iterator[Update]:
        for _ in range(2):
            yield self.pooled_update(model, sampler)


class EpsilonICP(ERM):
    """The paper's Algorithm 1: a pooled update, and a penalised one within an environment.

    Without environments it is ERM.
    """

    def __init__(self, data: TrainingData, hyperparameters: Hyperparameters) -> None:
        super().__init__(data, hyperparameters)
        has_variables = len(data.scope.structured) < len(data.scope.variables)
        self.is_penalised = hyperparameters.penalty > 0 and has_variables
        self.k = hyperparameters.k
        self.units: Tensor | float = 1.0
        if hyperparameters.standardised_penalty:
            self.k *= self._outcome_spread(torch.from_numpy(data.split.train))
        else:
            self.units = data.row_units.to(data.device)

    def updates(self, model: Population, sampler: Sampler) -> Iterator[Update]:
        if not sampler.environments:
            yield from super().updates(model, sampler)
            return
        yield self.pooled_update(model, sampler)
        yield self._environment_update(model, sampler.from_one_environment())

    def _environment_update(self, model: Population, rows: Tensor) -> Update:
        data, weight = self.data, self.hyperparameters.environment_weight
        if not self.is_penalised:
            loss = self.loss(model, rows)
            return Update(weight * loss, loss)
        batch = data.device_inputs.take(rows)
        x = broadcast_members(batch.variables, model.members).contiguous().requires_grad_()
        predictions = data.forward(model, rows, replace(batch, variables=x))
        loss = data.loss(predictions, rows)
        weighted, f = weight * loss, data.penalised(predictions, rows)
        penalty = gradient_penalty(f, x, self._outcome_spread(rows), self.k, self.units)
        return Update(weighted + self.hyperparameters.penalty * penalty, loss)

    def _outcome_spread(self, rows: Tensor) -> float:
        """std(y), taken of the constant predictor's residuals so that every outcome has one."""
        residuals = self.data.constant_residuals.index_select(0, self.data.cases(rows))
        return math.sqrt(residuals.var(dim=0).sum())


def gradient_penalty(
    f: Tensor, x: Tensor, outcome_spread: Tensor | float, k: float, units: Tensor | float = 1.0
) -> Tensor:
    """Eq. 11, averaged over a batch: k̂·‖tanh(std x) ∘ ∇f‖, with k̂ = 1 − tanh(std y / k).

    `f` is `[members, rows]` and `x` is `[members, rows, width]`. The formula is applied to
    `x * units`.
    """
    (gradient,) = torch.autograd.grad(f.sum(), x, create_graph=True, materialize_grads=True)
    # This is zero for a variable that the environment holds fixed.
    variation = torch.tanh(x[0].detach().std(dim=0) * units)
    norms = torch.linalg.vector_norm(gradient * (variation / units), dim=-1)
    penalty: Tensor = (1 - torch.tanh(torch.as_tensor(outcome_spread) / k)) * norms.mean(dim=1)
    return penalty
