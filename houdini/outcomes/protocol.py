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
from houdini.outcomes.likelihoods import Response

Predictions: TypeAlias = NDArray[np.floating[Any]]
"""`[cases, width]`: one program's outputs. A case is a row, or an item of a list or a graph."""

EVENT = "Event"
"""The kind of a column that is 1 for an event and 0 for a censored time."""


class OutcomeDeclaration(Protocol):
    """What a task file says of its outcome."""

    @property
    def item(self) -> Constructed: ...
    @property
    def time(self) -> str | None: ...
    @property
    def event(self) -> str | None: ...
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


@dataclass(frozen=True)
class OutcomeType(ABC):
    """Each subclass is one type of outcome, and an instance holds the observed columns.

    A subclass sets `loss` and `loss_name`, and implements the four abstract methods. The other
    members have defaults that suit one column of numbers.
    """

    column: Column
    """The observed values, or for a censored outcome the times."""
    others: tuple[Column, ...] = ()
    """The rest of `columns`, such as the events."""

    program_type: ClassVar[Type | None] = types.REAL
    """The type that programs return. None stands for the declared type, with its classes."""
    column_keys: ClassVar[tuple[str, ...]] = ()
    """The keys of its declaration that name columns."""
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

    @abstractmethod
    def metrics(
        self, targets: Targets, predictions: Predictions, cases: Indices
    ) -> dict[str, float | None]:
        """The metrics to report beside the loss on these cases, the main one first."""

    def baseline_hazard(self, targets: Targets, predictions: Predictions) -> Hazard | None:
        """What a run must store to predict survival at a time, if it can."""
        return None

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

    def survival_curves(
        self, predictions: Floats, rows: Indices, hazard: Hazard | None
    ) -> list[SurvivalCurve]:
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

    def effect_regressions(self) -> list[Response]:
        """One regression for each of the `measures` that a what-if compares."""
        return self.regressions()

    def measures(self, name: str, time: float | None) -> list[str]:
        """The names of the quantities that a what-if compares."""
        return [f"mean {name}"]

    def horizon(self, time: float | None) -> float | None:
        """The time at which a what-if compares, given the one that the user asked for."""
        if time is not None:
            raise HoudiniError("Only a censored outcome has a time. Leave it out.")
        return None

    def indicators(self, time: float | None) -> Floats | None:
        """`[rows, measures]`: 1 where a row has the outcome, if the measures are probabilities."""
        return None
