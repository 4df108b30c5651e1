"""Everything that training needs, as tensors that are made once."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from houdini.language.scope import Scope
from houdini.library.compiler import Population
from houdini.library.values import Inputs, Layout
from houdini.synthesis.model import Model
from houdini.synthesis.outcomes import Outcome, outcome_of
from houdini.tasks.dataset import Dataset
from houdini.tasks.environments import Environments
from houdini.tasks.splits import Split

_ROWS_AT_ONCE = 4096
_OPAQUE_ROWS_AT_ONCE = 128


@dataclass(frozen=True)
class Problem:
    scope: Scope
    layout: Layout
    inputs: Inputs
    outcome: Outcome
    split: Split
    environments: Environments
    units: dict[str, float]
    """The standard deviation of each Real variable, in its own units."""

    @cached_property
    def training_rows_by_environment(self) -> list[Tensor]:
        train = torch.from_numpy(self.split.train)
        codes = torch.from_numpy(self.environments.codes)[train]
        return [train[codes == code] for code in codes.unique() if code >= 0]

    @cached_property
    def constant_residuals(self) -> Tensor:
        constant = self.outcome.constant.expand(len(self.inputs), -1)
        return torch.from_numpy(self.outcome.residuals(constant))

    @cached_property
    def row_units(self) -> Tensor:
        units = torch.ones(len(self.layout.owners))
        for name, unit in self.units.items():
            units[self.layout.places[name].start] = unit
        return units


def prepare(dataset: Dataset) -> tuple[Model, Problem]:
    """Encode the dataset. The variables that are read from images are still zero."""
    cohort = dataset.cohort
    outcome, encoding = outcome_of(cohort, dataset.split.train)
    model = Model(task=cohort.task.spec, encodings=dataset.encodings, outcome=encoding)
    return model, Problem(
        model.scope,
        model.layout,
        Inputs(model.encode(len(cohort), cohort.variables), {}),
        outcome,
        dataset.split,
        dataset.environments,
        units={name: e.scale for name, e in dataset.encodings.items() if e.kind == "Real"},
    )


@torch.no_grad()
def predict(population: Population, inputs: Inputs) -> Tensor:
    """`[members, rows, width]`"""
    population.eval()
    chunks = torch.arange(len(inputs)).split(
        _OPAQUE_ROWS_AT_ONCE if inputs.opaque else _ROWS_AT_ONCE
    )
    return torch.cat([population(inputs.take(rows)) for rows in chunks], dim=1)
