"""The folder of one long command on images: its record, its page and its checkpoints."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from houdini.common.files import Record, as_json, writing
from houdini.common.output.folders import OutputFolder
from houdini.common.output.writer import Writer
from houdini.errors import HoudiniError
from houdini.runs.checkpoints import Checkpoints
from houdini.runs.folder import RunFolder


@dataclass(frozen=True)
class PageFolder(OutputFolder):
    """Its files are named after the `kind` of record."""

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
        written = self.written()
        for path in (self.page, self.page.with_suffix(".json")):
            self.writer.check(path, [written.get(path)])
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
        with folder.in_use():
            yield Checkpoints(folder.checkpoints)
            folder.drop_checkpoints()

    def save(self, record: Record, page: str, tables: Mapping[str, bytes] | None = None) -> None:
        files = {self.page: page.encode(), self.page.with_suffix(".json"): as_json(record)}
        files |= {self.path / name: text for name, text in (tables or {}).items()}
        self.update(files, self.writer, self.written().keys() - files.keys())
