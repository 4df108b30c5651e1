"""Each variable's gradient norm, and the ε that it is held against.

A probe network reads every variable and some decoys: shuffled copies, which cannot matter.
"""

import math
from collections.abc import Collection
from dataclasses import replace
from itertools import cycle, islice

import numpy as np
import torch
from torch import Tensor

from houdini.causal.records import Gradient, Gradients
from houdini.common.columns import Floats, Indices
from houdini.common.seeds import seed_for
from houdini.errors import HoudiniError
from houdini.language.checker import check
from houdini.language.queries import all_variables
from houdini.language.terms import Call
from houdini.library.compiler import Population
from houdini.library.forward import predict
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
_NUDGE = 0.05
_SWAPS = 3


def measure_gradients(data: TrainingData, context: RunContext) -> Gradients:
    """The gradient norms of the variables. Lists, graphs and tensors take no part."""
    key = digest("gradients")
    return context.checkpoints.record(key, Gradients, lambda: _measure(data, context))


def _measure(data: TrainingData, context: RunContext) -> Gradients:
    spec, seed, progress = context.task.spec, context.seed, context.progress
    data = _without_structured(data)
    if not data.scope.variables:
        return Gradients(variables={}, epsilon=LEAST_EPSILON, rule=EPSILON_RULE)
    generator = torch.Generator().manual_seed(seed_for(seed, "decoys"))
    decoyed = _with_decoys(data, generator)
    program = check(Call("mlp", (all_variables(decoyed.scope),)), decoyed.scope)
    seeds = [seed_for(seed, "probe", replicate) for replicate in range(_SEEDS)]
    probe = Population([program] * _SEEDS, seeds, decoyed.layout)
    steps = spec.training.steps
    progress.start("Measuring gradient norms", steps)
    trained = train(
        probe, decoyed, context.hyperparameters, steps, seed_for(seed, "probe"), progress
    )
    if not trained.losses.isfinite().all():
        raise HoudiniError("Training diverged. Lower learning_rate under [training].")

    seen = torch.from_numpy(data.split.non_test)
    rows = seen[torch.randperm(len(seen), generator=generator)[:_ROWS]]
    inputs = Rows(decoyed.inputs.variables[:, rows], {})
    squares = np.stack(
        [_squared_change(probe, inputs, name, decoyed) for name in decoyed.layout.widths]
    )
    norms = np.sqrt(squares.mean(axis=2))  # [variables, seeds]
    names = list(data.layout.widths)
    codes = data.environments.codes[rows.numpy()]
    ranks = _ranks(squares[: len(names)], codes)
    inside = {n: codes == c for c, n in enumerate(data.environments.names) if c in codes}
    found = {
        name: Gradient(
            norm=norms[place].mean(),
            spread=norms[place].std(ddof=1),
            rank=ranks[place].mean(),
            rank_spread=ranks[place].std(),
            by_environment={n: math.sqrt(squares[place][:, r].mean()) for n, r in inside.items()},
        )
        for place, name in enumerate(names)
    }
    epsilon = max(LEAST_EPSILON, DECOY_MARGIN * float(norms[len(names) :].mean(axis=1).max()))
    stated = spec.causes.epsilon
    return Gradients(
        variables=dict(sorted(found.items(), key=lambda item: -item[1].norm)),
        epsilon=epsilon if stated is None else stated,
        rule=EPSILON_RULE if stated is None else "set in the task file",
    )


def _without_structured(data: TrainingData) -> TrainingData:
    scope, layout = data.scope, data.layout
    kept = layout.membership([frozenset(scope.variables) - scope.structured])[0, layout.owners] > 0
    return replace(
        data,
        scope=replace(scope, inputs={name: scope.inputs[name] for name in scope.visible}),
        layout=Layout(
            {name: w for name, w in layout.widths.items() if name not in scope.structured}
        ),
        inputs=Rows(data.inputs.variables[..., kept], {}),
    )


def _with_decoys(data: TrainingData, generator: torch.Generator) -> TrainingData:
    layout, variables = data.layout, data.inputs.variables
    models = list(layout.widths)
    order = torch.randperm(len(models), generator=generator).tolist()
    widths, units, blocks = dict(layout.widths), dict(data.units), [variables]
    for model in islice(cycle(models[place] for place in order), DECOYS):
        decoy = _unused_name(model, widths)
        shuffled = torch.arange(len(data.inputs))
        for rows in (data.split.train, data.split.validation):
            shuffled[rows] = torch.from_numpy(_donor_rows(rows, data.groups, generator))
        blocks.append(variables[:, shuffled, layout.slices[model]])
        widths[decoy] = widths[model]
        if model in units:
            units[decoy] = units[model]
    decoys = tuple(widths)[len(layout.widths) :]
    return replace(
        data,
        scope=replace(data.scope, columns=data.scope.columns + decoys),
        layout=Layout(widths),
        inputs=replace(data.inputs, variables=torch.cat(blocks, dim=-1)),
        units=units,
    )


def _donor_rows(rows: Indices, groups: Indices, generator: torch.Generator) -> Indices:
    """For each row, one of another group, the same group for all rows of its own.

    What is alike within a patient can be learnt by heart, and a fair decoy must allow that too.
    """
    _, owner, sizes = np.unique(groups[rows], return_inverse=True, return_counts=True)
    order, starts = np.argsort(owner, kind="stable"), np.cumsum(sizes) - sizes
    place = np.argsort(order) - starts[owner]
    donor = torch.randperm(len(sizes), generator=generator).numpy()[owner]
    stand_ins: Indices = rows[order[starts[donor] + place % sizes[donor]]]
    return stand_ins


def _unused_name(name: str, taken: Collection[str]) -> str:
    return _unused_name(name + "'", taken) if name in taken else name


def _squared_change(probe: Population, inputs: Rows, name: str, data: TrainingData) -> Floats:
    """`[seeds, rows]`: the squared change of the prediction, for one deviation of the variable."""
    place = data.layout.slices[name]

    def predicted(values: Tensor) -> Tensor:
        variables = inputs.variables.clone()
        variables[..., place] = values
        return predict(probe, replace(inputs, variables=variables))

    own = inputs.variables[..., place]
    if name in data.units:
        nudge = _NUDGE * torch.eye(own.shape[-1])[0]
        changes = [(predicted(own + nudge) - predicted(own - nudge)) / (2 * _NUDGE)]
    else:
        # A slope at a level means nothing, so take another row's level. The root of 2 makes this
        # agree with the slope of a linear effect.
        before = predicted(own)
        others = (own.roll(shift + 1, dims=1) for shift in range(_SWAPS))
        changes = [(predicted(other) - before) / math.sqrt(2) for other in others]
    relative = torch.stack(changes).double() / data.targets.spread
    return relative.square().sum(dim=-1).mean(dim=0).numpy()


def _ranks(squares: Floats, codes: Indices) -> Floats:
    """`[variables, seeds × environments]`: each variable's rank, where 1 is the largest norm."""
    within = [squares[..., codes == code].mean(axis=2) for code in np.unique(codes)]
    places = np.argsort(np.argsort(-np.concatenate(within, axis=1), axis=0), axis=0)
    return (1 + places).astype(float)
