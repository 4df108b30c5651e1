"""The one rule for writing where a user's own files may lie.

Houdini replaces or deletes a file only if it is empty, or its bytes are what Houdini wrote. Any
other is replaced only with `overwrite`, and an input of the command never is.
"""

from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from houdini.common.files import hash_of, is_stream, sha256, write_bytes, writing
from houdini.common.output.homes import cache_folder
from houdini.errors import HoudiniError

OVERWRITE = "pass --overwrite (from Python, overwrite=True)"


@dataclass(frozen=True)
class Ledger:
    """The hashes of the single files that one command has written for this user."""

    command: str

    def __contains__(self, digest: object) -> bool:
        return self._entry(digest).exists()

    def add(self, digest: str) -> None:
        with suppress(OSError):  # the file is then taken for the user's own, which loses nothing
            self._entry(digest).parent.mkdir(parents=True, exist_ok=True)
            self._entry(digest).touch()

    def _entry(self, digest: object) -> Path:
        return cache_folder() / "written" / self.command / str(digest)


@dataclass(frozen=True)
class Writer:
    """Writes one command's files by the rule. `inputs` are the files that the command reads."""

    inputs: Sequence[Path] = ()
    overwrite: bool = False

    def check(self, path: Path, written: Container[str | None]) -> None:
        """Raise an error if `path` may not be written. `written` has the hashes of own output."""
        self.check_place(path)
        with writing(path):
            if self.overwrite or not path.exists() or is_stream(path) or is_own(path, written):
                return
        raise HoudiniError(
            f"{path} exists already, and is not this command's own earlier output as it wrote it. "
            f"Choose another place, or to replace it {OVERWRITE}."
        )

    def check_place(self, path: Path) -> None:
        """Raise an error if not even `overwrite` allows `path` to be written."""
        with writing(path):
            if path.is_dir():
                raise HoudiniError(f"{path} is a folder. Give the name of a file.")
            if not (parent := next(filter(Path.exists, path.absolute().parents))).is_dir():
                raise HoudiniError(f"{parent} is a file, and not a folder. Choose another place.")
            if source := self.input_at(path):
                alias = "" if source == path else f" ({source})"
                raise HoudiniError(
                    f"{path} is an input of this command{alias}, and "
                    "an input is never replaced. Write to another place."
                )

    def write(self, files: Mapping[Path, bytes], ledger: Ledger) -> None:
        """Write the files, or none if one of them may not be written."""
        for path, contents in files.items():
            if not _holds(path, contents):
                self.check(path, ledger)
            self.check_place(path)
        for path, contents in files.items():
            ledger.add(sha256(contents))
            write_bytes(path, contents)

    def write_generated(self, files: Mapping[Path, bytes]) -> None:
        """Write a task and its data, of which only an exact copy counts as Houdini's own."""
        for path, contents in files.items():
            self.check(path, [sha256(contents)])
        for path, contents in files.items():
            if not _holds(path, contents):
                # They can be generated again, and syncing thousands of images would take minutes.
                write_bytes(path, contents, sync=False)

    def input_at(self, path: Path) -> Path | None:
        """The input that `path` names, through any link or other spelling."""
        for source in self.inputs if path.is_file() else ():
            with suppress(OSError):
                if path.samefile(source):
                    return source
        return None


def is_own(path: Path, written: Container[str | None]) -> bool:
    """Whether it is an empty file, or has one of these hashes."""
    digest = hash_of(path)
    return digest is not None and (digest in written or digest == sha256(b""))


def _holds(path: Path, contents: bytes) -> bool:
    return hash_of(path) == sha256(contents)
