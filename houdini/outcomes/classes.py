"""A class as the outcome: Category, Ordinal or Bool."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from houdini.common.columns import Column, Floats, Indices
from houdini.common.encoding import Encoding
from houdini.language.arithmetic import CONSTANT, SCORES, is_call
from houdini.language.terms import Call, Hole, Levels, Number, Term
from houdini.outcomes.performance import Metrics, Pairs, auc, log_odds_slope
from houdini.outcomes.protocol import OutcomeType, Predictions, Targets
from houdini.regression.likelihoods import CumulativeLogit, Logistic, Response

LEAST_PROBABILITY = 1e-7
_MOST_ORDINAL_CUTS = 3


class Category(OutcomeType):
    """Unordered classes. Programs predict a probability for each, and train on cross-entropy.

    Its targets are `[cases, classes]`: the likelihood of the observation under each class. That is
    one-hot unless the case was censored.
    """

    program_type = None
    loss = "houdini.outcomes.losses:cross_entropy"
    loss_name = "cross-entropy"
    penalised = "houdini.outcomes.losses:observed_probability"
    first_predicted: ClassVar[int] = 0
    """The first class that has an output of its own."""

    def fit(self, train: Indices, has_items: bool) -> Targets:
        column = self.column
        encoding = Encoding(
            name=column.name, kind=column.kind, levels=column.levels, as_probabilities=True
        )
        one_hot = self._one_hot()
        return self._targets(encoding, one_hot, one_hot[train].mean(axis=0), train)

    def residuals(self, targets: Targets, predictions: Predictions) -> Floats:
        """The classes' posterior probabilities, less the predicted ones."""
        joint = targets.values * _probabilities(predictions).clip(min=LEAST_PROBABILITY)
        posterior = joint / joint.sum(axis=-1, keepdims=True)
        residuals: Floats = (posterior[:, self.first_predicted :] - predictions).astype(float)
        return residuals

    def formula_regressions(self, targets: Targets) -> list[Response]:
        """Each class against the reference, on the rows of those two (Begg and Gray, 1984)."""
        y, (reference, others) = self.values, _reference_and_others(targets)
        return [Response(Logistic, (1.0 * (y == c),), (y == c) | (y == reference)) for c in others]

    def formula_parts(self, targets: Targets, term: Term) -> tuple[Targets, list[Term]] | None:
        if not is_call(term, SCORES):
            return None
        given = dict(zip(term.args[::2], term.args[1::2], strict=True))
        parts = [given.get(Levels((level,))) for level in targets.encoding.levels]
        if parts.count(None) != 1:
            return None
        return replace(targets, reference=parts.index(None)), list(filter(None, parts))

    def formula(
        self, targets: Targets, predictors: Sequence[Term], intercepts: Sequence[float]
    ) -> Term:
        names = (Levels((targets.encoding.levels[c],)) for c in _reference_and_others(targets)[1])
        return Call(SCORES, tuple(chain(*zip(names, predictors, strict=True))))

    def link(self, targets: Targets, predictions: Floats) -> tuple[Floats, list[float]]:
        logs = np.log(_probabilities(predictions).clip(min=np.finfo(np.float32).tiny))
        reference, others = _reference_and_others(targets)
        return logs[:, others] - logs[:, [reference]], []

    @classmethod
    def decode(cls, encoding: Encoding, predictions: Floats) -> dict[str, NDArray[Any]]:
        probabilities = _probabilities(predictions)
        are_numbers = all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", level) for level in encoding.levels)
        levels = np.array(encoding.levels).astype(int if are_numbers else str)
        by_level = zip(encoding.levels, probabilities.T, strict=True)
        return {
            cls.prediction_name: levels[probabilities.argmax(axis=1)],
            **{f"probability_{level}": column for level, column in by_level},
        }

    @classmethod
    def units(cls, encoding: Encoding) -> tuple[str, str]:
        return f"Observed less predicted, for {encoding.levels[-1]}", "Probability"

    def regressions(self) -> list[Response]:
        """One logistic regression for each class against the most frequent: a multinomial logit."""
        y = self.values
        classes, counts = np.unique(y, return_counts=True)
        reference = classes[counts.argmax()] if len(classes) > 2 else classes[0]
        others = classes[classes != reference] if len(classes) > 1 else classes
        return [Response(Logistic, (1.0 * (y == c),), (y == c) | (y == reference)) for c in others]

    def as_variable(self) -> Column:
        return self.column

    @classmethod
    def inverse_link(cls, predictors: Floats) -> Floats:
        chances = expit(predictors)
        return chances if cls.first_predicted else chances / chances.sum(axis=1, keepdims=True)

    def forecast_regressions(self) -> list[Response]:
        """Each class against the rest. Unlike `regressions`, these give every class's chance."""
        return [Response(Logistic, (y,)) for y in self._one_hot().T[self.first_predicted :]]

    def effect_regressions(self) -> dict[str | None, Response]:
        responses, levels = self.regressions(), self.column.levels
        if len(levels) == 2:
            return {None: responses[0]}
        found: dict[str | None, Response] = {}
        for response in responses:
            is_case, included = response.columns[0] == 1, np.asarray(response.included)
            case, reference = (self.values[rows][0] for rows in (is_case, included & ~is_case))
            found[f"{levels[int(case)]} against {levels[int(reference)]}"] = response
        return found

    @property
    def positive_level(self) -> str | None:
        return self.column.levels[1] if len(self.column.levels) == 2 else None

    @property
    def ratios_are_of(self) -> str | None:
        return self.positive_level and f"{self.column.name} = {self.positive_level}"

    def pairs(self, judged: Floats, time: float | None) -> Pairs:
        return Pairs.unweighted(judged, self._one_hot()[:, self.first_predicted :])

    def main_measure(self, values: Floats) -> Metrics:
        return {"accuracy": 1 - self._error_rate(values)}

    def _error_rate(self, values: Floats) -> float:
        return float((_probabilities(values).argmax(axis=1) != self.values).mean())

    def performance(self, judged: Floats, time: float | None) -> Metrics:
        """With several classes, the AUC is the mean over them, and the Brier score the sum."""
        observed = self._one_hot()[:, self.first_predicted :]
        areas = [area for area in map(auc, judged.T, observed.T) if area is not None]
        return {
            "auc": float(np.mean(areas)) if areas else None,
            "error_rate": self._error_rate(judged),
            "brier": float(np.square(observed - judged).sum(axis=1).mean()),
            "calibration_slope": log_odds_slope(judged, observed),
        }

    def measures(self, name: str, time: float | None) -> list[str]:
        return [f"probability of {level}" for level in self.column.levels[self.first_predicted :]]

    def indicators(self, time: float | None) -> Floats | None:
        return self._one_hot()[:, self.first_predicted :]

    def _one_hot(self) -> Floats:
        return np.eye(len(self.column.levels))[self.values.astype(np.intp)]

    def _targets(
        self, encoding: Encoding, likelihoods: Floats, shares: Floats, train: Indices
    ) -> Targets:
        constant = shares[self.first_predicted :]
        as_float32 = constant.astype(np.float32)
        spread = float(np.sqrt((as_float32 * (1 - as_float32)).sum()))
        return Targets(encoding, likelihoods.astype(np.float32), constant, train, spread=spread)


