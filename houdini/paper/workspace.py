"""The folder in which the paper's experiments run. What is finished there is not done again."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from houdini.common.files import Record, read_record
from houdini.common.output.writer import Writer
from houdini.common.progress import Progress
from houdini.common.seeds import seed_for
from houdini.errors import HoudiniError
from houdini.paper.trials import PaperRun, Size
from houdini.runs.checkpoints import Checkpoints, digest
from houdini.runs.folder import RunFolder
from houdini.runs.result import Result
from houdini.synthesis.scheduling.options import RunOptions
from houdini.tasks.builtin import intervened_mnist
from houdini.tasks.builtin.mnist import LabelledImages
from houdini.workflows.running import run_with
from houdini.workflows.runs import load_run


class _Origin(Record):
    format: int = 1
    digits: str


@dataclass
class Workspace:
    """The folder of a reproduction, and the data and settings that its trials share."""

    folder: Path
    digits: LabelledImages
    size: Size
    backbone_size: Size
    seeds: range
    device: str
    progress: Progress
    writer: Writer = field(default_factory=Writer)
    _results: dict[PaperRun, Result] = field(default_factory=dict)

    def claim(self) -> None:
        """Record which digits the folder is for, or raise an error if its runs used others."""
        digits = self.digits
        origin = _Origin(digits=digest(digits.pixels, digits.labels, digits.by_student))
        path = self.folder / "checkpoints/origin.json"
        if path.exists():
            read_record(path, _Origin, "Choose another --out.")  # it may be the user's own
        if self.checkpoints.record("origin", _Origin, lambda: origin) != origin:
            raise HoudiniError(
                f"{self.folder} holds runs on other digits. Give the same --mnist, or a new --out."
            )

    def run_all(self, trials: Iterable[PaperRun]) -> None:
        """Run the trials that have no result yet."""
        pending = [trial for trial in sorted(set(trials)) if not self._folder(trial).is_finished]
        for number, trial in enumerate(pending, start=1):
            self.progress.start(f"Run {number} of {len(pending)}: {trial.name}", 1)
            task, out = self.task(trial), self._folder(trial).path
            # Once none of the user's files is in the way, a run that cannot resume may restart.
            self._folder(trial).claim(self.writer)
            run_with(task, out, trial.seed, self._options, overwrite=True, report=False)
            self.progress.advance()

    def result(self, trial: PaperRun) -> Result:
        if trial not in self._results:
            self._results[trial] = load_run(self._folder(trial).path).result
        return self._results[trial]

    def task(self, trial: PaperRun) -> Path:
        """Write the trial's task file, and return its path."""
        digits, table = self._digits_for(trial.size), self.table(trial)
        training_rows = int(np.count_nonzero(digits.parts == 0))
        text = trial.task_file(f"../../{table.relative_to(self.folder).as_posix()}", training_rows)
        path = self._folder(trial).path / "task.toml"
        self.writer.write_generated({path: text.encode()})
        return path

    def table(self, trial: PaperRun) -> Path:
        """The path of the trial's data, which is generated on first use."""
        folder = self.folder / "data" / trial.data
        if not (folder / "task.toml").exists():  # which is written last
            digits, seed = self._digits_for(trial.size), seed_for(trial.seed, "demo")
            intervened_mnist.write_task(
                folder, seed, digits, rows=1, overwrite=self.writer.overwrite
            )
        return folder / "data.csv"

    @cached_property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.folder / "checkpoints")

    @cached_property
    def _options(self) -> RunOptions:
        return RunOptions(device=self.device, shared=self.checkpoints)

    def _folder(self, trial: PaperRun) -> RunFolder:
        return RunFolder(self.folder / "runs" / trial.name)

    def _digits_for(self, size: Size) -> LabelledImages:
        count = len(self.digits.labels)
        if size.digits is None or size.digits >= count:
            return self.digits
        return self.digits.take(np.sort(np.random.default_rng(0).permutation(count)[: size.digits]))
