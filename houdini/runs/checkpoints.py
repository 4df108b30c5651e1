"""Resuming an interrupted run: its finished stages, each under a hash of all that it depends on."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import fields, is_dataclass
from hashlib import blake2b
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from safetensors import SafetensorError

from houdini.common.files import Record, read_record, write_bytes, write_record
from houdini.common.output.staging import final_place
from houdini.common.output.writer import OVERWRITE
from houdini.common.progress import Progress
from houdini.errors import HoudiniError
from houdini.runs.folder import RunFolder
from houdini.runs.result import FORMAT
from houdini.tasks.spec.schema import TaskFile

if TYPE_CHECKING:
    from houdini.library.weights import Weights

_REMEDY = f"Choose another folder, or to start afresh {OVERWRITE}."

_Found = TypeVar("_Found")
_Record = TypeVar("_Record", bound=Record)


def digest(*parts: object) -> str:
    """A hash of arrays by their bytes, tuples and dataclasses by part, and the rest by `repr`."""
    state = blake2b(digest_size=16)
    for part in parts:
        if isinstance(part, np.ndarray):
            contents = part.tobytes()
        elif is_dataclass(part) and not isinstance(part, type):
            contents = digest(*(getattr(part, field.name) for field in fields(part))).encode()
        else:
            contents = (digest(*part) if isinstance(part, tuple) else repr(part)).encode()
        state.update(len(contents).to_bytes(8, "little") + contents)
    return state.hexdigest()


class Checkpoints:
    """A cache of finished stages, in a folder. Without one, nothing outlives the process."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self._in_memory: dict[Hashable, Any] = {}

    def tensors(self, key: str, compute: Callable[[], Weights]) -> Weights:
        """The tensors cached under `key`, which are computed and saved if there are none."""
        if (value := self.load(key)) is None:
            self.save(key, value := compute())
        return value

    def load(self, key: str) -> Weights | None:
        from safetensors.torch import load

        try:
            return load((self.folder / f"{key}.safetensors").read_bytes()) if self.folder else None
        except (OSError, SafetensorError):
            return None

    def save(self, key: str, tensors: Weights) -> None:
        from houdini.library.weights import as_bytes

        if self.folder:
            write_bytes(self.folder / f"{key}.safetensors", as_bytes(tensors))

    def record(self, key: str, kind: type[_Record], compute: Callable[[], _Record]) -> _Record:
        """The record cached under `key`, which is computed and saved if there is none."""
        if self.folder is None:
            return compute()
        with suppress(OSError, ValueError):
            return kind.model_validate_json((self.folder / f"{key}.json").read_bytes())
        write_record(self.folder / f"{key}.json", value := compute())
        return value

    def latest(self, stage: Hashable, key: str, compute: Callable[[], _Found]) -> _Found:
        """Cache a stage's last result in memory, for results that are large and quick to redo."""
        if self._in_memory.get(stage, (None,))[0] != key:
            self._in_memory.pop(stage, None)
            self._in_memory[stage] = key, compute()
        value: _Found = self._in_memory[stage][1]
        return value


class RunKey(Record):
    """All that a run's result depends on."""

    format: int = FORMAT
    task: str
    data: str
    seed: int
    library: str
    version: str

    @staticmethod
    def of(spec: TaskFile, data_hash: str, seed: int, modules: object) -> RunKey:
        # The table may move, and the time limit grow, without changing what has been done.
        settings = spec.model_dump_json(exclude={"data": {"table"}, "search": {"time_limit"}})
        return RunKey(
            task=digest(settings),
            data=data_hash,
            seed=seed,
            library=digest(modules),
            version=version("houdini-icp"),
        )

    def changes_since(self, earlier: RunKey) -> str:
        """What differs, in words, such as `task and data`. Empty if nothing does."""
        changed = [name for name, value in self if getattr(earlier, name) != value]
        # Another seed changes the split, and so the data's hash, even if the table is the same.
        return "seed" if "seed" in changed else " and ".join(changed)


def start_or_resume(
    folder: RunFolder, key: RunKey, overwrite: bool, progress: Progress
) -> Checkpoints:
    """The run's checkpoints, including those of an interrupted run with the same key."""
    if folder.start.exists() and folder.start.stat().st_size:
        try:
            _refuse_changes(folder, key)
            progress.note(f"Resuming the interrupted run in {final_place(folder.path)}.")
            return Checkpoints(folder.checkpoints)
        except HoudiniError:
            if not overwrite:
                raise
    folder.drop_checkpoints()
    write_record(folder.start, key)
    return Checkpoints(folder.checkpoints)


def _refuse_changes(folder: RunFolder, key: RunKey) -> None:
    if changed := key.changes_since(read_record(folder.start, RunKey, _REMEDY)):
        raise HoudiniError(
            f"{folder.path} holds an interrupted run, and the {changed} changed since. {_REMEDY}"
        )
