"""The interface that every type of outcome implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from houdini.common.choices import Implementation
from houdini.common.columns import Column, Floats, Indices
from houdini.common.encoding import Encoding
from houdini.errors import HoudiniError
from houdini.language import types
from houdini.language.terms import Term
from houdini.language.types import Constructed, Type
from houdini.outcomes.censoring import Hazard, SurvivalCurve
from houdini.outcomes.performance import Metrics, Pairs, calibration_slope
from houdini.regression.likelihoods import Gaussian, Response

Predictions: TypeAlias = NDArray[np.floating[Any]]
"""`[cases, width]`: one program's outputs. A case is a row, or an item of a list or a graph."""

EVENT = "Event"
"""The kind of a column that is 0 for a censored time, 1 for an event and 2 for a competing one."""


class OutcomeDeclaration(Protocol):
    """What a task file says of its outcome."""

    @property
    def item(self) -> Constructed: ...
    @property
    def time(self) -> str | None: ...
    @property
    def event(self) -> str | None: ...
    @property
    def entry(self) -> str | None: ...
    @property
    def exposure(self) -> str | None: ...
    @property
    def error(self) -> str | None: ...
    @property
    def competing(self) -> tuple[str, ...]: ...
    @property
    def cuts(self) -> tuple[float, ...]: ...
    @property
    def classes(self) -> tuple[str, ...]: ...


class InvalidValue(NamedTuple):
    """A column, or one row of it, that an outcome cannot have."""

    column: str
    row: int | None
    message: str


@dataclass(frozen=True)
class Targets:
    """An outcome encoded for training. Every statistic comes from the `train` cases."""

    encoding: Encoding
    """What turns a prediction back into the outcome's units or levels. A run stores it."""
    values: NDArray[np.floating[Any]]
    """`[cases, ...]`: what the loss compares predictions with."""
    constant: Floats
    """`[width]`: the best prediction that ignores the inputs."""
    train: Indices
    loss_scale: float = 1.0
    """The factor that turns a loss into the outcome's units."""
    spread: float = 1.0
    """The size of a large change in a prediction, which makes gradient norms unit-free."""
    reference: int | None = None
    """The class whose log odds are 0 in a formula, if a sketch has chosen it."""


class Forecast(NamedTuple):
    """Predictions in a form that programs and regressions share."""

    values: Floats
    """`[rows, width]`: means, rates, the chances of classes, or a log hazard for each event."""
    hazards: Sequence[Hazard] = ()
    """The baselines of the log hazards, where times can be predicted."""


def or_constant(outputs: Predictions, constant: Floats) -> NDArray[Any]:
    """The one rule for scoring an undefined prediction: the constant predictor's stands in."""
    is_defined = np.isfinite(outputs).all(axis=-1, keepdims=True)
    return np.where(is_defined, outputs, constant.astype(outputs.dtype))


