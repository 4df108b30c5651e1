"""Run options that do not affect the result: device, workers, progress and cache."""

from dataclasses import dataclass

from houdini.common.progress import SILENT, Progress
from houdini.errors import HoudiniError
from houdini.runs.checkpoints import Checkpoints


@dataclass(frozen=True)
class RunOptions:
    """How a run is carried out. `cluster` is the address of a Dask scheduler."""

    progress: Progress = SILENT
    device: str = "auto"
    workers: int = 1
    cluster: str | None = None
    shared: Checkpoints | None = None
    """Where several runs cache the stages that they have in common."""

    @property
    def executor(self) -> str:
        """The key in `EXECUTORS` of the executor that these options call for."""
        if self.workers < 1 or (self.cluster and self.workers > 1):
            raise HoudiniError("Give 1 or more workers, or a cluster, which has its own.")
        return "dask" if self.cluster else "processes" if self.workers > 1 else "serial"
