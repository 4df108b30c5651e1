"""The contents of `comparators.json`: the constant, a plain regression and gradient boosting."""

from collections.abc import Mapping

import numpy as np
from pydantic import Field

from houdini.common.columns import Floats, Indices
from houdini.common.files import Record
from houdini.common.ragged import Lists
from houdini.outcomes.censoring import Hazard
from houdini.outcomes.protocol import Forecast
from houdini.runs.model import Model
from houdini.runs.result import FORMAT

CONSTANT, REGRESSION, BOOSTING = "constant", "regression", "boosting"


class Tree(Record):
    """A regression tree, as arrays over its nodes. A leaf has no children, which is -1."""

    features: list[int]
    thresholds: list[float]
    children: list[tuple[int, int]]
    values: list[float]

    def predict(self, features: Floats) -> Floats:
        children, rows = np.array(self.children), np.arange(len(features))
        tested, thresholds = np.maximum(self.features, 0), np.array(self.thresholds)
        nodes = np.zeros(len(features), np.intp)
        while (is_inner := children[nodes, 0] >= 0).any():
            goes_right = features[rows, tested[nodes]] > thresholds[nodes]
            nodes = np.where(is_inner, children[nodes, goes_right.astype(np.intp)], nodes)
        return np.array(self.values)[nodes]


class LinearPredictor(Record):
    """One linear predictor, in the outcome's units, of the encoded variables."""

    intercept: float
    slopes: list[float] = Field(default_factory=list)
    trees: list[Tree] = Field(default_factory=list)

    def predict(self, features: Floats) -> Floats:
        linear = self.intercept + features[:, : len(self.slopes)] @ np.array(self.slopes)
        values: Floats = sum((tree.predict(features) for tree in self.trees), linear)
        return values


class Comparator(Record):
    """A predictor for each of the outcome's regressions, with any baseline hazards."""

    predictors: list[LinearPredictor]
    hazards: list[Hazard]


class Comparators(Record):
    """Simple models of the outcome, fitted to the same rows as the run's programs."""

    format: int = FORMAT
    comparators: dict[str, Comparator]
    reads: list[str] | None = None
    """Their variables. Those of version 0.1.0 read the plain columns."""

    def forecasts(self, model: Model, features: Floats) -> dict[str, Forecast]:
        """Those that can be made from the features. The constant needs only `[rows, 0]`."""
        link = model.task.outcome_type.inverse_link
        return {
            name: Forecast(
                link(np.column_stack([p.predict(features) for p in each.predictors])), each.hazards
            )
            for name, each in self.comparators.items()
            if name == CONSTANT or features.shape[1]
        }


def list_features(model: Model, name: str, items: Floats, lengths: Indices) -> Floats:
    """What comparators read of a list's encoded items: the mean, or the last of its records."""
    lists, blocks = Lists(lengths), []
    for encoding in model.item_encodings[name]:
        features, items = items[:, : encoding.width].T, items[:, encoding.width :]
        if model.task.inputs[name].fields:
            blocks.append(lists.last(features[:-1], features[-1] == 0).T)
        else:
            blocks.append(lists.mean(features).T)
    return np.hstack(blocks)


def with_competing(forecast: Forecast, others: Mapping[str, Forecast]) -> Forecast:
    """A program's forecast, with the plain regression's hazard of any competing event."""
    plain = others.get(REGRESSION) or others.get(CONSTANT)
    if plain is None or not plain.hazards[1:]:
        return forecast
    values = np.hstack([forecast.values, plain.values[:, 1:]])
    return Forecast(values, [*forecast.hazards, *plain.hazards[1:]])
