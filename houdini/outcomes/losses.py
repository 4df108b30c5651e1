"""For each type of outcome: its loss, its residuals and its constant predictor.

Predictions are `[members, rows, width]`. Those that are scored as a whole lack the first axis.
Where the outcome is a list or a graph, each item counts as a row here.
"""

from abc import ABC, abstractmethod
from copy import copy
from typing import ClassVar, Self, final

import numpy as np
import torch
from torch import Tensor

from houdini.common.columns import Floats, Indices
from houdini.common.encoding import Encoding
from houdini.outcomes.censoring import breslow, censored_classes
from houdini.synthesis.evaluation.fid import concordance
from houdini.tasks.data.cohort import Cohort
from houdini.tasks.spec.declaration import COLLECTIONS

_LEAST_PROBABILITY = 1e-7
_FAR_FROM_ZERO = 5  # standard deviations


class Outcome(ABC):
    loss_name: ClassVar[str]
    residuals_need_training_rows: ClassVar[bool] = False
    unit: float = 1.0
    """What turns a loss into the outcome's own units."""
    spread: float = 1.0
    """The size of a large change in a prediction, which makes gradient norms unit-free."""
    constant: Tensor
    """The best prediction that ignores the inputs."""

    def to(self, device: torch.device) -> Self:
        """A copy whose `loss` and `penalised` work there."""
        moved = copy(self)
        vars(moved).update(
            {n: v.to(device) for n, v in vars(self).items() if isinstance(v, Tensor)}
        )
        return moved

    @abstractmethod
    def loss(self, predictions: Tensor, rows: Tensor) -> Tensor:
        """One figure for each member."""

    @abstractmethod
    def residuals(self, predictions: Tensor) -> Floats:
        """From predictions for every row of the cohort. `[rows, width]`, in the outcome's units."""

    @abstractmethod
    def metrics(self, predictions: Tensor, rows: Indices) -> dict[str, float | None]:
        """The figures that the field reports beside the loss."""

    def penalised(self, predictions: Tensor, rows: Tensor) -> Tensor:
        """The f of Eq. 11: one number for each member and row."""
        return predictions[..., 0]


@final
class RealOutcome(Outcome):
    loss_name = "mean absolute error"

    def __init__(self, encoding: Encoding, scores: Floats, train: Indices) -> None:
        self.unit = encoding.scale
        self.scores = torch.tensor(scores, dtype=torch.float32)
        self.constant = torch.tensor([np.median(scores[train])], dtype=torch.float32)

    def loss(self, predictions: Tensor, rows: Tensor) -> Tensor:
        return (predictions[..., 0] - self.scores[rows]).abs().mean(dim=1)

    def residuals(self, predictions: Tensor) -> Floats:
        return (self.unit * (self.scores[:, None] - predictions).double()).numpy()

    def metrics(self, predictions: Tensor, rows: Indices) -> dict[str, float | None]:
        return {"rmse": float(np.sqrt(np.square(self.residuals(predictions)[rows]).mean()))}


@final
class ClassOutcome(Outcome):
    """A Bool is predicted as one probability, a Category or an Ordinal as one for each level."""

    loss_name = "cross-entropy"

    def __init__(self, fitting: Floats, is_bool: bool, shares: Floats) -> None:
        """`fitting` is `[rows, levels]`: the chance of what was seen, were the row of that class.

        It is one-hot unless the row was censored. `shares` are the classes' among training rows.
        """
        self.fitting, self.first = torch.tensor(fitting, dtype=torch.float32), int(is_bool)
        self.shares, self.is_known = shares, np.count_nonzero(fitting, axis=1) == 1
        self.constant = torch.tensor(shares[self.first :], dtype=torch.float32)
        self.spread = float((self.constant * (1 - self.constant)).sum().sqrt())

    def loss(self, predictions: Tensor, rows: Tensor) -> Tensor:
        chances = (self.penalised(predictions, rows) + _LEAST_PROBABILITY).clamp(max=1)
        return -chances.log().mean(dim=1)

    def residuals(self, predictions: Tensor) -> Floats:
        return (self._posterior(predictions)[:, self.first :] - predictions).double().numpy()

    def metrics(self, predictions: Tensor, rows: Indices) -> dict[str, float | None]:
        known = rows[self.is_known[rows]]
        classes = self.fitting[known].argmax(dim=-1).numpy()
        right = class_probabilities(predictions[known]).argmax(dim=-1).numpy() == classes
        weights = np.ones(len(known))
        if not self.is_known.all():  # censoring thins out the later classes
            weights = self.shares[classes] / np.bincount(classes)[classes]
        return {"accuracy": float(right @ weights / weights.sum()) if weights.any() else None}

    def penalised(self, predictions: Tensor, rows: Tensor) -> Tensor:
        """The probability of what was seen."""
        return (class_probabilities(predictions) * self.fitting[rows]).sum(dim=-1).clamp(min=0)

    def _posterior(self, predictions: Tensor) -> Tensor:
        joint = self.fitting * class_probabilities(predictions).clamp(min=_LEAST_PROBABILITY)
        return joint / joint.sum(dim=-1, keepdim=True)


