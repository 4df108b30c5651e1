"""From predictions to the scores that rank a program and describe it."""

from torch import Tensor

from houdini.common.columns import Indices
from houdini.language import terms
from houdini.language.queries import has_formula, is_regression, is_trained
from houdini.language.registry import Node
from houdini.language.scope import Scope
from houdini.regression.resampling import Resampler
from houdini.runs.result import BySplit, Fid, Scores
from houdini.synthesis.evaluation.fid import FEWEST_FID_ROWS, fid, fid_between_environments
from houdini.synthesis.evaluation.ranking import Estimate, Kind, Score
from houdini.synthesis.training.data import TrainingData

_RESAMPLES = 40
# A share of the constant predictor's loss. On lists and graphs, a program with fewer weights is
# likelier to generalise to larger inputs, which outweighs a gain this small on the small ones.
_TOLERANCE = 0.01


class Evaluator:
    """Scores programs on the validation rows, and on the same bootstrap resamples of them."""

    def __init__(self, data: TrainingData, seed: int) -> None:
        self.data = data
        rows = data.split.validation
        needs_training_rows = data.outcome.residuals_need_training_rows
        self.rows_needed = data.split.non_test if needs_training_rows else rows
        self.constant_loss = float(_losses(data, data.constant[None], rows))
        resamples = Resampler(data.groups[rows], seed).bootstrap(_RESAMPLES)
        self.samples = [rows, *(rows[resample] for resample in resamples)]

    def score(self, program: Node, members: Tensor, n_parameters: int) -> Score:
        """Score the mean of `members`, the predictions of its seeds, `[seeds, cases, width]`."""
        data, mean = self.data, members.mean(dim=0)
        residuals, codes = data.residuals(mean), data.environments.usable
        losses = [float(_losses(data, mean[None], rows)) for rows in self.samples]
        fids = [fid_between_environments(residuals[r], codes[r]) or 0.0 for r in self.samples]
        tolerance = _TOLERANCE * self.constant_loss if data.scope.structured else 0.0
        return Score(
            Estimate(losses[0], losses[1:], tolerance),
            Estimate(fids[0], fids[1:]),
            terms.size(program.term),
            n_parameters=n_parameters,
        )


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
