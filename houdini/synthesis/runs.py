"""Starting a run and opening a finished one. Torch is imported only once it is needed."""

from __future__ import annotations

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from houdini.common.files import read_record, writing
from houdini.errors import HoudiniError
from houdini.synthesis.folder import REMEDY, RunFolder
from houdini.synthesis.progress import SILENT, Progress
from houdini.synthesis.proposals import enumerate_programs
from houdini.synthesis.records import Result
from houdini.synthesis.seeds import seed_for
from houdini.tasks import intervened_mnist
from houdini.tasks.dataset import Dataset, load_dataset
from houdini.tasks.task import Task, as_task

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Run:
    """A finished run. `result` has the fields of its `result.json`."""

    folder: Path
    result: Result

    def predict(
        self,
        table: pd.DataFrame | str | PathLike[str],
        *,
        rank: int = 1,
        progress: Progress = SILENT,
    ) -> pd.DataFrame:
        """Apply a ranked program to each row. The table needs only the columns that it reads."""
        if not 1 <= rank <= len(self.result.programs):
            raise HoudiniError(
                f"{self.folder}: there is no program of rank {rank}. Choose one from 1 to "
                f"{len(self.result.programs)}."
            )
        from houdini.synthesis.prediction import apply_program

        return apply_program(
            RunFolder(self.folder), self.result.programs[rank - 1], table, progress
        )


def run(
    task: Task | str | PathLike[str],
    out: str | PathLike[str],
    *,
    seed: int = 0,
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Run:
    """Synthesise, train and rank programs for the task, and write the run folder `out`."""
    dataset = checked_dataset(as_task(task), seed, progress)
    folder = RunFolder(Path(out))
    folder.claim(overwrite)
    from houdini.synthesis.engine import synthesise

    return Run(folder.path, synthesise(dataset, folder, seed, progress))


def demo(
    out: str | PathLike[str], *, seed: int = 0, overwrite: bool = False, progress: Progress = SILENT
) -> Run:
    """Write Intervened MNIST's Y0 into `out` as an ordinary task, and run it there."""
    folder = RunFolder(Path(out))
    folder.claim(overwrite, also=("task.toml", "data.csv", "images"))
    progress.start("Drawing Intervened MNIST", 1)
    with writing(folder.path):
        folder.clear()
        task = intervened_mnist.write_task(folder.path, seed_for(seed, "demo"))
    progress.advance()
    return run(task, out, seed=seed, overwrite=overwrite, progress=progress)


def load_run(folder: str | PathLike[str]) -> Run:
    """Open a run folder."""
    return Run(Path(folder), read_record(RunFolder(Path(folder)).result, Result, REMEDY))


def checked_dataset(task: Task, seed: int, progress: Progress) -> Dataset:
    """Find every fault that can be found without training."""
    enumerate_programs(task)
    progress.start("Reading the data", 1)
    dataset = load_dataset(task, seed_for(seed, "split"))
    progress.advance()
    for note in dataset.notes:
        progress.note(note)
    return dataset
