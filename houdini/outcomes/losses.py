"""The outcome types' training losses, in torch.

Each takes predictions `[members, cases, width]` and the cases' targets, and returns `[members]`.
"""

import torch
from torch import Tensor

from houdini.outcomes.classes import LEAST_PROBABILITY


def absolute_error(predictions: Tensor, targets: Tensor) -> Tensor:
    """The mean absolute error. `targets` is `[cases]`."""
    return (predictions[..., 0] - targets).abs().mean(dim=1)


def cross_entropy(predictions: Tensor, targets: Tensor) -> Tensor:
    """The cross-entropy. `targets` is `[cases, classes]`: the data's likelihood under each."""
    chances = (observed_probability(predictions, targets) + LEAST_PROBABILITY).clamp(max=1)
    return -chances.log().mean(dim=1)


def cox_partial_likelihood(predictions: Tensor, targets: Tensor) -> Tensor:
    """The negative log partial likelihood per event. `targets` is `[cases, 2]`: time and event."""
    negated_times, order = (-targets[:, 0]).sort(stable=True)
    risks, events = predictions[..., 0][:, order], targets[:, 1].float()[order]
    last_tied = torch.searchsorted(negated_times, negated_times, right=True) - 1
    at_risk = risks.logcumsumexp(dim=1)[:, last_tied]
    return ((at_risk - risks) * events).sum(dim=1) / events.sum().clamp(min=1)


def first_output(predictions: Tensor, targets: Tensor) -> Tensor:
    """`[members, cases]`: the prediction of an outcome that has one output."""
    return predictions[..., 0]


def observed_probability(predictions: Tensor, targets: Tensor) -> Tensor:
    """`[members, cases]`: the predicted probability of what was observed."""
    return (class_probabilities(predictions) * targets).sum(dim=-1).clamp(min=0)


def class_probabilities(predictions: Tensor) -> Tensor:
    """`[..., classes]`, also for a Bool, which programs predict as one probability."""
    if predictions.shape[-1] > 1:
        return predictions
    return torch.cat([1 - predictions, predictions], -1)
