"""A censored time as the outcome: predicted as a log hazard, or cut into ordered classes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from houdini.common.columns import Column, Floats, Indices
from houdini.common.encoding import Encoding
from houdini.common.privacy import FEWEST_SHOWN
from houdini.common.thinning import thinned
from houdini.errors import HoudiniError, counted
from houdini.language import types
from houdini.outcomes.censoring import (
    FollowUp,
    Hazard,
    SurvivalCurve,
    chances,
    concordance,
    kaplan_meier,
    martingale_residuals,
    relative_hazards,
)
from houdini.outcomes.classes import Ordinal
from houdini.outcomes.performance import Metrics, Pairs, calibration_slope
from houdini.outcomes.protocol import (
    EVENT,
    Forecast,
    InvalidValue,
    OutcomeDeclaration,
    OutcomeType,
    Predictions,
    Targets,
)
from houdini.regression.cox import Cox
from houdini.regression.likelihoods import Response

_CURVE_POINTS, _CURVE_ROWS = 120, 200


@dataclass(frozen=True)
class Censored(OutcomeType):
    """A time with an event. Its causes and their effects are found by Cox regression.

    A competing event ends the time at risk, as censoring does. So hazards are cause-specific.
    """

    has_competing: bool = False

    column_keys: ClassVar[tuple[str, ...]] = ("time", "event")
    information_unit = "event"
    assumptions = ("Hazards are proportional, and censoring tells nothing beyond the causes.",)

    @classmethod
    def declaration_error(cls, declared: OutcomeDeclaration) -> str | None:
        example = '{ type = "Survival", time = "days", event = "died" }'
        return None if declared.event else f"name its columns, as in {example}."

    @classmethod
    def columns(cls, name: str, declared: OutcomeDeclaration) -> list[tuple[str, str]]:
        assert declared.event
        entry = [(declared.entry, "Entry")] if declared.entry else []
        return [(declared.time or name, "Survival"), (declared.event, EVENT), *entry]

    def invalid_values(self) -> Iterator[InvalidValue]:
        yield from super().invalid_values()
        for row in np.flatnonzero(self.values < 0)[:1]:
            message = "a time cannot be negative. Correct the cell."
            yield InvalidValue(self.column.name, int(row), message)
        for entry in self.others[1:]:
            for row in np.flatnonzero(entry.values > self.values)[:1]:
                message = f"the entry is after '{self.column.name}'. Give both on one time scale."
                yield InvalidValue(entry.name, int(row), message)
        if not self.events.any():
            message = "no row has an event. Check how events are coded."
            yield InvalidValue(self.others[0].name, None, message)

    @property
    def events(self) -> Floats:
        events: Floats = (self.others[0].values == 1).astype(float)
        return events

    def follow_up(self, *causes: int) -> FollowUp:
        """With these codes as the events: by default 1, for the event of interest."""
        events = np.isin(self.others[0].values, causes or [1]).astype(float)
        if not self.others[1:]:
            return FollowUp.from_the_start(self.values, events)
        # A row that ends as it enters is at risk at that moment.
        entries = np.minimum(self.others[1].values, np.nextafter(self.values, -np.inf))
        return FollowUp(self.values, events, entries)

    @property
    def information(self) -> int:
        return int(self.events.sum())

    def summary(self) -> str:
        summary = f"{super().summary()}, {counted(self.information, 'event')}"
        if self.has_competing:
            summary += f" and {int(self.follow_up(2).events.sum()):,} competing"
        return summary

    @classmethod
    def inverse_link(cls, predictors: Floats) -> Floats:
        return predictors

    def forecast_regressions(self) -> list[Response]:
        return [Response(Cox, follow_up) for follow_up in self._by_cause()]

    def baseline_hazards(self, values: Floats) -> list[Hazard]:
        return list(map(Hazard.fit, values.T, self._by_cause()))

    def cases(self) -> Floats:
        return self.events

    def survival_curves(self, forecast: Forecast, rows: Indices) -> list[SurvivalCurve]:
        """A Kaplan–Meier curve of any event for each third of the rows, by predicted risk."""
        (risks, hazards), curves = forecast, []
        thirds = np.array_split(rows[np.argsort(risks[rows, 0], kind="stable")], 3)
        for label, third in zip(("Low", "Middle", "High"), thirds, strict=True):
            if len(third) < 2 * FEWEST_SHOWN:
                continue
            # The curve ends before it would show the last few patients one by one.
            end = float(f"{np.sort(self.values[third])[-FEWEST_SHOWN]:.2g}")
            times = np.linspace(0, end, _CURVE_POINTS)
            shown = risks[thinned(third, _CURVE_ROWS)]
            ends = np.repeat(times, len(shown))
            predicted = None
            if hazards:
                alive = chances(hazards, np.tile(shown, (len(times), 1)), -np.inf, ends)[0]
                predicted = alive.reshape(len(times), -1).mean(axis=1).tolist()
            curve = SurvivalCurve(
                label=f"{label} risk ({len(third):,} rows)",
                times=times.tolist(),
                observed=kaplan_meier(self.follow_up(1, 2).take(third)).at(times).tolist(),
                predicted=predicted,
            )
            curves.append(curve)
        return curves

    def regressions(self) -> list[Response]:
        return [Response(Cox, self.follow_up())]

    def as_variable(self) -> Column:
        """The time of the event, which is missing where it is censored."""
        ranks = np.unique(self.values, return_inverse=True)[1].astype(float)
        return Column("", "Real", np.where(self.events, ranks, np.nan))

    def as_graph_node(self, name: str) -> tuple[Column, list[str]]:
        rows = np.arange(len(self.values))
        residuals = martingale_residuals(self.follow_up(), np.ones(len(rows)), rows)
        note = "In the graph the outcome is its martingale residual: higher is an earlier event."
        return Column(name, "Real", residuals), [note]

    def effect_regressions(self) -> dict[str | None, Response]:
        return {None: self.regressions()[0]}

    @property
    def positive_level(self) -> str | None:
        return next(reversed(self.others[0].levels), None)

    @property
    def ratios_are_of(self) -> str | None:
        return f"{self.others[0].name} = {self.positive_level}"

    def expected(self, forecast: Forecast, time: float | None) -> Floats:
        found = chances(forecast.hazards, forecast.values, -np.inf, time or 0.0)
        return found[self.has_competing][:, None]

    def measures(self, name: str, time: float | None) -> list[str]:
        return [f"{'incidence' if self.has_competing else 'survival'} at {time:g}"]

    def horizon(self, time: float | None) -> float | None:
        return _horizon(self.values, time)

    def indicators(self, time: float | None) -> Floats | None:
        return (self.events * (self.values <= (time or 0)))[:, None]

    def main_measure(self, values: Floats) -> Metrics:
        return {"concordance": concordance(values[:, 0], self.follow_up())}

    def performance(self, judged: Floats, time: float | None) -> Metrics:
        return Censored.main_measure(self, judged)

    def pairs(self, judged: Floats, time: float | None) -> Pairs:
        return Pairs.unweighted(np.zeros(0), np.zeros(0))

    def _by_cause(self) -> list[FollowUp]:
        return [self.follow_up(cause) for cause in ((1, 2) if self.has_competing else (1,))]


class Survival(Censored):
    """A censored time. Programs predict a log hazard ratio."""

    program_type = types.SURVIVAL
    column_keys = ("time", "event", "entry", "competing")
    is_event = predicts_times = True
    loss = "houdini.outcomes.losses:cox_partial_likelihood"
    loss_name = "Cox partial likelihood"
    loss_note = "A batch has smaller risk sets, so its partial likelihood is lower."
    residuals_need_training_rows = True
    prediction_name = "risk"

    @classmethod
    def observed(cls, columns: list[Column], declared: OutcomeDeclaration) -> Self:
        return cls(columns[0], tuple(columns[1:]), bool(declared.competing))

    def fit(self, train: Indices, has_items: bool) -> Targets:
        encoding = Encoding(name=self.column.name, kind=self.column.kind)
        return Targets(encoding, np.column_stack(self.follow_up()), np.zeros(1), train)

    def residuals(self, targets: Targets, predictions: Predictions) -> Floats:
        """Martingale residuals, under the baseline hazard of the training rows."""
        risks, train = predictions[:, 0].astype(float), targets.train
        hazards = relative_hazards(risks, risks[train].mean())
        return martingale_residuals(self.follow_up(), hazards, train)[:, None]

    def nats(self, misfit: float) -> float:
        return misfit * self.information

    @classmethod
    def predictor_name(cls, name: str, encoding: Encoding) -> str:
        return f"log hazard({name})"

    @classmethod
    def units(cls, encoding: Encoding) -> tuple[str, str]:
        return "Martingale residual", "Log hazard"

    def judged(self, forecast: Forecast, time: float | None) -> Floats:
        """The log hazard, and the chance of the event within `time` of the entry."""
        ends = self.values - self._durations + (time or 0)
        incidence = chances(forecast.hazards, forecast.values, self.follow_up().entries, ends)[1]
        return np.column_stack([forecast.values[:, 0], incidence])

    def follow_up_horizon(self, time: float | None) -> float | None:
        return _horizon(self._durations, time)

    def pairs(self, judged: Floats, time: float | None) -> Pairs:
        """Each row whose state at the horizon is known also stands for those censored before it."""
        assert time is not None
        durations, has_ended = self._durations, self.follow_up(1, 2).events == 1
        # At a tied time, events come before censoring.
        ends = np.where(has_ended, np.nextafter(durations, -np.inf), durations)
        uncensored = kaplan_meier(FollowUp.from_the_start(ends, 1.0 * ~has_ended))
        # If nobody was followed to the horizon, the chance of the event by then is unknown.
        is_known = (has_ended | (durations >= time)) & (durations.max() >= time)
        shares = uncensored.at(np.nextafter(np.minimum(durations, time), -np.inf))
        return Pairs(judged[:, 1], self.events * (durations <= time), is_known / shares.clip(1e-12))

    def performance(self, judged: Floats, time: float | None) -> Metrics:
        pairs, (response,) = self.pairs(judged, time), self.regressions()
        rows = response.rows(np.arange(len(judged)))
        return super().performance(judged, time) | {
            "brier": pairs.squared_error,
            "calibration_slope": calibration_slope(response.likelihood(rows), judged[rows, 0]),
            "observed_over_expected": pairs.observed_over_expected,
        }

    @property
    def _durations(self) -> Floats:
        return self.values - self.others[1].values if self.others[1:] else self.values


@dataclass(frozen=True)
class CensoredOrdinal(Censored, Ordinal):
    """An Ordinal declared with cuts and an event. Programs predict the class of the time."""

    cuts: tuple[float, ...] = ()
    classes: tuple[str, ...] = ()

    @classmethod
    def observed(cls, columns: list[Column], declared: OutcomeDeclaration) -> Self:
        return cls(columns[0], tuple(columns[1:]), cuts=declared.cuts, classes=declared.classes)

    def fit(self, train: Indices, has_items: bool) -> Targets:
        encoding = Encoding(
            name=self.column.name, kind="Ordinal", levels=self.classes, as_probabilities=True
        )
        likelihoods, shares = censored_classes(self.values, self.events, self.cuts, train)
        return self._targets(encoding, likelihoods, shares, train)

    @classmethod
    def forecast(cls, encoding: Encoding, predictions: Floats) -> Floats:
        """A risk that only ranks the rows (the expected class, negated), and then each chance."""
        return np.column_stack([-predictions @ np.arange(predictions.shape[1]), predictions])

    def main_measure(self, values: Floats) -> Metrics:
        """The accuracy where the class is known, weighted since censoring thins the later ones."""
        rows = np.arange(len(values))
        likelihoods, shares = censored_classes(self.values, self.events, self.cuts, rows)
        known = rows[np.count_nonzero(likelihoods, axis=1) == 1]
        classes = likelihoods[known].argmax(axis=1)
        weights = shares[classes] / np.bincount(classes)[classes]
        is_correct = values[known, 1:].argmax(axis=1) == classes
        return {"accuracy": float(is_correct @ weights / weights.sum()) if weights.any() else None}


def _horizon(times: Floats, time: float | None) -> float:
    last = float(times.max())
    if time is not None and not 0 < time <= last:
        raise HoudiniError(f"Follow-up ends at {last:g}. Give a time above 0 and up to that.")
    return float(np.median(times)) if time is None else float(time)


def censored_classes(
    times: Floats, events: Floats, cuts: Sequence[float], train: Indices
) -> tuple[Floats, Floats]:
    """For each row and class, the likelihood of the data; and the training rows' class shares.

    A censored row has likelihood 1 under every later class. Under the class in which it was
    censored, it has the share of that class's events that come later, by the training rows'
    Kaplan–Meier curve.
    """
    survival = kaplan_meier(FollowUp.from_the_start(times, events).take(train))
    at_ends = np.r_[1, survival.at(cuts), 0]
    shares, last_seen = -np.diff(at_ends), np.searchsorted(cuts, times)
    still_to_come = (survival.at(times) - at_ends[last_seen + 1]) / shares[last_seen].clip(
        min=1e-12
    )
    likelihoods = 1.0 * ((np.arange(len(shares)) > last_seen[:, None]) & (events == 0)[:, None])
    is_sure = (events == 1) | (last_seen == len(cuts))
    likelihoods[np.arange(len(times)), last_seen] = np.where(is_sure, 1, still_to_come)
    return likelihoods, shares
