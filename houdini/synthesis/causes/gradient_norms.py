"""Each variable's gradient norm, and the threshold ε that it is compared with.

A probe network reads every variable and some decoys: shuffled copies, which cannot matter.
"""

import math
from collections.abc import Collection
from dataclasses import replace
from functools import partial
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor, nn

from houdini.causal.records import Gradient, Gradients
from houdini.common.columns import Floats, Indices
from houdini.common.seeds import seed_for
from houdini.errors import HoudiniError
from houdini.language.checker import check
from houdini.language.queries import all_variables
from houdini.language.terms import Call
from houdini.library.compiler import Population
from houdini.library.values import Layout, Rows
from houdini.runs.checkpoints import digest
from houdini.synthesis.context import RunContext
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.training.trainer import train

DECOYS = 6
DECOY_MARGIN = 1.5
LEAST_EPSILON = 0.02
EPSILON_RULE = (
    f"{DECOY_MARGIN} times the largest norm among {DECOYS} shuffled decoy inputs, "
    f"and at least {LEAST_EPSILON}"
)
_SEEDS = 4
_ROWS = 3000
_FINITE_DIFFERENCE_STEP = 0.05
_SWAPS = 3


def measure_gradients(data: TrainingData, context: RunContext) -> Gradients:
    """The gradient norms of the variables. Lists, graphs, tensors and later values take no part."""
    key = digest("gradients")
    return context.checkpoints.record(key, Gradients, lambda: _measure(data, context))


def _measure(data: TrainingData, context: RunContext) -> Gradients:
    spec, seed, progress = context.task.spec, context.seed, context.progress
    data = _without(data, data.scope.structured.union(spec.causes.follow))
    if not data.scope.variables:
        return Gradients(variables={}, epsilon=LEAST_EPSILON, rule=EPSILON_RULE)
    generator = torch.Generator().manual_seed(seed_for(seed, "decoys"))
    decoyed = _with_decoys(data, generator)
    program = check(Call("mlp", (all_variables(decoyed.scope),)), decoyed.scope)
    seeds = [seed_for(seed, "probe", replicate) for replicate in range(_SEEDS)]
    probe = Population([program] * _SEEDS, seeds, decoyed.layout)
    steps = context.hyperparameters.steps
    progress.start("Measuring gradient norms", steps)
    trained = train(
        probe, decoyed, context.hyperparameters, steps, seed_for(seed, "probe"), progress
    )
    if not trained.losses.isfinite().all():
        raise HoudiniError("Training diverged. Lower learning_rate under [training].")

    non_test = torch.from_numpy(data.split.non_test)
    rows = non_test[torch.randperm(len(non_test), generator=generator)[:_ROWS]]
    fitted = _GradientProbe(probe, decoyed.inputs.variables[:, rows])
    squares = np.stack([_squared_change(fitted, name, decoyed) for name in decoyed.layout.widths])
    norms = np.sqrt(squares.mean(axis=2))  # [variables, seeds]
    names = list(data.layout.widths)
    codes = data.environments.codes[rows.numpy()]
    ranks = _ranks(squares[: len(names)], codes)
    masks = {n: codes == c for c, n in enumerate(data.environments.names) if c in codes}
    gradients = {
        name: Gradient(
            norm=norms[index].mean(),
            spread=norms[index].std(ddof=1),
            rank=ranks[index].mean(),
            rank_spread=ranks[index].std(),
            by_environment={
                n: math.sqrt(squares[index][:, mask].mean()) for n, mask in masks.items()
            },
        )
        for index, name in enumerate(names)
    }
    epsilon = max(LEAST_EPSILON, DECOY_MARGIN * float(norms[len(names) :].mean(axis=1).max()))
    stated = spec.causes.epsilon
    return Gradients(
        variables=dict(sorted(gradients.items(), key=lambda item: -item[1].norm)),
        epsilon=epsilon if stated is None else stated,
        rule=EPSILON_RULE if stated is None else "set in the task file",
    )


def _without(data: TrainingData, names: frozenset[str]) -> TrainingData:
    scope, layout = data.scope, data.layout
    kept = layout.membership([frozenset(scope.variables) - names])[0, layout.variable_indices] > 0
    visible = {
        image: tuple(n for n in seen if n not in names) for image, seen in scope.visible.items()
    }
    visible = {image: seen for image, seen in visible.items() if seen}
    return replace(
        data,
        scope=replace(
            scope,
            columns=tuple(name for name in scope.columns if name not in names),
            inputs={name: scope.inputs[name] for name in visible},
            visible=visible,
        ),
        layout=Layout({name: w for name, w in layout.widths.items() if name not in names}),
        inputs=Rows(data.inputs.variables[..., kept], {}),
    )


