"""The settings of training, and the presets that fill in those that a task leaves open."""

import math
from dataclasses import dataclass, fields, replace
from typing import Self

from houdini.common.choices import (
    DEFAULT_OBJECTIVE,
    OBJECTIVES,
    ROBUST_PENALTIES,
    Implementation,
    is_robust,
)
from houdini.tasks.data.dataset import Dataset

_MOST_MERGED, _FEWEST_MERGED_STEPS = 4, 150


@dataclass(frozen=True)
class Hyperparameters:
    """How programs are trained. The Greek letters are those of the paper's Eq. 10 and 11."""

    learning_rate: float = 0.01
    pooled_weight: float = 1.0
    """λ: the weight of the loss on a batch from all training rows."""
    environment_weight: float = 1.0
    """λl: the weight of the loss on a batch from one environment."""
    penalty: float = 0.1
    """λr: the weight of the objective's penalty."""
    k: float = 1.0
    weight_decay: float = 0.0
    steps: int = 630
    batch_size: int = 64
    image_batch_size: int | None = None
    objective: Implementation = OBJECTIVES[DEFAULT_OBJECTIVE]
    standardised_penalty: bool = True
    """Whether the penalty and `k` are in standard deviations, and not in the data's own units."""
    downweights_small_environments: bool = True
    """Whether an environment smaller than a batch is drawn less often, to avoid overfitting."""
    anneals: bool = True
    """Whether the learning rate warms up and then decays."""
    keeps_best_weights: bool = True
    """Whether training ends with the weights of the lowest validation loss, and not the last."""
    successive_halving: bool = True
    """Whether the search drops candidates between rounds, or trains all to the end."""
    merged: int = 1
    """How many of the task's steps each of these stands for."""

    def under(self, objective: str) -> Self:
        """The same settings for the named objective, with its own penalty if it has one."""
        penalty = ROBUST_PENALTIES[objective] if is_robust(objective) else self.penalty
        return replace(self, objective=OBJECTIVES[objective], penalty=penalty)

    def with_merged_steps(self) -> Self:
        """Fewer steps over as many rows, with larger batches and a higher rate to match.

        On a table, a step's time is mostly overhead, and hardly depends on its rows.
        """
        merged = max(1, min(_MOST_MERGED, self.steps // _FEWEST_MERGED_STEPS))
        return replace(
            self,
            steps=math.ceil(self.steps / merged),
            batch_size=self.batch_size * merged,
            learning_rate=self.learning_rate * merged,
            merged=merged,
        )


# The paper's Algorithm 1 has none of these refinements.
_PUBLISHED = Hyperparameters(
    standardised_penalty=False,
    downweights_small_environments=False,
    anneals=False,
    keeps_best_weights=False,
    successive_halving=False,
)


def hyperparameters_for(dataset: Dataset) -> Hyperparameters:
    """The task's preset, overridden by the values that the task states."""
    spec = dataset.cohort.task.spec
    stated = spec.training.model_dump(
        include={f.name for f in fields(Hyperparameters)}, exclude_none=True
    )
    objective = stated.pop("objective", DEFAULT_OBJECTIVE)
    chosen = replace(_preset(dataset).under(objective), **stated)
    is_table = not spec.structures and all(image.visible for image in spec.images.values())
    is_tuned = "learning_rate" in stated or chosen.batch_size != Hyperparameters.batch_size
    is_default = spec.training.preset == "default" and objective in (DEFAULT_OBJECTIVE, "erm")
    # A table too large for one pass supports a finer fit, so none of its steps are merged.
    is_small = len(dataset.split.train) <= Hyperparameters.steps * Hyperparameters.batch_size
    may_merge = is_table and is_small and is_default and not is_tuned
    return chosen.with_merged_steps() if may_merge else chosen


def _preset(dataset: Dataset) -> Hyperparameters:
    spec, train = dataset.cohort.task.spec, dataset.split.train
    is_number = spec.outcome_type.is_continuous and dataset.cohort.labelled_structure is None
    if spec.training.preset == "paper":
        rate, pooled, environment, penalty = (0.03, 2, 2, 5) if is_number else (0.004, 10, 0.1, 20)
        return replace(
            _PUBLISHED,
            learning_rate=rate,
            pooled_weight=pooled,
            environment_weight=environment,
            penalty=penalty,
        )
    if len(spec.inputs) == len(spec.structures):
        # Lists and graphs get less decay: their weights must grow large, and items add data.
        items = max(int(s.lengths[train].sum()) for s in dataset.cohort.structures.values())
        return Hyperparameters(learning_rate=0.03, weight_decay=1 / items**0.5)
    # Few rows call for a stronger prior, and a class or an event says less than a number.
    return Hyperparameters(weight_decay=(12 if is_number else 30) / len(train) ** 0.5)
