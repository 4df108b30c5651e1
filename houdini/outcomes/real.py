"""A number as the outcome."""

from collections.abc import Iterator

import numpy as np

from houdini.common.columns import Floats, Indices
from houdini.common.encoding import Encoding
from houdini.outcomes.protocol import (
    InvalidValue,
    OutcomeDeclaration,
    OutcomeType,
    Predictions,
    Targets,
)
from houdini.regression.likelihoods import Hyperbolic, Response

_FAR_FROM_ZERO = 5  # standard deviations


class Real(OutcomeType):
    """A number. Programs predict its standard score, and train on the absolute error."""

    is_continuous = True
    loss = "houdini.outcomes.losses:absolute_error"
    loss_name = "mean absolute error"
    column_keys = ("error",)

    @classmethod
    def columns(cls, name: str, declared: OutcomeDeclaration) -> list[tuple[str, str]]:
        return [(name, "Real"), *([(declared.error, "Error")] if declared.error else [])]

    def invalid_values(self) -> Iterator[InvalidValue]:
        for errors in self.others:
            for row in np.flatnonzero(errors.values <= 0)[:1]:
                message = "a standard error must be above 0. Correct the cell, or empty it."
                yield InvalidValue(errors.name, int(row), message)
        yield from super().invalid_values()

    @property
    def _with_errors(self) -> tuple[Floats, ...]:
        return self.values, *(errors.values for errors in self.others)

    def fit(self, train: Indices, has_items: bool) -> Targets:
        encoding = Encoding.fit(self.column, train)
        # A sum of items generalises to longer lists only if the encoding does not shift zero.
        if has_items and abs(encoding.mean) < _FAR_FROM_ZERO * encoding.scale:
            encoding = encoding.model_copy(update={"mean": 0.0})
        scores = encoding.numbers(self.column)
        median = np.array([np.median(scores[train])])
        return Targets(encoding, scores.astype(np.float32), median, train, encoding.scale)

    def residuals(self, targets: Targets, predictions: Predictions) -> Floats:
        errors: Floats = (targets.values[:, None] - predictions).astype(float)
        return targets.loss_scale * errors

    def misfit(self, loss: float, forecast: Floats) -> float:
        """The noise's scale under the likelihood of formulas, which predict a mean."""
        log_likelihood = Hyperbolic(*self._with_errors).at(forecast[:, 0]).log_likelihood
        return float(np.exp(-log_likelihood / len(self.values)))

    def nats(self, misfit: float) -> float:
        return len(self.values) * float(np.log(misfit))

    def formula_regressions(self, targets: Targets) -> list[Response]:
        return [Response(Hyperbolic, self._with_errors)]

    def regressions(self) -> list[Response]:
        return [Response.standardised(self.values)]