def _with_decoys(data: TrainingData, generator: torch.Generator) -> TrainingData:
    layout, variables = data.layout, data.inputs.variables
    originals = list(layout.widths)
    order = torch.randperm(len(originals), generator=generator).tolist()
    widths, units, blocks = dict(layout.widths), dict(data.units), [variables]
    for original in islice(cycle(originals[index] for index in order), DECOYS):
        decoy = _unused_name(original, widths)
        shuffled = torch.arange(len(data.inputs))
        for rows in (data.split.train, data.split.validation):
            shuffled[rows] = torch.from_numpy(_donor_rows(rows, data.groups, generator))
        blocks.append(variables[:, shuffled, layout.slices[original]])
        widths[decoy] = widths[original]
        if original in units:
            units[decoy] = units[original]
    decoys = tuple(widths)[len(layout.widths) :]
    return replace(
        data,
        scope=replace(data.scope, columns=data.scope.columns + decoys),
        layout=Layout(widths),
        inputs=replace(data.inputs, variables=torch.cat(blocks, dim=-1)),
        units=units,
    )


def _donor_rows(rows: Indices, groups: Indices, generator: torch.Generator) -> Indices:
    """For each row, a row to copy from. Whole groups are shuffled: one donor group for each.

    A network can memorise what is constant within a patient, and a fair decoy must allow that too.
    """
    _, group_of_row, sizes = np.unique(groups[rows], return_inverse=True, return_counts=True)
    order, starts = np.argsort(group_of_row, kind="stable"), np.cumsum(sizes) - sizes
    index_in_group = np.argsort(order) - starts[group_of_row]
    donor_group = torch.randperm(len(sizes), generator=generator).numpy()[group_of_row]
    donor_rows: Indices = rows[order[starts[donor_group] + index_in_group % sizes[donor_group]]]
    return donor_rows


def _unused_name(name: str, taken: Collection[str]) -> str:
    return _unused_name(name + "'", taken) if name in taken else name


class _GradientProbe:
    """A trained MLP on some rows. Changing a variable redoes only its part of the first layer."""

    def __init__(self, population: Population, variables: Tensor) -> None:
        ((_, network),) = population.eval().requires_grad_(False).networks
        assert isinstance(network, nn.Sequential)
        self.variables, self.rest = variables, network[1:]
        self.weights, self.first = network[0].get_parameter("weight"), network[0](variables)

    def predict(self, columns: slice, values: Tensor) -> Tensor:
        """`[seeds, rows, width]`, with these values in these columns."""
        change = (values - self.variables[..., columns]) @ self.weights[:, columns]
        predictions: Tensor = self.rest(self.first + change)
        return predictions


def _squared_change(probe: _GradientProbe, name: str, data: TrainingData) -> Floats:
    """`[seeds, rows]`: the squared change in prediction per standard deviation of the variable."""
    columns = data.layout.slices[name]
    predicted = partial(probe.predict, columns)
    observed = probe.variables[..., columns]
    if name in data.units:
        step = _FINITE_DIFFERENCE_STEP * torch.eye(observed.shape[-1])[0]
        changes = [
            (predicted(observed + step) - predicted(observed - step))
            / (2 * _FINITE_DIFFERENCE_STEP)
        ]
    else:
        # A slope at a level means nothing, so take another row's level. The root of 2 makes this
        # agree with the slope of a linear effect.
        before = predicted(observed)
        others = (observed.roll(shift + 1, dims=1) for shift in range(_SWAPS))
        changes = [(predicted(other) - before) / math.sqrt(2) for other in others]
    relative = torch.stack(changes).double() / data.targets.spread
    return relative.square().sum(dim=-1).mean(dim=0).numpy()


def _ranks(squares: Floats, codes: Indices) -> Floats:
    """`[variables, seeds × environments]`: each variable's rank, where 1 is the largest norm."""
    within = [squares[..., codes == code].mean(axis=2) for code in np.unique(codes)]
    ranks = np.argsort(np.argsort(-np.concatenate(within, axis=1), axis=0), axis=0)
    return (1 + ranks).astype(float)
