"""The folder of one long command on images: its record, its page and its checkpoints."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from houdini.common.files import Record, as_json, record_of, writing
from houdini.common.output.writer import Writer
from houdini.errors import HoudiniError
from houdini.runs.checkpoints import Checkpoints
from houdini.runs.folder import RunFolder, is_report


@dataclass(frozen=True)
class OutputFolder:
    """Its files are named after the `kind` of record."""

    path: Path
    kind: type[Record]
    writer: Writer

    @property
    def page(self) -> Path:
        return self.path / f"{self.kind.__name__.lower()}.html"

    @contextmanager
    def working(self) -> Iterator[Checkpoints]:
        """Lock the folder. The checkpoints stay unless the block succeeds."""
        folder = RunFolder(self.path)
        if folder.result.exists() or folder.start.exists():
            raise HoudiniError(f"{self.path} is a run's folder. Choose a folder for this alone.")
        self.writer.check(self.page, is_report)
        self.writer.check(self.page.with_suffix(".json"), record_of(self.kind))
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
        with folder.in_use():
            yield Checkpoints(folder.checkpoints)
            folder.drop_checkpoints()

    def save(self, record: Record, page: str) -> None:
        stored = as_json(record), record_of(self.kind)
        self.writer.write_all(
            {self.page: (page.encode(), is_report), self.page.with_suffix(".json"): stored}
        )
