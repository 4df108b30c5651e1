"""Building the contents of `diagnostics.json`: the top program's residuals, effects, samples."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from torch import Tensor

from houdini.causal.records import Causes
from houdini.common.columns import Column, Indices
from houdini.common.privacy import FEWEST_SHOWN, patients_by_level
from houdini.language.registry import Node
from houdini.language.syntax.printer import show, show_type
from houdini.outcomes.protocol import Forecast
from houdini.runs.diagnostics import (
    Diagnostics,
    Provenance,
    Residuals,
    Stratum,
    Summary,
    SyntaxTree,
)
from houdini.runs.model import Model
from houdini.synthesis.dependence import PartialDependence
from houdini.synthesis.perception.samples import extremes, samples
from houdini.synthesis.scheduling.candidates import Finalist
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.trajectories import trajectories
from houdini.tasks.data.cohort import Cohort
from houdini.tasks.data.dataset import Dataset

_MOST_EFFECTS, _MOST_STRATA, _MOST_SUMMARISED = 12, 30, 60


def compute_diagnostics(
    dataset: Dataset,
    model: Model,
    data: TrainingData,
    finalists: Sequence[Finalist],
    answer: Finalist,
    causes: Causes,
    provenance: Provenance,
) -> Diagnostics:
    """Compute the data for the report's figures. `finalists` are given best first.

    Residuals are those of the first, which has not seen their rows. The rest is of the `answer`.
    """
    best, predictions = answer.predictor, finalists[0].predictions.mean(dim=0)
    held_out = np.union1d(dataset.split.validation, dataset.split.test)
    by_interest = dict.fromkeys([*causes.certified, *causes.plausible, *(causes.gradients or ())])
    variables_read = [
        name for name in by_interest if name in best.program.reads and name in model.encodings
    ]
    columns = [dataset.cohort.variables[name] for name in variables_read[:_MOST_EFFECTS]]
    dependence = PartialDependence(best.population(data.layout), data)
    residual_unit, effect_unit = data.outcome.units(model.outcome)
    outputs = predictions.double().numpy()
    # With competing events, the top program's hazard alone does not give the chance of none.
    hazards = [] if model.task.target.competing else model.hazards[:1]
    forecast = Forecast(data.outcome.forecast(model.outcome, outputs), hazards)
    groups, codes, names = (
        dataset.cohort.groups,
        dataset.environments.codes,
        dataset.environments.names,
    )
    return Diagnostics(
        trees=[_tree(finalist.candidate.program) for finalist in (answer, *finalists[1:])],
        residuals=list(_residuals(data, predictions, held_out)),
        residual_unit=residual_unit,
        effects=list(map(dependence.effect, columns)),
        interactions=dependence.interactions(columns),
        effect_unit=effect_unit,
        trajectories=trajectories(
            dataset.cohort, best.program, answer.predictions.mean(dim=0)[:, -1].double().numpy()
        ),
        survival=data.outcome.survival_curves(forecast, held_out),
        samples=list(samples(dataset, model, data)),
        extremes=list(extremes(dataset, model, data)),
        provenance=provenance,
        left_out=dataset.cohort.left_out,
        cohort=list(_strata(dataset.cohort)),
        patients=_patients(
            Column("", "Category", np.where(codes < 0, np.nan, codes), names), groups
        ),
        rare_levels={
            name: rare
            for name, column in dataset.cohort.variables.items()
            if (rare := _rare(column, groups))
        },
    )


def _strata(cohort: Cohort) -> Iterator[Stratum]:
    """All rows, and then the largest environments."""
    parts: dict[str | None, Indices] = {None: np.arange(len(cohort))}
    if environment := cohort.environment:
        sizes = np.bincount(environment.values.astype(np.intp))
        for code in sorted(np.argsort(-sizes, kind="stable")[:_MOST_STRATA]):
            parts[environment.levels[code]] = np.flatnonzero(environment.values == code)
    for name, rows in parts.items():
        outcome = cohort.outcome_in(rows)
        columns = [outcome.column, *(column.take(rows) for column in cohort.variables.values())]
        cases, groups = outcome.cases(), cohort.groups[rows]
        yield Stratum(
            environment=name,
            rows=len(rows),
            events=None if cases is None else int(cases.sum()),
            variables={
                column.name: _summary(column, groups) for column in columns[:_MOST_SUMMARISED]
            },
        )


def _summary(column: Column, groups: Indices) -> Summary:
    values = column.values[column.known]
    fields: dict[str, Any] = {"known": len(values)}
    if column.levels:
        fields["counts"] = _patients(column, np.arange(len(column.values)))
    elif len(values):
        fields |= {
            "mean": values.mean(),
            "deviation": values.std(ddof=1) if values[1:].size else None,
        }
    if len(np.unique(groups)) < len(groups) == len(column.values):
        fields["patients"] = len(np.unique(groups[column.known]))
        fields["patients_by_level"] = _patients(column, groups)
    return Summary(**fields)


def _patients(column: Column, groups: Indices) -> dict[str, int]:
    counts = patients_by_level(column, groups).tolist() if column.levels else []
    return dict(zip(column.levels, counts, strict=True))


def _rare(column: Column, groups: Indices) -> list[str]:
    return [level for level, count in _patients(column, groups).items() if 0 < count < FEWEST_SHOWN]


def _tree(node: Node) -> SyntaxTree:
    node = node.written
    children = list(map(_tree, node.children))
    return SyntaxTree(
        label=node.name or show(node.term), type=show_type(node.type), children=children
    )


def _residuals(data: TrainingData, predictions: Tensor, rows: Indices) -> Iterator[Residuals]:
    residuals, codes = data.residuals(predictions)[rows, -1], data.environments.codes[rows]
    for code, name in enumerate(data.environments.names):
        if len(in_environment := residuals[codes == code]):
            quantiles = np.quantile(in_environment, [0.05, 0.25, 0.5, 0.75, 0.95]).tolist()
            yield Residuals(
                environment=name,
                rows=len(in_environment),
                mean=in_environment.mean(),
                quantiles=quantiles,
            )
