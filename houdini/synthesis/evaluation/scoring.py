"""From predictions to the scores that rank a program and describe it."""

import math

from torch import Tensor

from houdini.common.columns import Indices
from houdini.language import terms
from houdini.language.queries import has_formula, is_regression, is_trained
from houdini.language.registry import Node
from houdini.language.scope import Scope
from houdini.runs.result import BySplit, Fid, Scores
from houdini.synthesis.evaluation.fid import FEWEST_FID_ROWS, fid, fid_between_environments
from houdini.synthesis.evaluation.ranking import Kind, Score
from houdini.synthesis.training.data import TrainingData

# Each e-fold of weights must lower the loss by this share of the constant's, however many rows
# show a smaller gain. Fewer weights are easier to read, and likelier to hold for longer lists.
_SHARE_FOR_WEIGHTS = 0.003
_FOR_SIZE = 0.3  # nats for each e-fold of nodes, which only breaks ties
_MOST_FOR_FID, _NOTABLE_FID = 2.0, 0.05  # nats, and a share of the residuals' variance


class Evaluator:
    """Scores programs on the validation rows."""

    def __init__(self, data: TrainingData) -> None:
        self.data, self.rows = data, data.informative(data.split.validation)
        needs_training_rows = data.outcome.residuals_need_training_rows
        self.rows_needed = data.split.non_test if needs_training_rows else data.split.validation
        self.constant_loss = float(_losses(data, data.constant[None], data.split.validation))
        self._outcome = data.outcome.take(data.cases(self.rows).numpy())
        self._constant_misfit = self._misfit(data.constant)

    def score(self, program: Node, members: Tensor, n_parameters: int) -> Score:
        """Score the mean of `members`, the predictions of its seeds, `[seeds, cases, width]`."""
        data, mean, size = self.data, members.mean(dim=0), terms.size(program.term)
        residuals = data.residuals(mean)[self.rows]
        distance = fid_between_environments(residuals, data.environments.usable[self.rows]) or 0.0
        misfit = self._misfit(mean)
        required = _SHARE_FOR_WEIGHTS * self._constant_misfit * math.log1p(n_parameters)
        price = self._nats(misfit + required) - self._nats(misfit) + _FOR_SIZE * math.log(size)
        if distance:
            notable = _NOTABLE_FID * float(residuals.var(axis=0).sum())
            price += _MOST_FOR_FID * distance / (distance + notable)
        loss = float(_losses(data, mean[None], data.split.validation))
        return Score(loss, distance, size, n_parameters, self._nats(misfit), price)

    def _misfit(self, predictions: Tensor) -> float:
        data = self.data
        loss = float(_losses(data, predictions[None], self.rows))
        outputs = predictions[data.cases(self.rows)].double().numpy()
        return self._outcome.misfit(loss, data.outcome.forecast(data.targets.encoding, outputs))

    def _nats(self, misfit: float) -> float:
        rows_a_case = len(self.rows) / len(self._outcome.values)
        return self._outcome.nats(misfit) * rows_a_case / self.data.design_effect


def kind_of(program: Node, scope: Scope) -> Kind:
    if is_regression(program, scope):
        return Kind.REGRESSION
    if not has_formula(program):
        return Kind.NETWORK
    return Kind.MIXED if any(map(is_trained, program)) else Kind.FORMULA


def reported_scores(data: TrainingData, members: Tensor) -> Scores:
    """The losses, FIDs and metrics on each split, from `[seeds, cases, width]` predictions."""
    split, mean = data.split, members.mean(dim=0)
    parts = {name: rows for name, rows in split.items() if len(rows)}
    residuals = data.residuals(mean)
    metrics = {name: data.main_measure(mean, rows) for name, rows in parts.items()}
    by_member = {name: _losses(data, members, rows) for name, rows in parts.items()}

    def from_training(rows: Indices) -> float | None:
        enough = min(len(rows), len(split.train)) >= FEWEST_FID_ROWS
        return fid(residuals[split.train], residuals[rows]) if enough else None

    return Scores(
        loss=BySplit(**{n: float(_losses(data, mean[None], rows)) for n, rows in parts.items()}),
        spread=BySplit(
            **{n: float(losses.std()) for n, losses in by_member.items() if len(losses) > 1}
        ),
        fid=Fid(
            environments=fid_between_environments(
                residuals[split.validation], data.environments.codes[split.validation]
            ),
            train_validation=from_training(split.validation),
            train_test=from_training(split.test),
        ),
        metrics={
            metric: BySplit(**{name: values[metric] for name, values in metrics.items()})
            for metric in metrics["train"]
        },
    )


def best_member(data: TrainingData, members: Tensor) -> int:
    """The index of the seed with the lowest validation loss."""
    return int(_losses(data, members, data.split.validation).argmin())


def _losses(data: TrainingData, members: Tensor, rows: Indices) -> Tensor:
    return data.targets.loss_scale * data.loss(members[:, data.cases(rows)].double(), rows)
