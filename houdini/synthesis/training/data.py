"""Everything that training needs, as tensors that are made once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from houdini.common.backbones import LEAST_SIDE
from houdini.common.choices import imported
from houdini.common.columns import Flags, Floats, Indices
from houdini.common.ragged import item_indices
from houdini.common.thinning import thinned
from houdini.language.scope import Scope
from houdini.library.compiler import Population
from houdini.library.devices import CPU, on_device
from houdini.library.forward import flat_outputs, predict
from houdini.library.store.entries import Port
from houdini.library.values import Batch, Layout, Rows
from houdini.outcomes.performance import Metrics
from houdini.outcomes.protocol import OutcomeType, Targets, or_constant
from houdini.regression.resampling import design_effect
from houdini.runs.encoder import encode_rows
from houdini.runs.model import Model
from houdini.tasks.data.cohort import Cohort
from houdini.tasks.data.dataset import Dataset
from houdini.tasks.data.environments import Environments
from houdini.tasks.data.splits import Split
from houdini.tasks.spec.declaration import COLLECTIONS

_MOST_FEATURES = 50
_SURELY_SOME = 7  # expected events, of which chance leaves none once in a thousand times


@dataclass(frozen=True)
class TrainingData:
    """A data set as tensors.

    A *case* is one value of the outcome. There is one for each row, or for a list or a graph
    outcome one for each item whose value is `known`, which is `[items]`. `groups` is `[rows]`.
    """

    scope: Scope
    layout: Layout
    inputs: Rows
    outcome: OutcomeType
    targets: Targets
    split: Split
    environments: Environments
    groups: Indices
    units: dict[str, float]
    """The standard deviation of each Real variable, in its own units."""
    known: Flags | None = None
    device: torch.device = CPU

    @cached_property
    def device_inputs(self) -> Rows:
        """The inputs, moved to the device once. Row numbers stay on the CPU."""
        return self.inputs.to(self.device)

    def cases(self, rows: Tensor | Indices) -> Tensor:
        """The indices of these rows' cases."""
        if self.known is None:
            return torch.as_tensor(rows)
        return torch.from_numpy(item_indices(self._cases_in_row, np.asarray(rows)))

    def at_cases(self, outputs: Tensor, rows: Tensor) -> Tensor:
        """From the outputs for all items of these rows, those that have an outcome."""
        if self.known is None or self._all_known:
            return outputs
        is_known = self.known[item_indices(self.inputs.items.numpy(), rows.numpy())]
        return outputs[:, torch.from_numpy(is_known)]

    def forward(self, population: Population, rows: Tensor, batch: Batch | None = None) -> Tensor:
        """`[members, cases, width]` for the rows, with gradients. `batch` replaces their inputs."""
        batch = self.device_inputs.take(rows) if batch is None else batch
        return self.at_cases(flat_outputs(population(batch), batch), rows)

    def loss(self, predictions: Tensor, rows: Tensor | Indices) -> Tensor:
        """`[members]`, from the predictions for these rows' cases."""
        return self._loss(predictions, self._targets_for(predictions, rows))

    def penalised(self, predictions: Tensor, rows: Tensor) -> Tensor:
        """`[members, cases]`: the function whose gradient the ε-ICP penalty measures."""
        return self._penalised(predictions, self._targets_for(predictions, rows))

    def predict(self, population: Population, rows: Indices) -> Tensor:
        """`[members, cases, width]` for all cases. Those outside `rows` get the constant."""
        index = torch.from_numpy(rows)
        with on_device(population, self.device):
            outputs = self.at_cases(predict(population, self.device_inputs, index), index).cpu()
        predictions = self.constant.repeat(len(outputs), 1, 1)
        predictions[:, self.cases(rows)] = outputs.float()
        return predictions

    def defined(self, predictions: Tensor) -> Tensor:
        """The predictions, with the constant's where a formula has no finite value."""
        return torch.from_numpy(or_constant(predictions.numpy(), self.targets.constant))

    def main_measure(self, predictions: Tensor, rows: Indices) -> Metrics:
        """The outcome's main measure of fit on these rows, from `[cases, width]` for all cases."""
        cases = self.cases(rows).numpy()
        values = self.outcome.forecast(self.targets.encoding, predictions.double().numpy()[cases])
        return self.outcome.take(cases).main_measure(values)

    def residuals(self, predictions: Tensor) -> Floats:
        """`[rows, width]`, from `[cases, width]`. A list or graph gets the mean over its items."""
        residuals = self.outcome.residuals(self.targets, predictions.numpy())
        if self.known is None:
            return residuals
        counts = self._cases_in_row
        return np.add.reduceat(residuals, np.cumsum(counts) - counts) / counts[:, None]

    @cached_property
    def constant(self) -> Tensor:
        """`[cases, width]`: the constant predictor's predictions."""
        return torch.from_numpy(self.targets.constant).float().expand(len(self.targets.values), -1)

    @cached_property
    def constant_residuals(self) -> Tensor:
        """`[cases, width]`: the constant predictor's residuals."""
        return torch.from_numpy(self.outcome.residuals(self.targets, self.constant.numpy()))

    @cached_property
    def training_rows_by_environment(self) -> list[Tensor]:
        train = torch.from_numpy(self.split.train)
        codes = torch.from_numpy(self.environments.usable)[train]
        return [train[codes == code] for code in codes.unique() if code >= 0]

    @cached_property
    def row_units(self) -> Tensor:
        """`[width]`: the factor that turns each encoded variable back into its own units."""
        units = torch.ones(len(self.layout.variable_indices))
        for name, unit in self.units.items():
            units[self.layout.slices[name].start] = unit
        return units

    @cached_property
    def mean_items_per_row(self) -> float:
        """The mean number of items in a training row."""
        return float(self.inputs.items[self.split.train].double().mean())

    @cached_property
    def design_effect(self) -> float:
        """How many training rows count as one, since they share a group."""
        rows = self.split.train
        if len(np.unique(self.groups[rows])) == len(rows):
            return 1.0
        residuals = self.residuals(self.constant)[rows, -1:]
        inputs = self.inputs.variables[0, rows, :_MOST_FEATURES].double().numpy()
        inputs = inputs - inputs.mean(axis=0) if np.ptp(inputs, axis=0).any() else np.ones((1, 1))
        return design_effect(inputs * (residuals - residuals.mean()), self.groups[rows])

    @cached_property
    def eventless(self) -> Indices:
        """The environments with no event in their training rows, where many were expected."""
        events, codes = self.outcome.cases(), self.environments.codes
        if events is None or self.known is not None:
            return np.zeros(0, np.intp)
        rows = self.split.train[codes[self.split.train] >= 0]
        expected = np.bincount(codes[rows]) * (events[self.split.train] > 0).mean()
        return np.flatnonzero(
            (np.bincount(codes[rows], events[rows]) == 0) & (expected > _SURELY_SOME)
        )

    def informative(self, rows: Indices) -> Indices:
        """The rows outside those, whose inputs would otherwise seem to prevent the event."""
        kept = rows[~np.isin(self.environments.codes[rows], self.eventless)]
        return kept if len(kept) else rows

    def subsample(self, rows: Indices, items: int) -> Tensor:
        """Evenly spaced rows that hold no more than about that many items."""
        events = self.outcome.cases() if self.known is None else None
        return torch.from_numpy(thinned(rows, items / self.mean_items_per_row, events))

    def _targets_for(self, predictions: Tensor, rows: Tensor | Indices) -> Tensor:
        """The rows' targets, on the predictions' device, which is the CPU when scoring."""
        cpu_targets, device_targets = self._target_tensors
        targets = cpu_targets if predictions.is_cpu else device_targets
        return targets.index_select(0, self.cases(rows).to(targets.device))

    @cached_property
    def _target_tensors(self) -> tuple[Tensor, Tensor]:
        values = torch.from_numpy(self.targets.values)
        return values, values.to(self.device)

    @cached_property
    def _loss(self) -> Callable[[Tensor, Tensor], Tensor]:
        return imported(type(self.outcome).loss)

    @cached_property
    def _penalised(self) -> Callable[[Tensor, Tensor], Tensor]:
        return imported(type(self.outcome).penalised)

    @cached_property
    def _all_known(self) -> bool:
        return self.known is None or bool(self.known.all())

    @cached_property
    def _cases_in_row(self) -> Indices:
        row_of_item = np.repeat(np.arange(len(self.inputs)), self.inputs.items.numpy())
        return np.bincount(row_of_item[self.known], minlength=len(self.inputs))


