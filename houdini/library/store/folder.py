"""A library on disk: one folder for each module, written atomically."""

import hashlib
import json
import os
import re
import secrets
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path

from safetensors import deserialize

from houdini.common.files import (
    PARTIAL,
    hash_of,
    head,
    read_record,
    write_bytes,
    write_record,
    writing,
)
from houdini.common.output.locks import locked
from houdini.common.output.staging import commit, discard, open_stage, settle, stage_of
from houdini.common.output.writer import Writer
from houdini.errors import HoudiniError, suggestion
from houdini.library.store.entries import Entry

_ENTRY, _WEIGHTS = "module.json", "weights.safetensors"
_UNFINISHED = ".unfinished"
_LONGEST_NAME = 60
_SUFFIX_LENGTH = 6
_LONGEST_SLUG = 45
_NAME = re.compile(rf"[a-z0-9_]{{1,{_LONGEST_NAME}}}")
_LOCK_TIMEOUT = 600  # seconds
_REMEDY = "Restore it, or delete the module with `houdini library remove` or Library.remove."


@dataclass(frozen=True)
class Contents:
    """A library's intact modules by name, and a message for each problem found."""

    entries: dict[str, Entry] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class NewModule:
    """A module that is ready to be stored. `weights` is the contents of its safetensors file."""

    name: str
    entry: Entry
    weights: bytes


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
        if any(_leftovers(self.path / _UNFINISHED)):
            found.problems.append(
                f"{self.path / _UNFINISHED}: a write is under way, or was killed. No module is "
                "harmed, and the next write clears it."
            )
        return found

    def files_of(self, name: str) -> dict[Path, str]:
        """A module's files, with their hashes."""
        paths = (self.path / name / file for file in (_ENTRY, _WEIGHTS))
        return {path: digest for path in paths if (digest := hash_of(path))}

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
        return self.add_all([NewModule(name, entry, weights)], exact)[0]

    def add_all(self, modules: Sequence[NewModule], exact: bool = False) -> list[str]:
        """Like `add`, for several. None is added before all are on disk."""
        with self._writing() as unfinished:
            written = []
            for number, module in enumerate(modules):
                folder = unfinished / f"new-{number}"
                _write(folder, module)
                written.append((folder, module))
            added: list[str] = []
            for folder, module in written:
                name = module.name
                if exact:
                    self.check_name_available(name)
                else:
                    if duplicate := next((n for n in self.names() if self._holds(n, module)), None):
                        added.append(duplicate)
                        continue
                    name = self._free_name(name)
                folder.rename(self.path / name)
                added.append(name)
        return added

    def rewrite(self, modules: Sequence[NewModule]) -> None:
        """Replace the modules of these names, all in one step."""
        with self._writing():
            discard(stage := stage_of(self.path, "modules"))
            open_stage(stage)
            for module in modules:
                _write(stage / module.name, module)
            commit(stage, {}, Writer(overwrite=True))

    def rename(self, name: str, new_name: str) -> None:
        self._module_folder(name)
        with self._writing():
            self.check_name_available(new_name)
            self._module_folder(name).rename(self.path / new_name)

    def remove(self, name: str) -> None:
        """Delete a module. Any other files in its folder stay there."""
        self._module_folder(name)
        with self._writing() as unfinished:
            self._discard(name, unfinished)

    def open_for_writing(self) -> None:
        """Create the library if need be, and fail now if it could not be added to later."""
        with self._writing():
            pass

    @contextmanager
    def _writing(self) -> Iterator[Path]:
        """Lock the library, and yield a folder for this write alone, which is deleted after it."""
        self._check_library_path()
        unfinished = self.path / _UNFINISHED / secrets.token_hex(8)
        busy = (
            f"another process has been writing here for {_LOCK_TIMEOUT} seconds. Let it end, and "
            "try again."
        )
        with writing(self.path):
            self.path.mkdir(parents=True, exist_ok=True)
            with locked(self.path, _LOCK_TIMEOUT, busy) as is_locked:
                try:
                    unfinished.mkdir(parents=True)
                    yield unfinished
                finally:
                    # With the lock, whatever else lies there was left by a killed writer.
                    _clear(unfinished.parent if is_locked else unfinished)

    def _discard(self, name: str, unfinished: Path) -> None:
        folder = self._module_folder(name)
        if folder.is_symlink():
            folder.unlink()
        elif {path.name for path in folder.iterdir()} <= {_ENTRY, _WEIGHTS}:
            folder.rename(unfinished / f"old-{name}")  # so that no reader finds half a module
        else:
            for file in (_ENTRY, _WEIGHTS):
                (folder / file).unlink(missing_ok=True)

    def _free_name(self, name: str) -> str:
        name = name[: _LONGEST_NAME - _SUFFIX_LENGTH]
        numbered = chain([name], (f"{name}_{number}" for number in count(2)))
        return next(option for option in numbered if not os.path.lexists(self.path / option))

    def _check_library_path(self) -> None:
        settle(self.path)
        if self.path.resolve().is_relative_to(Path(__file__).resolve().parents[2]):
            raise HoudiniError(f"{self.path} is part of Houdini's own code. Choose another name.")
        if self.path.is_file():
            raise HoudiniError(f"{self.path} is a file, and a library is a folder. Give a folder.")
        if _passes(_is_entry, self.path / _ENTRY):
            raise HoudiniError(f"{self.path} is one module. Give its library: {self.path.parent}")

    def _holds(self, name: str, module: NewModule) -> bool:
        """Whether it is the same function. Its origin and its hashes of rows may differ."""
        try:
            entry = read_record(self.path / name / _ENTRY, Entry, _REMEDY)
            aside = {"origin", "hash"}
            if entry.model_dump(exclude=aside) != module.entry.model_dump(exclude=aside):
                return False
            return _parameters(self.read(name)[1]) == _parameters(module.weights)
        except HoudiniError:
            return False

    def _module_folder(self, name: str) -> Path:
        settle(self.path)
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