class Bool(Category):
    """Two classes. Programs predict one probability, that of the second."""

    first_predicted = 1
    is_event = True

    def cases(self) -> Floats:
        return self.values

    def performance(self, judged: Floats, time: float | None) -> Metrics:
        ratio = self.pairs(judged, time).observed_over_expected
        return super().performance(judged, time) | {"observed_over_expected": ratio}

    @classmethod
    def predictor_name(cls, name: str, encoding: Encoding) -> str:
        return f"log odds({name} = {encoding.levels[-1]})"

    # Its formula is one number, as for outcomes that have no classes.
    formula_parts = OutcomeType.formula_parts
    formula = OutcomeType.formula


class Ordinal(Category):
    """Ordered classes."""

    def formula_regressions(self, targets: Targets) -> list[Response]:
        return [Response(CumulativeLogit, (targets.values.astype(float),))]

    def formula_parts(self, targets: Targets, term: Term) -> tuple[Targets, list[Term]] | None:
        if not is_call(term, "ordinal") or not set(term.args[1:]) <= {Call(CONSTANT), Hole()}:
            return None
        return targets, [term.args[0]]

    def formula(
        self, targets: Targets, predictors: Sequence[Term], intercepts: Sequence[float]
    ) -> Term:
        return Call("ordinal", (*predictors, *(Number(round(t, 2)) for t in intercepts)))

    def link(self, targets: Targets, predictions: Floats) -> tuple[Floats, list[float]]:
        chances = predictions.clip(min=np.finfo(np.float32).tiny)
        above = chances[:, ::-1].cumsum(axis=1)[:, -2::-1]
        log_odds = np.log(above) - np.log(chances.cumsum(axis=1)[:, :-1])
        score = np.median(log_odds, axis=1, keepdims=True)
        return score, np.median(score - log_odds, axis=0).tolist()

    def effect_regressions(self) -> dict[str | None, Response]:
        """The odds of a higher class, under proportional odds."""
        present = np.unique(self.values).astype(int)
        return {None: Response(CumulativeLogit, (self._one_hot()[:, present],))}

    @property
    def positive_level(self) -> str | None:
        return self.column.levels[-1]

    @property
    def ratios_are_of(self) -> str | None:
        return f"{self.column.name} nearer to {self.positive_level}"

    def regressions(self) -> list[Response]:
        """Logistic regressions at a few cuts of the scale, as under proportional odds."""
        y = self.values
        classes, counts = np.unique(y, return_counts=True)
        if len(classes) < 2:
            return super().regressions()
        below = np.cumsum(counts)[:-1] / len(y)
        shares = np.linspace(0, 1, _MOST_ORDINAL_CUTS + 2)[1:-1, None]
        few = len(below) <= _MOST_ORDINAL_CUTS
        cuts = classes[:-1] if few else classes[np.unique(np.abs(below - shares).argmin(axis=1))]
        return [Response(Logistic, (1.0 * (y > cut),)) for cut in cuts]


def _reference_and_others(targets: Targets) -> tuple[int, list[int]]:
    """The class whose log odds are 0: by default the commonest in training, or the first of two."""
    count = len(targets.encoding.levels)
    if (reference := targets.reference) is None:
        reference = int(targets.constant.argmax()) if count > 2 else 0
    return reference, [index for index in range(count) if index != reference]


def _probabilities(predictions: Predictions) -> Predictions:
    """One column for each class, also for a Bool."""
    return predictions if predictions.shape[-1] > 1 else np.hstack([1 - predictions, predictions])
