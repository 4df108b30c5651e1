"""One ranked program of a run folder, whatever computes it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from houdini.common.columns import Flags, Floats
from houdini.outcomes.censoring import Hazard
from houdini.runs.folder import RunFolder
from houdini.runs.model import Model
from houdini.runs.predicting.inputs import Inputs
from houdini.runs.result import RankedProgram


class StoredProgram(ABC):
    """One ranked program, rebuilt from its run folder and nothing else."""

    def __init__(self, folder: RunFolder, ranked: RankedProgram, model: Model) -> None:
        self.folder, self.ranked, self.model = folder, ranked, model
        self.text = ranked.formula or ranked.program
        """What predicts: its formula if it has one, which needs no weights."""

    @property
    def hazards(self) -> list[Hazard]:
        """Its baseline hazard, if the outcome has one."""
        return self.model.hazards[self.ranked.rank - 1 : self.ranked.rank]

    @property
    def constant(self) -> Floats:
        """The outputs that ignore the inputs. A log hazard has no fixed zero, so it is the mean."""
        return np.array([hazard.centre for hazard in self.hazards] or self.model.constant)

    @property
    def inputs_read(self) -> list[str]:
        """The task's inputs that it needs. A visible variable counts as its image."""
        scope, reads = self.model.scope, set(self.ranked.reads)
        names = [
            name for name in scope.inputs if reads.intersection(scope.visible.get(name, [name]))
        ]
        return names + [name for name in scope.columns if name in reads]

    @property
    @abstractmethod
    def may_be_undefined(self) -> bool:
        """Whether it holds a formula, which some values can put outside its domain."""

    @abstractmethod
    def outputs(self, inputs: Inputs) -> Floats:
        """`[cases, width]`, encoded as the outcome was in training."""

    @abstractmethod
    def plain_features(self, inputs: Inputs, names: Sequence[str]) -> Floats:
        """What the run's comparators read of these variables."""

    def unexplained(self, inputs: Inputs) -> dict[str, Flags]:
        """For each image that is read by synthesis, the rows where no class explains it."""
        return {}
