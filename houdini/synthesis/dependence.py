"""Partial dependence: a program's mean prediction when some variables are set in every row."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

import numpy as np
import torch
from torch import Tensor

from houdini.common.columns import Column, Floats
from houdini.common.privacy import FEWEST_SHOWN
from houdini.library.compiler import Population
from houdini.library.forward import flat_outputs
from houdini.runs.diagnostics import Dependence, JointDependence
from houdini.synthesis.training.data import TrainingData

_MOST_LEVELS, _MOST_CURVES = 20, 4
_POINTS, _PAIR_POINTS = 21, 9
_ITEMS, _PAIR_ITEMS, _IMAGES = 400, 100, 20
_MOST_CELLS = 2**20
_MOST_PAIRED, _MOST_INTERACTIONS = 5, 3
_LEAST_INTERACTION = 0.05  # as a share of the largest spread that a pair causes


class PartialDependence:
    """Of one trained population, averaged over some rows that are not test rows."""

    def __init__(self, population: Population, data: TrainingData) -> None:
        self.population, self.data = population.eval(), data

    def effect(self, column: Column) -> Dependence:
        """The dependence of the prediction on one variable, in the outcome's units."""
        values, outcome = self._values(column, _POINTS, _MOST_LEVELS), self.data.targets.encoding
        means = [outputs.mean(axis=0) for outputs in self._outputs({column.name: values}, _ITEMS)]
        series = self.data.outcome.to_units(outcome, np.array(means).T)
        names = outcome.levels[-len(series) :] or (outcome.name,)
        return self._record(column.name, values, dict(zip(names, series.tolist(), strict=True)))

    def interactions(self, columns: Sequence[Column]) -> list[JointDependence]:
        """The pairs whose effects on a single linear predictor are furthest from adding up."""
        if self._link(self.data.constant[:1].double().numpy()).shape[1] > 1:
            return []
        found = list(self._pairs(columns[:_MOST_PAIRED]))
        least = _LEAST_INTERACTION * max((spread for _, spread, _ in found), default=0)
        found.sort(key=lambda entry: -entry[0])
        return [pair for size, _, pair in found[:_MOST_INTERACTIONS] if size > least > 0]

    def _pairs(self, columns: Sequence[Column]) -> Iterator[tuple[float, float, JointDependence]]:
        data = self.data
        for pair in combinations(columns, 2):
            along, by = sorted(pair, key=lambda column: -(len(column.levels) or np.inf))
            xs, zs = (
                self._values(along, _PAIR_POINTS, _MOST_LEVELS),
                self._values(by, 3, _MOST_CURVES),
            )
            settings = {along.name: np.tile(xs, len(zs)), by.name: zs.repeat(len(xs))}
            means = [self._link(outputs).mean() for outputs in self._outputs(settings, _PAIR_ITEMS)]
            grid = np.reshape(means, (len(zs), len(xs)))
            rest = grid - grid.mean(axis=0) - grid.mean(axis=1, keepdims=True)
            levels = data.layout.encodings[by.name].levels
            names = [levels[int(z)] if levels else f"{z:.4g}" for z in zs]
            effect = self._record(along.name, xs, dict(zip(names, grid.tolist(), strict=True)))
            yield rest.std(), grid.std(), JointDependence(effect=effect, by=by.name)

    def _link(self, outputs: Floats) -> Floats:
        return self.data.outcome.link(self.data.targets, outputs)[0]

    def _values(self, column: Column, points: int, levels: int) -> Floats:
        """Numbers across the variable's range, or the indices of its commonest levels."""
        encoding = self.data.layout.encodings[column.name]
        if encoding.levels:
            return np.sort(np.argsort(encoding.shares)[-levels:]).astype(float)
        # The ends are no single patient's extremes.
        tail = np.clip(FEWEST_SHOWN / column.known.sum(), 0.02, 0.25)
        low, high = np.quantile(column.values[column.known], [tail, 1 - tail])
        return np.linspace(low, high, points)

    def _outputs(self, settings: Mapping[str, Floats], items: int) -> Iterator[Floats]:
        """For each setting of these variables, `[cases, width]`: the mean over seeds."""
        data, layout = self.data, self.data.layout
        rows = data.subsample(data.split.non_test, _IMAGES if layout.image_banks else items)
        # On a table, a call's time is mostly overhead, so many settings share one.
        room = _MOST_CELLS // (len(rows) * sum(layout.widths.values()))
        at_once = 1 if data.scope.structured or layout.image_banks else max(1, room)
        for start in range(0, min(map(len, settings.values())), at_once):
            some = {name: values[start : start + at_once] for name, values in settings.items()}
            yield from self._together(some, rows)

    @torch.no_grad()
    def _together(self, settings: Mapping[str, Floats], rows: Tensor) -> list[Floats]:
        data, layout, count = self.data, self.data.layout, min(map(len, settings.values()))
        batch = data.inputs.take(rows.repeat(count))
        assert batch.raw is not None
        for name, values in settings.items():
            encoding = layout.encodings[name]
            column = Column(name, encoding.kind, values.repeat(len(rows)), encoding.levels)
            batch.variables[..., layout.slices[name]] = torch.from_numpy(encoding.encode(column))
            batch.raw[..., list(layout.widths).index(name)] = torch.from_numpy(column.values)
        outputs = data.defined(flat_outputs(self.population(batch), batch))
        return np.split(outputs.double().mean(dim=0).numpy(), count)

    def _record(self, name: str, values: Floats, predictions: dict[str, list[float]]) -> Dependence:
        levels = self.data.layout.encodings[name].levels
        return Dependence(
            variable=name,
            numbers=[] if levels else values.tolist(),
            levels=[levels[int(index)] for index in values] if levels else [],
            predictions=predictions,
        )
