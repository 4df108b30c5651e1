"""A run folder: where its files lie, and how they are written and read."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

from filelock import FileLock, Timeout

from houdini.common.files import writing
from houdini.errors import HoudiniError

REMEDY = "Give the folder of a finished run, restore the file, or run the task again."
_PLOTS = ("loss-fid", "gradients", "residuals", "effect-*", "training", "survival")


@dataclass(frozen=True)
class RunFolder:
    """The paths of a run's files under `path`, and the operations that lock and clear them."""

    path: Path

    @property
    def result(self) -> Path:
        return self.path / "result.json"

    @property
    def model(self) -> Path:
        return self.path / "model.json"

    @property
    def diagnostics(self) -> Path:
        return self.path / "diagnostics.json"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    @property
    def plots(self) -> Path:
        return self.path / "plots"

    @property
    def split(self) -> Path:
        return self.path / "split.csv"

    @property
    def weights(self) -> Path:
        return self.path / "weights"

    def program_weights(self, rank: int) -> Path:
        return self.weights / f"program-{rank}.safetensors"

    def encoder_weights(self, index: int) -> Path:
        return self.weights / f"reader-{index + 1}.safetensors"

    def module_weights(self, index: int) -> Path:
        return self.weights / f"module-{index + 1}.safetensors"

    @property
    def fingerprints(self) -> Path:
        return self.path / "fingerprints.safetensors"

    @property
    def checkpoints(self) -> Path:
        return self.path / "unfinished"

    @property
    def start(self) -> Path:
        """The file with the run's key. It exists while a run is under way or interrupted."""
        return self.checkpoints / "start.json"

    @property
    def lock(self) -> Path:
        return self.path / ".lock"

    def claim(self, overwrite: bool, also: Iterable[str] = ()) -> None:
        """Make sure, before any work, that the folder can be written and that nothing is lost."""
        outputs = [self.result, self.model, self.split, self.weights, self.fingerprints]
        outputs += [self.diagnostics, self.report, self.plots]
        outputs += [self.path / name for name in also]
        with writing(self.path):
            is_free = overwrite or self.start.exists()
            if not is_free and (
                existing := next((path for path in outputs if path.exists()), None)
            ):
                raise HoudiniError(
                    f"{existing} exists already. Choose another folder, or pass --overwrite."
                )
            self.path.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=self.path).close()
        with self.in_use():
            pass

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Lock the folder, so that one run's result cannot end up beside another's weights."""
        lock = FileLock(self.lock)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise HoudiniError(
                f"{self.path}: another run is writing here. Let it end, or choose another folder."
            ) from None
        except (NotImplementedError, OSError):
            pass  # some clusters' file systems have no locks, which must not stop a run
        try:
            yield
        finally:
            lock.release()

    def drop_checkpoints(self) -> None:
        """Delete the checkpoints, and leave any file that a run did not write."""
        checkpoint_name = re.compile(r"\.?([0-9a-f]{32}\.\w+|start\.json)(\.partial)?")
        with writing(self.checkpoints):
            for path in (self.start, *self.checkpoints.glob("*")):
                if checkpoint_name.fullmatch(path.name):
                    path.unlink(missing_ok=True)
        with suppress(OSError):
            self.checkpoints.rmdir()

    def clear(self) -> None:
        """Remove an earlier run. Its result goes first, as that file marks a run as complete."""
        kinds = ("program", "reader", "module")
        stored = [path for kind in kinds for path in self.weights.glob(f"{kind}-*.safetensors")]
        stored += [path for name in _PLOTS for path in self.plots.glob(f"{name}.svg")]
        for path in (self.result, self.report, *stored):
            path.unlink(missing_ok=True)
