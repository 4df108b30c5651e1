"""Finished stages of a run, each kept under a hash of all that it depends on."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import fields, is_dataclass
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from safetensors import SafetensorError

from houdini.common.files import Record, write_bytes, write_record

if TYPE_CHECKING:
    from houdini.library.compiler import Weights

_Found = TypeVar("_Found")
_Record = TypeVar("_Record", bound=Record)


def digest(*parts: object) -> str:
    """A hash of arrays, of tuples and dataclasses that hold some, and of others by `repr`."""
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
    """Runs that share one do a stage once. Without a folder, nothing outlives the process."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder
        self._in_memory: dict[Hashable, Any] = {}

    def tensors(self, key: str, compute: Callable[[], Weights]) -> Weights:
        if (found := self.recall(key)) is None:
            self.keep(key, found := compute())
        return found

    def recall(self, key: str) -> Weights | None:
        from safetensors.torch import load

        try:
            return load((self.folder / f"{key}.safetensors").read_bytes()) if self.folder else None
        except (OSError, SafetensorError):
            return None

    def keep(self, key: str, tensors: Weights) -> None:
        from houdini.library.compiler import as_bytes

        if self.folder:
            write_bytes(self.folder / f"{key}.safetensors", as_bytes(tensors))

    def record(self, key: str, kind: type[_Record], compute: Callable[[], _Record]) -> _Record:
        if self.folder is None:
            return compute()
        with suppress(OSError, ValueError):
            return kind.model_validate_json((self.folder / f"{key}.json").read_bytes())
        write_record(self.folder / f"{key}.json", found := compute())
        return found

    def latest(self, stage: Hashable, key: str, compute: Callable[[], _Found]) -> _Found:
        """For what is large and quick to make again: only a stage's last result is kept."""
        if self._in_memory.get(stage, (None,))[0] != key:
            self._in_memory.pop(stage, None)
            self._in_memory[stage] = key, compute()
        found: _Found = self._in_memory[stage][1]
        return found
