"""A count as the outcome, with an optional exposure such as the time observed."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.special import kl_div

from houdini.common.columns import Floats, Indices
from houdini.common.encoding import Encoding
from houdini.errors import counted
from houdini.outcomes.performance import Metrics, Pairs, calibration_slope
from houdini.outcomes.protocol import (
    InvalidValue,
    OutcomeDeclaration,
    OutcomeType,
    Predictions,
    Targets,
)
from houdini.regression.likelihoods import NegativeBinomial, Poisson, Response

_LARGEST_OUTPUT = 30  # so that no rate overflows


class Count(OutcomeType):
    """A count. Programs predict the log of its rate, and train on the Poisson deviance."""

    column_keys = ("exposure",)
    information_unit = "nonzero count"
    assumptions = ("The expected count is in proportion to the exposure. Its variance is free.",)
    loss = "houdini.outcomes.losses:poisson_deviance"
    loss_name = "Poisson deviance"

    @classmethod
    def columns(cls, name: str, declared: OutcomeDeclaration) -> list[tuple[str, str]]:
        return [(name, "Count"), *([(declared.exposure, "Exposure")] if declared.exposure else [])]

    def invalid_values(self) -> Iterator[InvalidValue]:
        for row in np.flatnonzero((self.values < 0) | (self.values % 1 != 0))[:1]:
            message = "a count is a whole number from 0 up. Correct the cell, or use Real."
            yield InvalidValue(self.column.name, int(row), message)
        for row in np.flatnonzero(self.exposures <= 0)[:1]:
            message = "an exposure must be above 0. Correct the cell, or empty it."
            yield InvalidValue(self.others[0].name, int(row), message)
        yield from super().invalid_values()

    @property
    def exposures(self) -> Floats:
        return self.others[0].values if self.others else np.ones(len(self.values))

    @property
    def information(self) -> int:
        return int(np.count_nonzero(self.values))

    def summary(self) -> str:
        return f"{super().summary()}, {counted(int(self.values.sum()), 'event')}"

    def fit(self, train: Indices, has_items: bool) -> Targets:
        log_rate = self._log_rate(train)
        values = np.column_stack([self.values, log_rate + np.log(self.exposures)])
        encoding = Encoding(name=self.column.name, kind="Real", mean=log_rate)
        return Targets(encoding, values.astype(np.float32), np.zeros(1), train)

    def residuals(self, targets: Targets, predictions: Predictions) -> Floats:
        """Pearson's residuals."""
        rates = self.forecast(targets.encoding, predictions.astype(float))
        means = self.exposures * rates[:, 0]
        return ((self.values - means) / np.sqrt(means))[:, None]

    def nats(self, misfit: float) -> float:
        """As in the quasi-likelihood, a mean deviance above 1 is taken for overdispersion."""
        return len(self.values) * (1 + float(np.log(misfit)) if misfit > 1 else misfit) / 2

    def formula_regressions(self, targets: Targets) -> list[Response]:
        return [Response(NegativeBinomial, (self.values, self.exposures))]

    @classmethod
    def predictor_name(cls, name: str, encoding: Encoding) -> str:
        return f"log rate({name})"

    def link(self, targets: Targets, predictions: Floats) -> tuple[Floats, list[float]]:
        return targets.encoding.mean + predictions, []

    @classmethod
    def to_units(cls, encoding: Encoding, outputs: Any) -> Any:
        """The rate for each unit of exposure."""
        return np.e ** (encoding.mean + outputs)

    @classmethod
    def units(cls, encoding: Encoding) -> tuple[str, str]:
        return "Pearson residual", f"Predicted rate of {encoding.name}"

    @classmethod
    def forecast(cls, encoding: Encoding, predictions: Floats) -> Floats:
        return super().forecast(encoding, predictions.clip(-_LARGEST_OUTPUT, _LARGEST_OUTPUT))

    @classmethod
    def inverse_link(cls, predictors: Floats) -> Floats:
        return np.exp(predictors)

    def cases(self) -> Floats:
        return self.values

    def regressions(self) -> list[Response]:
        """The overall rate is in the exposures, so that fits start near their optimum."""
        log_rate = self._log_rate(np.arange(len(self.values)))
        return [Response(Poisson, (self.values, np.exp(log_rate) * self.exposures), None, log_rate)]

    def measures(self, name: str, time: float | None) -> list[str]:
        return [f"{name} per unit of {self.others[0].name}" if self.others else f"mean {name}"]

    def pairs(self, judged: Floats, time: float | None) -> Pairs:
        return Pairs(judged[:, 0], self.values / self.exposures, self.exposures)

    def main_measure(self, values: Floats) -> Metrics:
        return super().main_measure(values * self.exposures[:, None])

    def performance(self, judged: Floats, time: float | None) -> Metrics:
        rates = judged[:, 0].clip(min=1e-300)
        likelihood = Poisson(self.values, self.exposures)
        return {
            "deviance": 2 * float(kl_div(self.values, rates * self.exposures).mean()),
            **self.main_measure(judged),
            "calibration_slope": calibration_slope(likelihood, np.log(rates)),
            "observed_over_expected": self.pairs(judged, time).observed_over_expected,
        }

    def _log_rate(self, rows: Indices) -> float:
        return float(np.log(max(self.values[rows].sum(), 0.5) / self.exposures[rows].sum()))
