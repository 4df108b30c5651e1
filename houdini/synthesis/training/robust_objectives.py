"""Objectives that compare the environments' losses: V-REx, IRM and GroupDRO.

They need no gradient with respect to the inputs, so they train a CNN as they do any other network.
"""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from houdini.library.compiler import Population
from houdini.outcomes.classes import LEAST_PROBABILITY
from houdini.outcomes.losses import class_probabilities
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.training.hyperparameters import Hyperparameters
from houdini.synthesis.training.objectives import ERM, Sampler, Update

_MOST_ENVIRONMENTS = 4  # in one step, so that its cost does not grow with their number


class _Batch(NamedTuple):
    """Two independent half batches from one environment, with the predictions for each."""

    environment: int
    rows: Sequence[Tensor]
    predictions: Sequence[Tensor]


class _AcrossEnvironments(ERM):
    """Makes one update a step, from a batch of each of several environments.

    A square of a batch's mean would mostly measure its noise. So penalties multiply the means of
    two half batches, which has no such bias. With fewer than two environments this is ERM.
    """

    def updates(self, model: Population, sampler: Sampler) -> Iterator[Update]:
        if len(sampler.environments) < 2:
            yield from super().updates(model, sampler)
            return
        drawn = sampler.from_several_environments(_MOST_ENVIRONMENTS)
        halves = [half for rows in drawn.values() for half in rows.tensor_split(2)]
        # In one pass, so that batch normalisation treats all environments alike.
        predictions = self.predict(model, torch.cat(halves))
        parts = predictions.split([len(self.data.cases(half)) for half in halves], dim=1)
        batches = [
            _Batch(environment, halves[2 * index : 2 * index + 2], parts[2 * index : 2 * index + 2])
            for index, environment in enumerate(drawn)
        ]
        losses = torch.stack(list(map(self.loss_of, parts, halves))).unflatten(0, (-1, 2))
        yield Update(self.combine(losses, batches), losses.mean(dim=(0, 1)))

    @abstractmethod
    def combine(self, losses: Tensor, batches: Sequence[_Batch]) -> Tensor:
        """`[members]`: what to minimise, from the losses, `[environments, 2, members]`."""


class VREx(_AcrossEnvironments):
    """The mean loss, plus `penalty` times its variance over environments (Krueger et al., 2021)."""

    def combine(self, losses: Tensor, batches: Sequence[_Batch]) -> Tensor:
        variance = (losses - losses.mean(dim=0)).prod(dim=1).mean(dim=0)
        return losses.mean(dim=(0, 1)) + self.hyperparameters.penalty * variance


class IRM(_AcrossEnvironments):
    """Penalises each environment's gain from rescaling the scores (Arjovsky et al., 2019)."""

    def combine(self, losses: Tensor, batches: Sequence[_Batch]) -> Tensor:
        slopes = [torch.stack(list(map(self._slope, b.predictions, b.rows))) for b in batches]
        squares = torch.stack(slopes).prod(dim=1).mean(dim=0)
        return losses.mean(dim=(0, 1)) + self.hyperparameters.penalty * squares

    def _slope(self, predictions: Tensor, rows: Tensor) -> Tensor:
        """`[members]`: the derivative of the loss by a factor on the scores, at 1."""
        factor = predictions.new_ones(len(predictions), 1, 1).requires_grad_()
        if self.data.targets.encoding.levels:
            logs = (class_probabilities(predictions) + LEAST_PROBABILITY).log()
            scaled = (factor * logs).softmax(dim=-1)[..., -predictions.shape[-1] :]
        else:
            scaled = factor * predictions
        (slope,) = torch.autograd.grad(self.loss_of(scaled, rows).sum(), factor, create_graph=True)
        return slope.flatten()


class GroupDRO(_AcrossEnvironments):
    """Moves weight to the environments with the highest loss (Sagawa et al., 2020).

    `penalty` is the step size of the weights' logarithms.
    """

    def __init__(self, data: TrainingData, hyperparameters: Hyperparameters) -> None:
        super().__init__(data, hyperparameters)
        self.log_weights: dict[int, Tensor] = {}

    def combine(self, losses: Tensor, batches: Sequence[_Batch]) -> Tensor:
        means = losses.mean(dim=1)
        # Centred, or an environment would gain weight merely by being drawn.
        steps = self.hyperparameters.penalty * (means - means.mean(dim=0)).detach()
        for batch, step in zip(batches, steps, strict=True):
            self.log_weights[batch.environment] = step + self.log_weights.get(batch.environment, 0)
        weights = torch.stack([self.log_weights[batch.environment] for batch in batches])
        return (weights.softmax(dim=0) * means).sum(dim=0)
