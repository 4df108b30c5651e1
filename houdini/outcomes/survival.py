"""A censored time as the outcome: predicted as a log hazard, or cut into ordered classes."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from houdini.common.columns import Column, Floats, Indices
from houdini.common.encoding import Encoding
from houdini.errors import HoudiniError, counted
from houdini.language import types
from houdini.outcomes.censoring import (
    Hazard,
    SurvivalCurve,
    breslow,
    concordance,
    kaplan_meier,
    relative_hazards,
)
from houdini.outcomes.classes import Ordinal
from houdini.outcomes.likelihoods import Cox, Response
from houdini.outcomes.protocol import (
    EVENT,
    InvalidValue,
    OutcomeDeclaration,
    OutcomeType,
    Predictions,
    Targets,
)

_CURVE_POINTS = 120


class Censored(OutcomeType):
    """A time with an event. Its causes and their effects are found by Cox regression."""

    column_keys = ("time", "event")
    information_unit = "event"
    assumptions = ("Hazards are proportional, and censoring tells nothing beyond the causes.",)

    @classmethod
    def declaration_error(cls, declared: OutcomeDeclaration) -> str | None:
        example = '{ type = "Survival", time = "days", event = "died" }'
        return None if declared.event else f"name its columns, as in {example}."

    @classmethod
    def columns(cls, name: str, declared: OutcomeDeclaration) -> list[tuple[str, str]]:
        assert declared.event
        return [(declared.time or name, "Survival"), (declared.event, EVENT)]

    def invalid_values(self) -> Iterator[InvalidValue]:
        yield from super().invalid_values()
        if (self.values < 0).any():
            row = int(np.argmax(self.values < 0))
            yield InvalidValue(
                self.column.name, row, "a time cannot be negative. Correct the cell."
            )
        if not self.events.any():
            message = "no row has an event. Check how events are coded."
            yield InvalidValue(self.others[0].name, None, message)

    @property
    def events(self) -> Floats:
        return self.others[0].values

    @property
    def information(self) -> int:
        return int(self.events.sum())

    def summary(self) -> str:
        return f"{super().summary()}, {counted(self.information, 'event')}"

    @abstractmethod
    def risks(self, predictions: Floats) -> Floats:
        """`[rows]`: higher where the predictions expect an earlier event."""

    def survival_curves(
        self, predictions: Floats, rows: Indices, hazard: Hazard | None
    ) -> list[SurvivalCurve]:
        """A Kaplan–Meier curve for each third of the rows, by predicted risk."""
        risks, curves = self.risks(predictions), []
        thirds = np.array_split(rows[np.argsort(risks[rows], kind="stable")], 3)
        for label, third in zip(("Low", "Middle", "High"), thirds, strict=True):
            ends = self.values[third]
            times = np.linspace(0, ends.max(), _CURVE_POINTS)
            predicted = hazard.survival(risks[third], times).mean(axis=0) if hazard else None
            curve = SurvivalCurve(
                label=f"{label} risk ({len(third):,} rows)",
                times=times.tolist(),
                observed=kaplan_meier(ends, self.events[third]).at(times).tolist(),
                predicted=None if predicted is None else predicted.tolist(),
            )
            curves.append(curve)
        return curves

    def regressions(self) -> list[Response]:
        return [Response(Cox, (self.values, self.events))]

    def as_variable(self) -> Column:
        """The time of the event, which is missing where it is censored."""
        ranks = np.unique(self.values, return_inverse=True)[1].astype(float)
        return Column("", "Real", np.where(self.events, ranks, np.nan))

    def as_graph_node(self, name: str) -> tuple[Column, list[str]]:
        expected = breslow(self.values, self.events, np.ones(len(self.values))).at(self.values)
        note = "In the graph the outcome is its martingale residual: higher is an earlier event."
        return Column(name, "Real", self.events - expected), [note]

    def effect_regressions(self) -> list[Response]:
        return self.regressions()

    def measures(self, name: str, time: float | None) -> list[str]:
        return [f"survival at {time:g}"]

    def horizon(self, time: float | None) -> float | None:
        last = float(self.values.max())
        if time is not None and not 0 < time <= last:
            raise HoudiniError(f"Follow-up ends at {last:g}. Give a time above 0 and up to that.")
        return float(np.median(self.values)) if time is None else float(time)

    def indicators(self, time: float | None) -> Floats | None:
        return (self.events * (self.values <= (time or 0)))[:, None]


class Survival(Censored):
    """A censored time. Programs predict a log hazard ratio, and ties follow Breslow's method."""

    program_type = types.SURVIVAL
    loss = "houdini.outcomes.losses:cox_partial_likelihood"
    loss_name = "Cox partial likelihood"
    loss_note = "A batch has smaller risk sets, so its partial likelihood is lower."
    residuals_need_training_rows = True
    prediction_name = "risk"

    def fit(self, train: Indices, has_items: bool) -> Targets:
        encoding = Encoding(name=self.column.name, kind=self.column.kind)
        return Targets(encoding, np.column_stack([self.values, self.events]), np.zeros(1), train)

    def risks(self, predictions: Predictions) -> Floats:
        return predictions[:, 0].astype(float)

    def residuals(self, targets: Targets, predictions: Predictions) -> Floats:
        """Martingale residuals, under the baseline hazard of the training rows."""
        risks, train = self.risks(predictions), targets.train
        hazards = relative_hazards(risks, risks[train].mean())
        baseline = breslow(self.values[train], self.events[train], hazards[train])
        return (self.events - baseline.at(self.values) * hazards)[:, None]

    def metrics(
        self, targets: Targets, predictions: Predictions, cases: Indices
    ) -> dict[str, float | None]:
        risks = self.risks(predictions)[cases]
        return {"concordance": concordance(risks, self.values[cases], self.events[cases])}

    def baseline_hazard(self, targets: Targets, predictions: Predictions) -> Hazard:
        train = targets.train
        return Hazard.fit(self.risks(predictions)[train], self.values[train], self.events[train])

    @classmethod
    def predictor_name(cls, name: str, encoding: Encoding) -> str:
        return f"log hazard({name})"

    @classmethod
    def units(cls, encoding: Encoding) -> tuple[str, str]:
        return "Martingale residual", "Log hazard"


