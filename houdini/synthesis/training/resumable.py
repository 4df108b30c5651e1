"""Training one ordinary network on the common loop, with a checkpoint at intervals."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

import torch
from torch import nn

from houdini.common.progress import SILENT, Progress
from houdini.common.seeds import seed_for
from houdini.errors import HoudiniError
from houdini.library.devices import CPU, on_device, seeded
from houdini.runs.checkpoints import Checkpoints, digest
from houdini.synthesis.training.objectives import ModelObjective, Sampler
from houdini.synthesis.training.optimiser import Optimiser
from houdini.synthesis.training.trainer import optimise

_Model = TypeVar("_Model", bound=nn.Module)
_STEPS_BETWEEN_CHECKPOINTS = 200


@dataclass(frozen=True)
class Fitter:
    """Trains networks so that an interrupted fit resumes, and ends as it would have.

    `key` must change with the data and with every setting, since it names the checkpoints.
    """

    seed: int = 0
    device: torch.device = CPU
    progress: Progress = SILENT
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    key: Sequence[object] = ()

    def of(self, *parts: object) -> Self:
        """The same fitter, for work that depends on these too."""
        return replace(self, key=(*self.key, *parts))

    def fit(
        self,
        stage: str,
        model: _Model,
        objective: ModelObjective[_Model],
        sampler: Sampler,
        rate: float,
        steps: int,
    ) -> None:
        """Train the model in place. No two fits under one key may have the same `stage`."""
        key = digest(*self.key, self.seed, stage, rate, steps)
        self.progress.start(stage, steps)
        with on_device(model, self.device):
            optimiser, done = (
                Optimiser(model, rate, weight_decay=0.0),
                torch.zeros((), dtype=torch.long),
            )
            tensors = [done, *model.state_dict().values(), *optimiser.state()]
            for index, stored in (self.checkpoints.load(key) or {}).items():
                tensors[int(index)].copy_(stored)
            self.progress.advance(int(done))
            for start in range(int(done), steps, _STEPS_BETWEEN_CHECKPOINTS):
                span = slice(start, start + _STEPS_BETWEEN_CHECKPOINTS)
                with seeded(seed_for(self.seed, stage, start), self.device):
                    optimise(model, objective, sampler, optimiser, steps, self.progress, span=span)
                if not all(parameter.isfinite().all() for parameter in optimiser.parameters):
                    raise HoudiniError(f"{stage}: training diverged. Try another seed.")
                done.fill_(min(steps, span.stop))
                self.checkpoints.save(key, {str(n): t.cpu() for n, t in enumerate(tensors)})
        model.eval()
