"""From predictions to their performance, with intervals from a jackknife over groups."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from houdini.common.columns import Column, Floats, Indices
from houdini.outcomes.performance import Metrics, Pairs
from houdini.outcomes.protocol import OutcomeType
from houdini.regression.resampling import Resampler
from houdini.runs.validation.comparators import CONSTANT
from houdini.runs.validation.records import PROGRAM, Curve, Metric, Performance, ScoredRows

_FEWEST_GROUPS, _MANY_EVENTS = 10, 50
_BINS, _CASES_A_BIN = 10, 15
_THRESHOLDS = 30
_RANKING = ("auc", "concordance", "calibration_slope")
_SHARES = ("auc", "concordance", "error_rate")
_SIGNED = ("calibration_slope", "observed_less_expected", "net_benefit")


@dataclass(frozen=True)
class Assessment:
    """Judges predictors on the same rows. `judged` holds `outcome.judged` of each one's forecast.

    The jackknife leaves out each of `blocks` random blocks of groups in turn.
    """

    outcome: OutcomeType
    judged: Mapping[str, Floats]
    groups: Indices
    time: float | None
    blocks: int
    chosen_threshold: float | None = None
    folds: Indices | None = None
    """Which fold predicted each row, if there were several."""
    are_folds_alike: bool = False
    """Whether they were drawn at random, so that calibration is measured across them."""

    def performance(self, environment: Column | None = None) -> Performance:
        codes = np.unique(environment.values if environment else []).astype(np.intp)
        pairs = {name: self.outcome.pairs(v, self.time) for name, v in self.judged.items()}
        return Performance(
            overall=self._sample(np.arange(len(self.groups))),
            by_environment={
                environment.levels[code]: self._sample(np.flatnonzero(environment.values == code))
                for code in codes
                if environment
            },
            time=self.time if self.outcome.predicts_times else None,
            threshold=self.threshold,
            calibration={
                name: _calibration(each)
                for name, each in pairs.items()
                if name != CONSTANT and each.weights.any()
            },
            net_benefit=self._decision_curves(pairs) if self.threshold else {},
        )

    @cached_property
    def threshold(self) -> float | None:
        """By default the share with the event, where acting on all is as good as acting on none."""
        if not self.outcome.is_event:
            return None
        pairs = self.outcome.pairs(self.judged[PROGRAM], self.time)
        share = np.clip(pairs.mean(pairs.observed) or 0, 0.001, 0.99)
        return self.chosen_threshold or float(f"{share:.2g}")

    def _sample(self, rows: Indices) -> ScoredRows:
        resampler = Resampler(self.groups[rows])
        whole, parts = self._metrics(rows), []
        if resampler.n_groups >= _FEWEST_GROUPS:
            parts = [self._metrics(rows[part]) for part in resampler.jackknife(self.blocks)]
        cases = self.outcome.take(rows).cases()
        events = None if cases is None else int(cases.sum())
        scores = {
            name: {
                key: _metric(key, value, [part[name][key] for part in parts])
                for key, value in metrics.items()
            }
            for name, metrics in whole.items()
        }
        main = next(iter(whole[PROGRAM]))
        if main in _SHARES[:2] and events:
            for metrics in scores.values():
                metrics[main] = _widened(metrics[main], events, len(rows) - events)

        def lead(metrics: dict[str, Metrics], name: str) -> float | None:
            own, other = metrics[PROGRAM][main], metrics[name][main]
            return None if own is None or other is None else own - other

        differences = {
            name: _metric(_SIGNED[0], lead(whole, name), [lead(part, name) for part in parts])
            for name in whole
            if name not in (PROGRAM, CONSTANT)
        }
        return ScoredRows(rows=len(rows), events=events, scores=scores, differences=differences)

    def _metrics(self, rows: Indices) -> dict[str, Metrics]:
        outcome, found = self.outcome.take(rows), {}
        for name, judged in self.judged.items():
            found[name] = outcome.performance(judged[rows], self.time)
            if self.threshold:
                pairs = outcome.pairs(judged[rows], self.time)
                found[name]["net_benefit"] = pairs.net_benefit(self.threshold)
            if name == CONSTANT:
                found[name] |= dict.fromkeys(found[name].keys() & _RANKING)
            elif self.folds is not None and np.ptp(self.folds[rows]):
                keys = found[name].keys() & (_SHARES[:2] if self.are_folds_alike else _RANKING)
                found[name] |= self._within_folds(judged, rows, self.folds[rows], keys)
        return found

    def _within_folds(
        self, judged: Floats, rows: Indices, folds: Indices, keys: Collection[str]
    ) -> Metrics:
        """Means over the folds, weighted by their information.

        Ranking rows across folds would measure how the folds' intercepts differ.
        """
        values, weights = [], list[int]()
        for part in (rows[folds == fold] for fold in np.unique(folds)):
            outcome = self.outcome.take(part)
            metrics, cases = outcome.performance(judged[part], self.time), outcome.cases()
            values.append([metrics[key] for key in keys])
            weights.append(len(part) if cases is None else int(np.count_nonzero(cases)))
        means = np.ma.average(np.ma.masked_invalid(np.array(values, float)), 0, weights)
        return dict(zip(keys, means.tolist(), strict=True))

    def _decision_curves(self, pairs: dict[str, Pairs]) -> dict[str, Curve]:
        own = pairs[PROGRAM]
        pairs = {name: each for name, each in pairs.items() if name != CONSTANT}
        pairs["all"] = own._replace(expected=np.ones(len(own.expected)))
        highest = min(0.95, max(np.quantile(own.expected, 0.99), 2 * (self.threshold or 0)))
        thresholds = np.linspace(0, highest, _THRESHOLDS).tolist()
        return {
            name: Curve(x=thresholds, y=[each.net_benefit(t) or 0.0 for t in thresholds])
            for name, each in pairs.items()
        }


def _metric(key: str, value: float | None, parts: list[float | None]) -> Metric | None:
    if value is None or not np.isfinite(value):
        return None
    values = np.array(parts, dtype=float)
    if not len(values) or not np.isfinite(values).all():
        return Metric(value=value, interval=None)
    margin = stdtrit(len(values) - 1, 0.975) * np.sqrt((len(values) - 1) * values.var())
    lowest, highest = -np.inf if key in _SIGNED else 0, 1 if key in _SHARES else np.inf
    return Metric(value=value, interval=(max(lowest, value - margin), min(highest, value + margin)))


def _widened(area: Metric | None, events: int, others: int) -> Metric | None:
    """With few events the jackknife is too narrow, so Newcombe's (2006) interval widens it."""
    if area is None or area.interval is None or min(events, others) >= _MANY_EVENTS or not others:
        return area
    grid, half = np.linspace(0.0005, 0.9995, 1000), (events + others) / 2 - 1
    spread = 1 + half * ((1 - grid) / (2 - grid) + grid / (1 + grid))
    variances = grid * (1 - grid) * spread / (events * others)
    ends = [*grid[np.square(grid - area.value) <= 1.96**2 * variances].tolist(), *area.interval]
    return Metric(value=area.value, interval=(min(ends), max(ends)))


def _calibration(pairs: Pairs) -> Curve:
    counted = np.flatnonzero(pairs.weights)
    order = counted[np.argsort(pairs.expected[counted], kind="stable")]
    cases = np.count_nonzero(pairs.observed[counted])
    bins = np.array_split(order, int(np.clip(cases // _CASES_A_BIN, 2, _BINS).clip(max=len(order))))
    x, y = (
        [float(np.average(values[rows], weights=pairs.weights[rows])) for rows in bins]
        for values in (pairs.expected, pairs.observed)
    )
    return Curve(x=x, y=y)