@dataclass(frozen=True)
class CensoredOrdinal(Censored, Ordinal):
    """An Ordinal declared with cuts and an event. Programs predict the class of the time."""

    cuts: tuple[float, ...] = ()
    classes: tuple[str, ...] = ()

    @classmethod
    def observed(cls, columns: list[Column], declared: OutcomeDeclaration) -> Self:
        return cls(columns[0], tuple(columns[1:]), declared.cuts, declared.classes)

    def fit(self, train: Indices, has_items: bool) -> Targets:
        encoding = Encoding(
            name=self.column.name, kind="Ordinal", levels=self.classes, as_probabilities=True
        )
        likelihoods, shares = censored_classes(self.values, self.events, self.cuts, train)
        return self._targets(encoding, likelihoods, shares, train)

    def risks(self, predictions: Floats) -> Floats:
        return -predictions @ np.arange(predictions.shape[1])


def censored_classes(
    times: Floats, events: Floats, cuts: Sequence[float], train: Indices
) -> tuple[Floats, Floats]:
    """For each row and class, the likelihood of the data; and the training rows' class shares.

    A censored row has likelihood 1 under every later class. Under the class in which it was
    censored, it has the share of that class's events that come later, by the training rows'
    Kaplan–Meier curve.
    """
    survival = kaplan_meier(times[train], events[train])
    at_ends = np.r_[1, survival.at(cuts), 0]
    shares, last_seen = -np.diff(at_ends), np.searchsorted(cuts, times)
    still_to_come = (survival.at(times) - at_ends[last_seen + 1]) / shares[last_seen].clip(
        min=1e-12
    )
    likelihoods = 1.0 * ((np.arange(len(shares)) > last_seen[:, None]) & (events == 0)[:, None])
    is_sure = (events == 1) | (last_seen == len(cuts))
    likelihoods[np.arange(len(times)), last_seen] = np.where(is_sure, 1, still_to_come)
    return likelihoods, shares
