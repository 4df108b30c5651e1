"""A run folder: where its files lie, and how they are written and read."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from houdini.errors import HoudiniError
from houdini.synthesis.records import FORMAT

_Stored = TypeVar("_Stored", bound=BaseModel)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def result(self) -> Path:
        return self.path / "result.json"

    @property
    def model(self) -> Path:
        return self.path / "model.json"

    @property
    def split(self) -> Path:
        return self.path / "split.csv"

    @property
    def weights(self) -> Path:
        return self.path / "weights"

    def program_weights(self, rank: int) -> Path:
        return self.weights / f"program-{rank}.safetensors"

    def reader_weights(self, place: int) -> Path:
        return self.weights / f"reader-{place + 1}.safetensors"

    def claim(self, overwrite: bool, also: Iterable[str] = ()) -> None:
        """Make sure, before any work, that the folder can be written and that nothing is lost."""
        own = [self.result, self.model, self.split, self.weights, *(self.path / n for n in also)]
        with writing(self.path):
            if not overwrite and (taken := next((path for path in own if path.exists()), None)):
                raise HoudiniError(
                    f"{taken} exists already. Choose another folder, or pass --overwrite."
                )
            self.path.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=self.path).close()

    def clear(self) -> None:
        """Remove an earlier run. Its result goes first, as that is what marks a run as whole."""
        stored = [
            *self.weights.glob("program-*.safetensors"),
            *self.weights.glob("reader-*.safetensors"),
        ]
        for path in (self.result, *stored):
            path.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HoudiniError(
            f"{path}: cannot be written ({error.strerror or error}). Choose another place, or "
            "free some space."
        ) from None


def write_bytes(path: Path, contents: bytes) -> None:
    """Write the file whole or not at all."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.partial")
        try:
            partial.write_bytes(contents)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_record(path: Path, record: BaseModel) -> None:
    write_bytes(path, (record.model_dump_json(indent=2) + "\n").encode())


def read_record(path: Path, kind: type[_Stored]) -> _Stored:
    try:
        document = json.loads(path.read_bytes())
        if isinstance(document, dict) and document.get("format", FORMAT) != FORMAT:
            raise HoudiniError(
                f"{path}: format {document['format']!r} is not one that this version of Houdini "
                f"reads ({FORMAT}). Upgrade Houdini."
            )
        return kind.model_validate(document)
    except OSError as error:
        raise HoudiniError(
            f"{path}: cannot be read ({error.strerror}). Give the folder of a finished run."
        ) from None
    except ValidationError as error:
        first = error.errors()[0]
        damage = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except ValueError as error:
        damage = str(error)
    raise HoudiniError(
        f"{path}: the file is damaged ({damage}). Restore it, or run the task again."
    )
