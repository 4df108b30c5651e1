"""Everything that training needs, as tensors that are made once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from houdini.common.columns import Flags, Floats, Indices
from houdini.common.ragged import spans
from houdini.language.scope import Scope
from houdini.library.compiler import Population
from houdini.library.devices import CPU, on_device
from houdini.library.values import Batch, Items, Layout, Rows, Value
from houdini.outcomes.losses import Outcome, outcome_of
from houdini.runs.model import Model
from houdini.runs.ports import ports_of
from houdini.tasks.data.dataset import Dataset
from houdini.tasks.data.environments import Environments
from houdini.tasks.data.splits import Split

_ROWS_AT_ONCE = 4096
_ITEMS_AT_ONCE = 1024


@dataclass(frozen=True)
class TrainingData:
    """The outcome has one case for each row, or for each item whose value is `known`."""

    scope: Scope
    layout: Layout
    inputs: Rows
    outcome: Outcome
    split: Split
    environments: Environments
    groups: Indices
    units: dict[str, float]
    """The standard deviation of each Real variable, in its own units."""
    known: Flags | None = None
    device: torch.device = CPU

    @cached_property
    def on_device(self) -> tuple[Rows, Outcome]:
        """The inputs and the outcome, moved once. Row numbers stay on the CPU."""
        return self.inputs.to(self.device), self.outcome.to(self.device)

    def cases(self, rows: Tensor | Indices) -> Tensor:
        if self.known is None:
            return torch.as_tensor(rows)
        return torch.from_numpy(spans(self._cases_in_row, np.asarray(rows)))

    def at_cases(self, outputs: Tensor, rows: Tensor) -> Tensor:
        """From the outputs for all items of these rows, those that have an outcome."""
        if self.known is None or self._all_known:
            return outputs
        return outputs[
            :, torch.from_numpy(self.known[spans(self.inputs.items.numpy(), rows.numpy())])
        ]

    def predict(self, population: Population, rows: Indices) -> Tensor:
        """`[members, cases, width]` for all cases. Those of other rows get the constant's."""
        index = torch.from_numpy(rows)
        with on_device(population, self.device):
            found = self.at_cases(predict(population, self.on_device[0], index), index).cpu()
        predictions = self.constant.repeat(len(found), 1, 1)
        predictions[:, self.cases(rows)] = found
        return predictions

    def residuals(self, predictions: Tensor) -> Floats:
        """One for each row: for a list or a graph, the mean over its items."""
        residuals = self.outcome.residuals(predictions)
        if self.known is None:
            return residuals
        counts = self._cases_in_row
        return np.add.reduceat(residuals, np.cumsum(counts) - counts) / counts[:, None]

    @cached_property
    def constant(self) -> Tensor:
        """`[cases, width]`"""
        cases = len(self.inputs) if self.known is None else int(self.known.sum())
        return self.outcome.constant.expand(cases, -1)

    @cached_property
    def training_rows_by_environment(self) -> list[Tensor]:
        train = torch.from_numpy(self.split.train)
        codes = torch.from_numpy(self.environments.usable)[train]
        return [train[codes == code] for code in codes.unique() if code >= 0]

    @cached_property
    def constant_residuals(self) -> Tensor:
        """One for each case."""
        return torch.from_numpy(self.outcome.residuals(self.constant))

    @cached_property
    def row_units(self) -> Tensor:
        units = torch.ones(len(self.layout.owners))
        for name, unit in self.units.items():
            units[self.layout.places[name].start] = unit
        return units

    @cached_property
    def items_in_a_row(self) -> float:
        return float(self.inputs.items[self.split.train].double().mean())

    def some(self, rows: Indices, items: int) -> Tensor:
        """Evenly spaced rows that hold no more than about that many items."""
        return torch.from_numpy(rows[:: 1 + int((len(rows) * self.items_in_a_row - 1) / items)])

    @cached_property
    def _all_known(self) -> bool:
        return self.known is None or bool(self.known.all())

    @cached_property
    def _cases_in_row(self) -> Indices:
        owners = np.repeat(np.arange(len(self.inputs)), self.inputs.items.numpy())
        return np.bincount(owners[self.known], minlength=len(self.inputs))


def prepare(dataset: Dataset, has_image_modules: bool = False) -> tuple[Model, TrainingData]:
    """Encode the dataset. The variables that are read from images are still zero."""
    cohort = dataset.cohort
    outcome, encoding = outcome_of(cohort, dataset.split.train)
    model = Model(
        task=cohort.task.spec,
        encodings=dataset.encodings,
        item_encodings=dataset.item_encodings,
        outcome=encoding,
        decimal=cohort.task.spec.data.decimal
        or (cohort.table.mark if cohort.task.frame is None else None),
        ranges=dataset.ranges,
        ports=ports_of(dataset),
        has_image_modules=has_image_modules,
    )
    inputs = model.encode(
        len(cohort), cohort.variables, cohort.structures, cohort.components, dataset.images
    )
    return model, TrainingData(
        model.scope,
        model.layout,
        inputs,
        outcome,
        dataset.split,
        dataset.environments,
        cohort.groups,
        units={name: e.scale for name, e in dataset.encodings.items() if e.kind == "Real"},
        known=cohort.outcome.known if cohort.outcome_follows else None,
    )


def flat(result: Value, inputs: Batch) -> Tensor:
    """`[members, rows, width]`, or for lists and graphs `[members, items, width]`."""
    if isinstance(result, Items):
        (given,) = (value for value in inputs.structured.values() if isinstance(value, Items))
        return result.values[:, given.weights[0] > 0]
    return result


@torch.no_grad()
def predict(population: Population, inputs: Rows, rows: Tensor | None = None) -> Tensor:
    """The `flat` outputs for the given rows, or for all."""
    population.eval()
    rows = torch.arange(len(inputs)) if rows is None else rows
    batches = map(inputs.take, chunks(inputs, rows))
    return torch.cat([flat(population(batch), batch) for batch in batches], dim=1)


def chunks(inputs: Rows, rows: Tensor) -> Iterator[Tensor]:
    """Runs of the rows that stay small once they are padded."""
    if not inputs.structured:
        yield from rows.split(_ROWS_AT_ONCE)
        return
    start = longest = 0
    for place, items in enumerate(inputs.items[rows].tolist()):
        longest = max(longest, items)
        if place > start and (place + 1 - start) * longest > _ITEMS_AT_ONCE:
            yield rows[start:place]
            start, longest = place, items
    yield rows[start:]
