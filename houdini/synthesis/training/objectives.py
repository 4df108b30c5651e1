"""The ε-ICP objective (Eq. 10 and 11 of the paper), and the presets that weight it."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from houdini.tasks.data.dataset import Dataset


@dataclass(frozen=True)
class Hyperparameters:
    learning_rate: float = 0.01
    pooled_weight: float = 1.0
    """λ of the pooled step."""
    environment_weight: float = 1.0
    """λl: the weight of the loss in the step within one environment."""
    penalty: float = 0.1
    """λr"""
    k: float = 1.0
    weight_decay: float = 0.0
    batch_size: int = 64
    image_batch_size: int | None = None
    as_published: bool = False
    """Algorithm 1 to the letter: Eq. 11 in the data's own units, environments drawn evenly, a
    constant learning rate, no halving, and the last weights instead of the best."""


def hyperparameters_for(dataset: Dataset) -> Hyperparameters:
    spec, training_rows = dataset.cohort.task.spec, len(dataset.split.train)
    settings, outcome_kind = spec.training, spec.target.kind
    if settings.preset == "default":
        # Few rows call for a stronger prior, and a class or an event says less than a number.
        preset = Hyperparameters(
            weight_decay=(12 if outcome_kind == "Real" else 30) / training_rows**0.5
        )
        if len(spec.inputs) == len(spec.structures):
            # Weights on items must grow large, and there are many items to a row.
            items = max(
                int(s.lengths[dataset.split.train].sum())
                for s in dataset.cohort.structures.values()
            )
            preset = Hyperparameters(0.03, weight_decay=1 / items**0.5)
    elif outcome_kind == "Real":
        preset = Hyperparameters(0.03, 2, 2, 5, as_published=True)
    else:
        preset = Hyperparameters(0.004, 10, 0.1, 20, as_published=True)
    stated = settings.model_dump(
        include=set(Hyperparameters.__dataclass_fields__), exclude_none=True
    )
    return replace(preset, **stated)


def gradient_penalty(
    f: Tensor, x: Tensor, outcome_spread: Tensor | float, k: float, units: Tensor | float = 1.0
) -> Tensor:
    """Eq. 11, averaged over a batch: k̂·‖tanh(std x) ∘ ∇f‖, with k̂ = 1 − tanh(std y / k).

    `f` is `[members, rows]` and `x` is `[members, rows, width]`. The formula is applied to
    `x * units`.
    """
    (gradient,) = torch.autograd.grad(f.sum(), x, create_graph=True, materialize_grads=True)
    free = torch.tanh(x[0].detach().std(dim=0) * units)  # zero for what the environment holds fixed
    norms = torch.linalg.vector_norm(gradient * (free / units), dim=-1)
    penalty: Tensor = (1 - torch.tanh(torch.as_tensor(outcome_spread) / k)) * norms.mean(dim=1)
    return penalty
