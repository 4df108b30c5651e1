"""A run folder: where its files lie, and how they are written and read."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from houdini.common.files import PARTIAL, read_record, writing
from houdini.common.output.folders import OutputFolder
from houdini.common.output.staging import commit, discard, settle, stage_of
from houdini.common.output.writer import OVERWRITE, Writer
from houdini.errors import HoudiniError
from houdini.runs.migrations import files_of_old_run, migrate_model, migrate_result
from houdini.runs.model import Model
from houdini.runs.result import Result

REMEDY = "Give the folder of a finished run, restore the file, or run the task again."
_PLOT = (
    r"(loss-(fid|size)|gradients|residuals|(effect|interaction|forest)-\d+|training|survival"
    r"|calibration|net-benefit)\.svg"
)
_TABLE = r"[a-z]+(-[a-z]+)*(-\d+)?\.csv"
_WEIGHTS = r"(program|reader|module|bag)-\d+\.safetensors"
_CHECKPOINT = r"[0-9a-f]{32}\.(safetensors|json)"


@dataclass(frozen=True)
class _Child:
    """An attribute of a run folder that is the path of something in it."""

    name: str

    def __get__(self, folder: "RunFolder", owner: object) -> Path:
        return folder.path / self.name


@dataclass(frozen=True)
class RunFolder(OutputFolder):
    """The paths of a run's files under `path`, and the operations that lock and replace them."""

    result = _Child("result.json")
    model = _Child("model.json")
    diagnostics = _Child("diagnostics.json")
    comparators = _Child("comparators.json")
    validation = _Child("validation.json")
    tables = _Child("report-tables")
    report = _Child("report.html")
    private_page = _Child("private.html")
    task = _Child("task.toml")
    folds = _Child("folds")
    plots = _Child("plots")
    explanation = _Child("explanation")
    split = _Child("split.csv")
    weights = _Child("weights")
    fingerprints = _Child("fingerprints.safetensors")
    checkpoints = _Child("unfinished")
    start = _Child("unfinished/start.json")
    """The file with the run's key. It exists while a run is under way or interrupted."""

    def program_weights(self, rank: int) -> Path:
        return self.weights / f"program-{rank}.safetensors"

    def encoder_weights(self, index: int) -> Path:
        return self.weights / f"reader-{index + 1}.safetensors"

    def bag_weights(self, index: int) -> Path:
        return self.weights / f"bag-{index + 1}.safetensors"

    def module_weights(self, index: int) -> Path:
        return self.weights / f"module-{index + 1}.safetensors"

    @property
    def staged(self) -> "RunFolder":
        """Where the folder's next run is put together."""
        return RunFolder(stage_of(self.path, "run"))

    @property
    def has_result(self) -> bool:
        return self.result in self.written() and self.result.exists()

    @property
    def is_finished(self) -> bool:
        """Whether it holds a complete run, and no other has been started since."""
        return self.has_result and not self.start.exists()

    def read_result(self) -> Result:
        settle(self.path)
        return read_record(self.result, Result, REMEDY, migrate_result)

    def read_model(self) -> Model:
        settle(self.path)
        return read_record(self.model, Model, REMEDY, lambda old: migrate_model(old, self.path))

    def written(self) -> dict[Path, str]:
        return super().written() or files_of_old_run(self.path)

    def contents(self) -> dict[Path, str]:
        """As `written`, with all that was made from the run: its folds and its explanation."""
        contents = self.written() | OutputFolder(self.explanation).written()
        for fold in self.each_fold():
            contents |= fold.contents()
        return contents

    def each_fold(self) -> list["RunFolder"]:
        return [RunFolder(path) for path in _named(self.folds, r"\d+")]

    def files(self) -> list[Path]:
        """The run's files, as the inputs of a command that uses it."""
        return list(self.written())

    def report_files(self) -> list[Path]:
        """The report's pages, and the plots and tables that are there."""
        drawn = [*_named(self.plots, _PLOT), *_named(self.tables, _TABLE)]
        return [self.report, self.private_page, *drawn]

    def claim(self, writer: Writer, also: Iterable[Path] = ()) -> None:
        """Make sure, before any work, that the folder can be written and that nothing is lost."""
        with writing(self.path):
            files = [self.result, self.model, self.diagnostics, self.comparators, self.validation]
            files += [self.split, self.fingerprints, *_named(self.weights, _WEIGHTS)]
            files += [*self.report_files(), *also]
            for path in (self.program_weights(1), self.plots / "residuals.svg", self.start, *files):
                writer.check_place(path)
            if self.is_finished and not writer.overwrite:
                raise HoudiniError(
                    f"{self.result} exists already, from a finished run. Choose another folder, or "
                    f"to replace that run {OVERWRITE}."
                )
            written = self.written()
            for path in files:
                writer.check(path, [written.get(path)])
            self.path.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=self.path).close()

    def replace_with(self, staged: "RunFolder", writer: Writer) -> None:
        """Put a staged run in the place of any earlier one, and of all that was made from that."""
        self.drop_checkpoints()
        commit(staged.path, self.contents(), writer)
        for job in ("run", "validation"):  # an interrupted one would now be out of date
            discard(stage_of(self.path, job))

    def drop_checkpoints(self) -> None:
        """Delete the checkpoints, and leave any file that a run did not write."""
        with writing(self.checkpoints):
            for path in (self.start, *_named(self.checkpoints, f"{_CHECKPOINT}|{PARTIAL}")):
                path.unlink(missing_ok=True)
        with suppress(OSError):
            self.checkpoints.rmdir()


def _named(folder: Path, pattern: str) -> Iterator[Path]:
    return (path for path in sorted(folder.glob("*")) if re.fullmatch(pattern, path.name))