def encode(
    dataset: Dataset,
    ports: Mapping[str, Port] | None = None,
    has_image_modules: bool = False,
    device: torch.device = CPU,
) -> tuple[Model, TrainingData]:
    """The record of how the data set is encoded, and its tensors.

    The variables that are read from images are zero until their encoders have been trained.
    """
    cohort, spec, train = dataset.cohort, dataset.cohort.task.spec, dataset.split.train
    outcome, known = cohort.outcome, None
    if (items := cohort.labelled_structure) is not None:
        known, train = outcome.column.known, items.item_indices(train)
        outcome = outcome.take(np.flatnonzero(known))
        train = (np.cumsum(known) - 1)[train[known[train]]]
    targets = outcome.fit(train, any(v.kind in COLLECTIONS for v in spec.inputs.values()))
    coded = {*spec.scalars, *spec.outcome_columns}
    model = Model(
        task=spec,
        encodings=dataset.encodings,
        item_encodings=dataset.item_encodings,
        outcome=targets.encoding,
        constant=targets.constant.tolist(),
        decimal=spec.data.decimal or (cohort.table.mark if cohort.task.frame is None else None),
        ranges=dataset.ranges,
        units={name: cohort.table.columns[name].unit for name in _numeric_columns(cohort)},
        labels={
            n: cells.labels
            for n, cells in cohort.table.columns.items()
            if n in coded and cells.labels
        },
        event_levels=outcome.others[0].levels if spec.target.event else (),
        ports=dict(ports or {}),
        has_image_modules=has_image_modules,
        discovered=cohort.discovered,
        bags={name: bags.declared for name, bags in cohort.bags.items()},
        least_side=LEAST_SIDE,
    )
    layout, inputs = encode_rows(
        model, len(cohort), cohort.variables, cohort.structures, cohort.components, dataset.images
    )
    return model, TrainingData(
        model.scope,
        layout,
        inputs,
        outcome,
        targets,
        dataset.split,
        dataset.environments,
        cohort.groups,
        {name: e.scale for name, e in dataset.encodings.items() if e.kind == "Real"},
        known,
        device,
    )


def _numeric_columns(cohort: Cohort) -> list[str]:
    spec = cohort.task.spec
    columns = [*cohort.variables.values(), cohort.outcome.column]
    numbers = [c.name for c in columns if not c.levels and c.name in cohort.table.columns]
    return numbers + [name for name, declared in spec.scalars.items() if declared.cuts]
