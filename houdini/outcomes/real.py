"""A number as the outcome."""

import numpy as np

from houdini.common.columns import Floats, Indices
from houdini.common.encoding import Encoding
from houdini.outcomes.protocol import OutcomeType, Predictions, Targets
from houdini.regression.likelihoods import Hyperbolic, Response

_FAR_FROM_ZERO = 5  # standard deviations


class Real(OutcomeType):
    """A number. Programs predict its standard score, and train on the absolute error."""

    is_continuous = True
    loss = "houdini.outcomes.losses:absolute_error"
    loss_name = "mean absolute error"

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
        log_likelihood = Hyperbolic(self.values).at(forecast[:, 0]).log_likelihood
        return float(np.exp(-log_likelihood / len(self.values)))

    def nats(self, misfit: float) -> float:
        return len(self.values) * float(np.log(misfit))

    def formula_regressions(self, targets: Targets) -> list[Response]:
        return [Response(Hyperbolic, (self.values,))]

    def regressions(self) -> list[Response]:
        return [Response.standardised(self.values)]