def _write(folder: Path, module: NewModule) -> None:
    digest = _hash_of(module.entry.model_dump_json().encode(), module.weights)
    write_bytes(folder / _WEIGHTS, module.weights)
    write_record(folder / _ENTRY, module.entry.model_copy(update={"hash": digest}))


def _parameters(weights: bytes) -> dict[str, object]:
    """The tensors that a module computes with. Its hashes of rows have no prefix."""
    tensors = deserialize(weights)  # type: ignore[no-untyped-call]
    return {name: tensor for name, tensor in tensors if "/" in name}


def _passes(test: Callable[[Path], bool], path: Path) -> bool:
    try:
        return path.is_file() and test(path)
    except OSError:
        return False


def _is_module(folder: Path) -> bool:
    """Whether it is a module's folder. Other folders are never listed or removed."""
    return not folder.name.startswith(".") and (
        _passes(_is_entry, folder / _ENTRY) or _passes(_is_weights, folder / _WEIGHTS)
    )


# These two read only the start of a file, so that a module that was cut short is still known.
def _is_entry(path: Path) -> bool:
    start = head(path)
    return bool(
        re.search(rb'"format": ?\d', start)
        and re.search(rb'"architecture": ?\{\s*"program"', start)
    )


def _is_weights(path: Path) -> bool:
    return bool(re.search(rb'"own/body\.|"part/\w+/own/', head(path, 2**16)))


def _leftovers(folder: Path) -> Iterator[Path]:
    """The files that writers put in the folder."""
    names = f"{_ENTRY}|{_WEIGHTS}|{PARTIAL}"
    return (path for path in folder.rglob("*") if re.fullmatch(names, path.name))


def _clear(folder: Path) -> None:
    """Delete what writers put in the folder, and then the folders that are empty."""
    with suppress(OSError):
        for path in list(_leftovers(folder)):
            path.unlink()
    for path in (*sorted(folder.rglob("*"), reverse=True), folder):
        with suppress(OSError):
            path.rmdir()


def _hash_of(entry: bytes, weights: bytes) -> str:
    # Hash the JSON as stored, so that fields added by later versions do not change old hashes.
    document = json.loads(entry)
    description = json.dumps([document.get(key) for key in ("architecture", "inputs", "output")])
    return hashlib.sha256(description.encode() + weights).hexdigest()
