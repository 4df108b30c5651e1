"""A library on disk: one folder for each module, written atomically."""

import hashlib
import json
import re
import shutil
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path

from filelock import FileLock, Timeout

from houdini.common.files import read_record, write_bytes, write_record, writing
from houdini.errors import HoudiniError, suggestion
from houdini.library.store.entries import Entry

_ENTRY, _WEIGHTS = "module.json", "weights.safetensors"
# Only the holder of the lock writes here, so whatever it finds here was left by a killed writer.
_UNFINISHED = ".unfinished"
_LONGEST_NAME = 60
_SUFFIX_LENGTH = 6
_LONGEST_SLUG = 45
_NAME = re.compile(rf"[a-z0-9_]{{1,{_LONGEST_NAME}}}")
_LOCK_TIMEOUT = 600  # seconds
_REMEDY = "Restore it, or delete the module with `houdini library remove`."


@dataclass(frozen=True)
class Contents:
    """A library's intact modules by name, and a message for each problem found."""

    entries: dict[str, Entry] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Store:
    """Reads and writes the modules in the library folder `path`. Writers hold a file lock."""

    path: Path

    def names(self) -> list[str]:
        self._check_library_path()
        try:
            folders = [path for path in self.path.iterdir() if _is_module(path)]
        except OSError as error:
            raise HoudiniError(
                f"{self.path}: cannot be opened as a library ({error.strerror}). Check the path."
            ) from None
        return sorted(folder.name for folder in folders)

    def contents(self) -> Contents:
        """Every intact module, and what is wrong with each of the others."""
        found = Contents()
        for name in self.names():
            try:
                found.entries[name] = self.read(name)[0]
            except HoudiniError as error:
                found.problems.append(str(error))
        if (self.path / _UNFINISHED).exists():
            found.problems.append(
                f"{self.path / _UNFINISHED}: a write is under way, or was killed. No module is "
                "harmed, and the next write clears it."
            )
        return found

    def read(self, name: str) -> tuple[Entry, bytes]:
        """A module's entry and the bytes of its weights file, checked against their hash."""
        folder = self._module_folder(name)
        if not _NAME.fullmatch(name):
            raise HoudiniError(f"{folder}: no program can call this name. Rename the module.")
        entry = read_record(folder / _ENTRY, Entry, _REMEDY)
        try:
            weights, written = (folder / _WEIGHTS).read_bytes(), (folder / _ENTRY).read_bytes()
        except OSError as error:
            raise HoudiniError(
                f"{error.filename}: cannot be read ({error.strerror}). {_REMEDY}"
            ) from None
        if _hash_of(written, weights) != entry.hash:
            raise HoudiniError(
                f"{folder}: {_WEIGHTS} and {_ENTRY} do not match their hash, so one of them was "
                f"cut short or changed. {_REMEDY}"
            )
        return entry, weights

    def add(self, name: str, entry: Entry, weights: bytes, exact: bool = False) -> str:
        """Store a module, and return its name.

        Unless the name must be `exact`, a name that is taken gets a numeric suffix, and a module
        that is already there is not stored twice.
        """
        digest = _hash_of(entry.model_dump_json().encode(), weights)
        with self._writing() as unfinished:
            if exact:
                self.check_name_available(name)
            elif duplicate := next((n for n in self.names() if self._holds(n, digest)), None):
                return duplicate
            name = name if exact else name[: _LONGEST_NAME - _SUFFIX_LENGTH]
            numbered = chain([name], (f"{name}_{number}" for number in count(2)))
            name = next(option for option in numbered if not (self.path / option).exists())
            write_bytes(unfinished / _WEIGHTS, weights)
            write_record(unfinished / _ENTRY, entry.model_copy(update={"hash": digest}))
            unfinished.rename(self.path / name)
        return name

    def rename(self, name: str, new_name: str) -> None:
        self._module_folder(name)
        with self._writing():
            self.check_name_available(new_name)
            self._module_folder(name).rename(self.path / new_name)

    def remove(self, name: str) -> None:
        folder = self._module_folder(name)
        with self._writing() as unfinished:
            if folder.is_symlink():
                folder.unlink()
            else:
                folder.rename(unfinished)  # so that no reader finds half a module

    def open_for_writing(self) -> None:
        """Create the library if need be, and fail now if it could not be added to later."""
        with self._writing():
            pass

    @contextmanager
    def _writing(self) -> Iterator[Path]:
        unfinished = self.path / _UNFINISHED
        self._check_library_path()
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock = FileLock(self.path / ".lock").acquire(_LOCK_TIMEOUT)
            except Timeout:
                raise HoudiniError(
                    f"{self.path}: another process has been writing here for {_LOCK_TIMEOUT} "
                    "seconds. Let it end, and try again."
                ) from None
            with lock:
                shutil.rmtree(unfinished, ignore_errors=True)
                try:
                    yield unfinished
                finally:
                    shutil.rmtree(unfinished, ignore_errors=True)

    def _check_library_path(self) -> None:
        if self.path.is_file():
            raise HoudiniError(f"{self.path} is a file, and a library is a folder. Give a folder.")
        if (self.path / _ENTRY).is_file():
            raise HoudiniError(f"{self.path} is one module. Give its library: {self.path.parent}")

    def _holds(self, name: str, digest: str) -> bool:
        try:
            stated = read_record(self.path / name / _ENTRY, Entry, _REMEDY).hash
            return stated == digest and bool(self.read(name))
        except HoudiniError:
            return False

    def _module_folder(self, name: str) -> Path:
        if Path(name).name == name and _is_module(self.path / name):
            return self.path / name
        hint = suggestion(name, names) if (names := self.names()) else "The library is empty."
        raise HoudiniError(f"{self.path}: there is no module '{name}'. {hint}")

    def check_name_available(self, name: str) -> None:
        """Raise a `HoudiniError` if the name is invalid or taken."""
        if not _NAME.fullmatch(name):
            raise HoudiniError(
                f"{self.path}: '{name}' cannot name a module. Use up to {_LONGEST_NAME} small "
                f"letters, digits and underscores, as in '{slugify(name)}'."
            )
        if (self.path / name).exists():
            raise HoudiniError(f"{self.path}: the name '{name}' is taken. Choose another.")


def slugify(text: str) -> str:
    """A module's name, made from any text."""
    letters = "".join(
        c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c)
    )
    return "_".join(re.findall("[a-z0-9]+", letters.casefold()))[:_LONGEST_SLUG] or "module"


def _is_module(folder: Path) -> bool:
    """Whether it is a module's folder. Other folders are never listed or removed."""
    hidden = folder.name.startswith(".")
    return not hidden and any((folder / name).exists() for name in (_ENTRY, _WEIGHTS))


def _hash_of(entry: bytes, weights: bytes) -> str:
    # Hash the JSON as stored, so that fields added by later versions do not change old hashes.
    document = json.loads(entry)
    description = json.dumps([document.get(key) for key in ("architecture", "inputs", "output")])
    return hashlib.sha256(description.encode() + weights).hexdigest()
