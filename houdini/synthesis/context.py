"""What every stage of one run shares."""

from dataclasses import dataclass, field

from houdini.common.progress import SILENT, Progress
from houdini.common.workers import THIS_PROCESS, Workers
from houdini.runs.checkpoints import Checkpoints
from houdini.synthesis.training.hyperparameters import Hyperparameters
from houdini.tasks.spec.task import Task


@dataclass(frozen=True)
class RunContext:
    """A run's settings, seed and caches. It holds no data."""

    task: Task
    seed: int
    hyperparameters: Hyperparameters
    progress: Progress = SILENT
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    """The stages that this run has finished."""
    shared: Checkpoints = field(default_factory=Checkpoints)
    """The stages that other runs on the same data can use as well."""
    workers: Workers = THIS_PROCESS