def class_probabilities(predictions: Tensor) -> Tensor:
    return (
        predictions if predictions.shape[-1] > 1 else torch.cat([1 - predictions, predictions], -1)
    )


@final
class SurvivalOutcome(Outcome):
    """Predictions are log hazard ratios. Ties are treated as by Breslow."""

    loss_name = "Cox partial likelihood"
    residuals_need_training_rows = True

    def __init__(self, times: Floats, events: Floats, train: Indices) -> None:
        self.times, self.events, self.train = times, events, train
        self.earliness = torch.tensor(-times)
        self.failed = torch.tensor(events, dtype=torch.float32)
        self.constant = torch.zeros(1)

    def loss(self, predictions: Tensor, rows: Tensor) -> Tensor:
        """The negative logarithm, for each event."""
        earliness, order = self.earliness[rows].sort(stable=True)
        risk, failed = predictions[..., 0][:, order], self.failed[rows][order]
        last_tied = torch.searchsorted(earliness, earliness, right=True) - 1
        at_risk = risk.logcumsumexp(dim=1)[:, last_tied]
        return ((at_risk - risk) * failed).sum(dim=1) / failed.sum().clamp(min=1)

    def residuals(self, predictions: Tensor) -> Floats:
        """Martingale residuals, under the baseline hazard of the training rows."""
        risk = predictions[:, 0].double().numpy()
        hazard = np.exp((risk - risk[self.train].mean()).clip(-50, 50))
        train = self.train
        baseline = breslow(self.times[train], self.events[train], hazard[train])
        expected = baseline.at(self.times) * hazard
        residuals: Floats = (self.events - expected)[:, None]
        return residuals

    def metrics(self, predictions: Tensor, rows: Indices) -> dict[str, float | None]:
        risk = predictions[rows, 0].double().numpy()
        return {"concordance": concordance(risk, self.times[rows], self.events[rows])}


def outcome_of(cohort: Cohort, train: Indices) -> tuple[Outcome, Encoding]:
    """The outcome, and what is needed to turn a prediction back into its terms."""
    column = cohort.outcome
    if (items := cohort.outcome_follows) is not None:
        places, known = items.places(train), column.known
        column, train = (
            column.take(np.flatnonzero(known)),
            (np.cumsum(known) - 1)[places[known[places]]],
        )
    if column.kind == "Real":
        encoding = Encoding.fit(column, train)
        # A sum of items carries over to longer lists only if zero stays where it is.
        has_items = any(v.kind in COLLECTIONS for v in cohort.task.spec.inputs.values())
        if has_items and abs(encoding.mean) < _FAR_FROM_ZERO * encoding.scale:
            encoding = encoding.model_copy(update={"mean": 0.0})
        return RealOutcome(encoding, encoding.numbers(column), train), encoding
    if cohort.events is not None and (cuts := cohort.task.spec.target.cuts):
        levels = cohort.task.spec.target.classes
        encoding = Encoding(name=column.name, kind="Ordinal", levels=levels, as_probabilities=True)
        fitting, shares = censored_classes(column.values, cohort.events, cuts, train)
        return ClassOutcome(fitting, False, shares), encoding
    if cohort.events is not None:
        encoding = Encoding(name=column.name, kind=column.kind)
        return SurvivalOutcome(column.values, cohort.events, train), encoding
    encoding = Encoding(
        name=column.name, kind=column.kind, levels=column.levels, as_probabilities=True
    )
    one_hot = np.eye(len(column.levels))[column.values.astype(np.intp)]
    return ClassOutcome(one_hot, column.kind == "Bool", one_hot[train].mean(axis=0)), encoding