@dataclass(frozen=True)
class OutcomeType(ABC):
    """Each subclass is one type of outcome, and an instance holds the observed columns.

    A subclass sets `loss` and `loss_name`, and implements the three abstract methods. The other
    members have defaults that suit one column of numbers.
    """

    column: Column
    """The observed values, or for a censored outcome the times."""
    others: tuple[Column, ...] = ()
    """The rest of `columns`, such as the events."""

    program_type: ClassVar[Type | None] = types.REAL
    """The type that programs return. None stands for the declared type, with its classes."""
    column_keys: ClassVar[tuple[str, ...]] = ()
    """The keys of its declaration that name columns, or their values."""
    is_continuous: ClassVar[bool] = False
    """Whether it is a signal plus additive noise, as the classical ICP methods assume."""
    information_unit: ClassVar[str] = "row"
    assumptions: ClassVar[tuple[str, ...]] = ()
    """What its regressions assume, in sentences for the verdict."""

    loss: ClassVar[Implementation]
    """From predictions `[members, cases, width]` and `Targets.values` to `[members]`, in torch."""
    loss_name: ClassVar[str]
    loss_note: ClassVar[str] = ""
    """A note that is shown with its training curve."""
    penalised: ClassVar[Implementation] = "houdini.outcomes.losses:first_output"
    """From the same two tensors to the f of the ε-ICP penalty, `[members, cases]`."""
    predicts_times: ClassVar[bool] = False
    """Whether its programs give log hazards."""
    is_event: ClassVar[bool] = False
    """Whether it predicts the chance of one event, so that acting on it has a net benefit."""
    residuals_need_training_rows: ClassVar[bool] = False
    prediction_name: ClassVar[str] = "prediction"

    # Reading

    @classmethod
    def declaration_error(cls, declared: OutcomeDeclaration) -> str | None:
        """What the declaration lacks, if anything."""
        return None

    @classmethod
    def columns(cls, name: str, declared: OutcomeDeclaration) -> list[tuple[str, str]]:
        """The name and kind of each column to read, `column` first.

        A kind that is neither a scalar type nor `EVENT` is read as numbers.
        """
        return [(name, declared.item.name)]

    @classmethod
    def observed(cls, columns: list[Column], declared: OutcomeDeclaration) -> Self:
        """Build the outcome from its columns as they were read."""
        return cls(columns[0], tuple(columns[1:]))

    def invalid_values(self) -> Iterator[InvalidValue]:
        """The reasons to refuse the data."""
        if np.ptp(self.values[self.column.known]) == 0:
            message = "the outcome is the same in every row, so there is nothing to explain."
            yield InvalidValue(self.column.name, None, f"{message} Check the column.")

    @property
    def values(self) -> Floats:
        return self.column.values

    @property
    def information(self) -> int:
        """How many observations it holds, counted in `information_unit`."""
        return len(self.values)

    def take(self, rows: Indices) -> Self:
        others = tuple(column.take(rows) for column in self.others)
        return replace(self, column=self.column.take(rows), others=others)

    def summary(self) -> str:
        """Its levels or its range, for `houdini check`."""
        return self.column.summary()

    # Training

    @abstractmethod
    def fit(self, train: Indices, has_items: bool) -> Targets:
        """Encode it for training. `has_items` says whether an input is a list or a graph."""

    @abstractmethod
    def residuals(self, targets: Targets, predictions: Predictions) -> Floats:
        """`[cases, width]`, from predictions for all cases."""

    def misfit(self, loss: float, forecast: Floats) -> float:
        """The mean loss by which programs are ranked, given the training loss on these cases."""
        return loss

    def nats(self, misfit: float) -> float:
        """The negative log-likelihood of all these cases at that misfit, up to a constant."""
        return misfit * len(self.values)

    # Formulas

    def formula_regressions(self, targets: Targets) -> list[Response]:
        """The regressions whose linear predictors a formula gives."""
        return self.regressions()

    def formula_parts(self, targets: Targets, term: Term) -> tuple[Targets, list[Term]] | None:
        """The inverse of `formula`, if the term has its form, with the targets that it needs."""
        return targets, [term]

    def formula(
        self, targets: Targets, predictors: Sequence[Term], intercepts: Sequence[float]
    ) -> Term:
        """The program with these linear predictors, and with their likelihoods' own intercepts."""
        return predictors[0]

    @classmethod
    def predictor_name(cls, name: str, encoding: Encoding) -> str:
        """The left-hand side of a formula for the outcome of this name."""
        return name

    def link(self, targets: Targets, predictions: Floats) -> tuple[Floats, list[float]]:
        """The predictors, `[cases, predictors]`, and intercepts that give these predictions."""
        return self.to_units(targets.encoding, predictions), []

    # Predicting and reporting

    @classmethod
    def to_units(cls, encoding: Encoding, outputs: Any) -> Any:
        """From a program's outputs to the outcome's units. It must accept arrays and tensors."""
        return encoding.mean + encoding.scale * outputs

    @classmethod
    def decode(cls, encoding: Encoding, predictions: Floats) -> dict[str, NDArray[Any]]:
        """The columns that `predict` returns."""
        return {cls.prediction_name: cls.to_units(encoding, predictions[:, 0])}

    @classmethod
    def units(cls, encoding: Encoding) -> tuple[str, str]:
        """The axis labels of residuals and of predictions."""
        return "Observed less predicted", f"Predicted {encoding.name}"

    @classmethod
    def forecast(cls, encoding: Encoding, predictions: Floats) -> Floats:
        """From a program's outputs to a `Forecast`'s values."""
        values: Floats = cls.to_units(encoding, predictions)
        return values

    @classmethod
    def inverse_link(cls, predictors: Floats) -> Floats:
        """From the linear predictors of `forecast_regressions` to a `Forecast`'s values."""
        return predictors

    def forecast_regressions(self) -> list[Response]:
        """The regressions that together predict the outcome."""
        return self.regressions()

    def baseline_hazards(self, values: Floats) -> list[Hazard]:
        """A `Forecast`'s hazards, given its values for these rows."""
        return []

    def cases(self) -> Floats | None:
        """For each row, its number of events, if the outcome has events."""
        return None

    def survival_curves(self, forecast: Forecast, rows: Indices) -> list[SurvivalCurve]:
        """The report's Kaplan–Meier curves for these rows, if it has times."""
        return []

    # Finding causes and their effects

    @abstractmethod
    def regressions(self) -> list[Response]:
        """The regressions whose invariance stands for the outcome's."""

    def as_variable(self) -> Column:
        """The outcome as an ordinary variable, for tests that condition on it."""
        return replace(self.column, kind="Real")

    def as_graph_node(self, name: str) -> tuple[Column, list[str]]:
        """The one variable that stands for it in a causal graph, with notes for the user."""
        return self.as_variable(), []

    def effect_regressions(self) -> dict[str | None, Response]:
        """The regressions whose coefficients are the effects, by class if there are several."""
        return {None: self.regressions()[0]}

    @property
    def positive_level(self) -> str | None:
        """The level whose odds or hazard the effects are ratios of."""
        return None

    @property
    def ratios_are_of(self) -> str | None:
        """That level, in words that also name its column."""
        return None

    def expected(self, forecast: Forecast, time: float | None) -> Floats:
        """`[rows, measures]`: what a what-if compares."""
        return forecast.values

    def measures(self, name: str, time: float | None) -> list[str]:
        """The names of the quantities that a what-if compares."""
        return [f"mean {name}"]

    def horizon(self, time: float | None) -> float | None:
        """The time at which predictions are compared, given the one that the user asked for."""
        if time is not None:
            raise HoudiniError("Only a censored outcome has a time. Leave it out.")
        return None

    def indicators(self, time: float | None) -> Floats | None:
        """`[rows, measures]`: 1 where a row has the outcome, if the measures are probabilities."""
        return None

    # Judging predictions

    def judged(self, forecast: Forecast, time: float | None) -> Floats:
        """`[rows, width]`: all that is needed to judge a forecast for these rows, at a horizon."""
        return forecast.values

    def follow_up_horizon(self, time: float | None) -> float | None:
        """Like `horizon`, but counted from each row's entry."""
        return self.horizon(time)

    def pairs(self, judged: Floats, time: float | None) -> Pairs:
        """What a calibration plot compares."""
        return Pairs.unweighted(judged, self.values)

    def main_measure(self, values: Floats) -> Metrics:
        """The one measure of a `Forecast`'s values that is given for every program and split."""
        return {"rmse": float(np.sqrt(np.square(self.values - values[:, 0]).mean()))}

    def performance(self, judged: Floats, time: float | None) -> Metrics:
        """The measures of accuracy and of calibration, the main one first."""
        errors = self.values - judged[:, 0]
        return {
            **self.main_measure(judged),
            "mean_absolute_error": float(np.abs(errors).mean()),
            "calibration_slope": calibration_slope(Gaussian(self.values), judged[:, 0]),
            "observed_less_expected": float(errors.mean()),
        }
