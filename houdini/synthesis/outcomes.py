"""For each type of outcome: its loss, its residuals and its constant predictor.

Predictions are `[members, rows, width]`. Those that are scored as a whole lack the first axis.
Where the outcome is a list or a graph, each item counts as a row here.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, final

import numpy as np
import torch
from torch import Tensor

from houdini.common.columns import Floats, Indices
from houdini.common.encoding import Encoding
from houdini.synthesis.metrics import concordance
from houdini.tasks.cohort import Cohort
from houdini.tasks.schema import COLLECTIONS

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

    def __init__(self, classes: Floats, levels: int, is_bool: bool, train: Indices) -> None:
        self.classes = torch.tensor(classes, dtype=torch.long)
        self.one_hot = torch.eye(levels)[self.classes][:, int(is_bool) :]
        self.constant = self.one_hot[train].mean(dim=0)
        self.spread = float((self.constant * (1 - self.constant)).sum().sqrt())

    def loss(self, predictions: Tensor, rows: Tensor) -> Tensor:
        return -(self.penalised(predictions, rows) + _LEAST_PROBABILITY).log().mean(dim=1)

    def residuals(self, predictions: Tensor) -> Floats:
        return (self.one_hot - predictions).double().numpy()

    def metrics(self, predictions: Tensor, rows: Indices) -> dict[str, float | None]:
        right = class_probabilities(predictions).argmax(dim=-1) == self.classes
        return {"accuracy": float(right[rows].double().mean())}

    def penalised(self, predictions: Tensor, rows: Tensor) -> Tensor:
        """The probability of the observed class."""
        observed = self.classes[rows].expand(len(predictions), -1)[..., None]
        return class_probabilities(predictions).gather(-1, observed)[..., 0].clamp(min=0)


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
        moments, place = np.unique(self.times[self.train], return_inverse=True)
        at_risk = np.bincount(place, hazard[self.train])[::-1].cumsum()[::-1]
        baseline = np.r_[0, np.cumsum(np.bincount(place, self.events[self.train]) / at_risk)]
        expected = baseline[np.searchsorted(moments, self.times, side="right")] * hazard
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
    if cohort.events is not None:
        encoding = Encoding(name=column.name, kind=column.kind)
        return SurvivalOutcome(column.values, cohort.events, train), encoding
    encoding = Encoding(
        name=column.name, kind=column.kind, levels=column.levels, as_probabilities=True
    )
    return ClassOutcome(column.values, len(column.levels), column.kind == "Bool", train), encoding
