"""What a run works with. None of it is part of the task."""

from dataclasses import dataclass, field

from houdini.synthesis.checkpoints import Checkpoints
from houdini.synthesis.progress import SILENT, Progress


@dataclass(frozen=True)
class Means:
    progress: Progress = SILENT
    device: str = "auto"
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
