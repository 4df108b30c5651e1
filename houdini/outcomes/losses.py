"""The outcome types' training losses, in torch.

Each takes predictions `[members, cases, width]` and the cases' targets, and returns `[members]`.
"""

import torch
from torch import Tensor

from houdini.outcomes.classes import LEAST_PROBABILITY

_LARGEST_LOG = 30  # past it, the mean grows along its tangent, so that nothing overflows
_WIDEST_RISK = 500


def absolute_error(predictions: Tensor, targets: Tensor) -> Tensor:
    """The mean absolute error. `targets` is `[cases]`."""
    return (predictions[..., 0] - targets).abs().mean(dim=1)


def cross_entropy(predictions: Tensor, targets: Tensor) -> Tensor:
    """The cross-entropy. `targets` is `[cases, classes]`: the data's likelihood under each."""
    chances = (observed_probability(predictions, targets) + LEAST_PROBABILITY).clamp(max=1)
    return -chances.log().mean(dim=1)


def poisson_deviance(predictions: Tensor, targets: Tensor) -> Tensor:
    """The mean deviance. `targets` is `[cases, 2]`: the count, and its log mean at output 0."""
    counts, logs = targets[:, 0], predictions[..., 0] + targets[:, 1]
    means = logs.clamp(max=_LARGEST_LOG).exp() * (1 + (logs - _LARGEST_LOG).relu())
    return 2 * (torch.xlogy(counts, counts) - counts * (logs + 1) + means).mean(dim=1)


def cox_partial_likelihood(predictions: Tensor, targets: Tensor) -> Tensor:
    """The negative log partial likelihood per event, with Efron's handling of ties.

    `targets` is `[cases, 3]`: the time, the event and the entry.
    """
    negated_times, order = (-targets[:, 0]).sort(stable=True)
    risks, events = predictions[..., 0][:, order].double(), targets[:, 1][order]
    risks = (risks - risks.detach().amax(dim=1, keepdim=True)).clamp(min=-_WIDEST_RISK)
    hazards = risks.exp()
    first, end = (torch.searchsorted(negated_times, negated_times, right=r) for r in (False, True))
    at_risk = _sums_before(hazards)[:, end]
    negated_entries, by_entry = (-targets[:, 2][order]).sort()
    late = torch.searchsorted(negated_entries, negated_times, right=True)
    at_risk = at_risk - _sums_before(hazards[:, by_entry])[:, late]
    counts, failed = _sums_before(events), _sums_before(hazards * events)
    shares = (counts[:-1] - counts[first]) / (counts[end] - counts[first]).clamp(min=1)
    at_risk = at_risk - shares * (failed[:, end] - failed[:, first])
    # Rounding in the differences must not leave a row's risk set smaller than its own share.
    logs = torch.maximum(at_risk, hazards * (1 - shares).clamp(min=1e-6) / 2).log()
    losses = ((logs - risks) * events).sum(dim=1) / events.sum().clamp(min=1)
    return losses.to(predictions.dtype)


def _sums_before(values: Tensor) -> Tensor:
    return torch.nn.functional.pad(values.cumsum(dim=-1), (1, 0))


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
