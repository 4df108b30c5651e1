"""A run folder: where its files lie, and how they are written and read."""

import hashlib
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from houdini.common.files import PARTIAL, head, read_record, record_of, write_bytes, writing
from houdini.common.output.locks import LOCK, locked
from houdini.common.output.pictures import is_picture
from houdini.common.output.writer import OVERWRITE, Recogniser, Writer, recognises
from houdini.errors import HoudiniError
from houdini.runs.diagnostics import Diagnostics
from houdini.runs.migrations import migrate_model, migrate_result
from houdini.runs.model import Model
from houdini.runs.result import Result
from houdini.runs.validation.comparators import Comparators
from houdini.runs.validation.records import Validation

REMEDY = "Give the folder of a finished run, restore the file, or run the task again."
_PLOT = (
    r"(loss-(fid|size)|gradients|residuals|(effect|interaction|forest)-\d+|training|survival"
    r"|calibration|net-benefit)\.svg"
)
_TABLE = r"[a-z]+(-[a-z]+)*(-\d+)?\.csv"
_WEIGHTS = r"(program|reader|module)-\d+\.safetensors"
_CHECKPOINT = r"[0-9a-f]{32}\.(safetensors|json)"


@dataclass(frozen=True)
class _Child:
    """An attribute of a run folder that is the path of something in it."""

    name: str

    def __get__(self, folder: "RunFolder", owner: object) -> Path:
        return folder.path / self.name


@dataclass(frozen=True)
class RunFolder:
    """The paths of a run's files under `path`, and the operations that lock and replace them."""

    path: Path

    result = _Child("result.json")
    model = _Child("model.json")
    diagnostics = _Child("diagnostics.json")
    comparators = _Child("comparators.json")
    validation = _Child("validation.json")
    tables = _Child("report-tables")
    report = _Child("report.html")
    plots = _Child("plots")
    explanation = _Child("explanation")
    split = _Child("split.csv")
    weights = _Child("weights")
    fingerprints = _Child("fingerprints.safetensors")
    checkpoints = _Child("unfinished")
    lock = _Child(LOCK)
    start = _Child("unfinished/start.json")
    """The file with the run's key. It exists while a run is under way or interrupted."""

    def program_weights(self, rank: int) -> Path:
        return self.weights / f"program-{rank}.safetensors"

    def encoder_weights(self, index: int) -> Path:
        return self.weights / f"reader-{index + 1}.safetensors"

    def module_weights(self, index: int) -> Path:
        return self.weights / f"module-{index + 1}.safetensors"

    @property
    def is_finished(self) -> bool:
        """Whether it holds a complete run, and no other has been started since."""
        return recognises(record_of(Result), self.result) and not self.start.exists()

    def read_result(self) -> Result:
        return read_record(self.result, Result, REMEDY, migrate_result)

    def read_model(self) -> Model:
        return read_record(self.model, Model, REMEDY, lambda old: migrate_model(old, self.path))

    def files(self) -> list[Path]:
        """The run's files, as the inputs of a command that uses it."""
        return [*self._data_files(), *self.report_files()]

    def report_files(self) -> dict[Path, Recogniser]:
        """The report, and the plots and tables that are there. It holds the tables' hashes."""
        tables = list(_named(self.tables, _TABLE))
        page = self.report.read_bytes() if tables and recognises(is_report, self.report) else b""
        return (
            {self.report: is_report}
            | dict.fromkeys(_named(self.plots, _PLOT), is_picture)
            | dict.fromkeys(tables, lambda path: sha256(path.read_bytes()).encode() in page)
        )

    def claim(self, writer: Writer) -> None:
        """Make sure, before any work, that the folder can be written and that nothing is lost."""
        with writing(self.path):
            files = self._data_files() | self.report_files() | {self.start: _is_start}
            for path in (self.program_weights(1), self.plots / "residuals.svg", *files):
                writer.check_place(path)
            if self.is_finished and not writer.overwrite:
                raise HoudiniError(
                    f"{self.result} exists already, from a finished run. Choose another folder, or "
                    f"to replace that run {OVERWRITE}."
                )
            for path, is_own in files.items():
                writer.check(path, is_own)
            self.path.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=self.path).close()
        with self.in_use():
            pass

    def in_use(self) -> AbstractContextManager[bool]:
        """Lock the folder, so that one run's result cannot end up beside another's weights."""
        busy = "another run is writing here. Let it end, or choose another folder."
        return locked(self.path, 0, busy)

    def save(self, files: Mapping[Path, bytes], writer: Writer) -> None:
        """Put a run's files in the place of any earlier run's. The report is left as it is."""
        earlier, like = self._data_files(), None
        for path in files.keys() & earlier.keys():
            writer.check(path, earlier[path])
        with writing(self.path):
            if self.result.is_file():  # it goes first and comes last, as it marks a complete run
                like = self.result.stat()
                self.result.resolve().unlink()
        for path in earlier.keys() - files.keys():
            writer.remove(path, earlier[path])
        # The model comes first, since it is what shows the weights to be Houdini's.
        for path in sorted(files.keys() - {self.result}, key=lambda path: path != self.model):
            write_bytes(path, files[path])
        write_bytes(self.result, files[self.result], like=like)

    def drop_report(self, writer: Writer) -> None:
        for path, is_own in self.report_files().items():
            writer.remove(path, is_own)

    def drop_checkpoints(self) -> None:
        """Delete the checkpoints, and leave any file that a run did not write."""
        with writing(self.checkpoints):
            for path in (self.start, *_named(self.checkpoints, f"{_CHECKPOINT}|{PARTIAL}")):
                path.unlink(missing_ok=True)
        with suppress(OSError):
            self.checkpoints.rmdir()

    def _data_files(self) -> dict[Path, Recogniser]:
        """All but the report: the files that every run has, and the weights that are there."""
        weights = [self.fingerprints, *_named(self.weights, _WEIGHTS)]
        return {
            self.result: record_of(Result),
            self.model: record_of(Model),
            self.diagnostics: record_of(Diagnostics),
            self.comparators: record_of(Comparators),
            self.validation: record_of(Validation),
            self.split: _is_split,
        } | dict.fromkeys(weights, self._weights_recogniser())

    def _weights_recogniser(self) -> Recogniser:
        hashes: set[str] = set()
        with suppress(HoudiniError):
            hashes = set(self.read_model().weights.values())
        return lambda path: sha256(path.read_bytes()) in hashes

    def name_of(self, path: Path) -> str:
        """A file's path within the folder, as `model.json` has it."""
        return path.relative_to(self.path).as_posix()


def sha256(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()


def _named(folder: Path, pattern: str) -> Iterator[Path]:
    return (path for path in sorted(folder.glob("*")) if re.fullmatch(pattern, path.name))


def _is_split(path: Path) -> bool:
    pattern = rb"line,split(,table)?\n(\d+,(train|validation|test)(,\d+)?\n)*"
    return head(path).startswith(b"line,split") and bool(re.fullmatch(pattern, path.read_bytes()))


def is_report(path: Path) -> bool:
    return b"? A Houdini report</title>" in head(path)


def _is_start(path: Path) -> bool:
    return bool(re.match(rb'\{\s*"format": \d+,\s*"task": "[0-9a-f]{32}"', head(path)))
