"""What a run works with. None of it is part of the task."""

from dataclasses import dataclass

from houdini.common.progress import SILENT, Progress
from houdini.runs.checkpoints import Checkpoints


@dataclass(frozen=True)
class RunOptions:
    progress: Progress = SILENT
    device: str = "auto"
    workers: int = 1
    cluster: str | None = None
    shared: Checkpoints | None = None
    """Where several runs keep the stages that they have in common."""
