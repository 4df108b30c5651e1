"""The one rule for writing where a user's own files may lie.

Houdini replaces or deletes only what it wrote itself, or an empty file. Anything else is replaced
only with `overwrite`, and an input of the command never is. Earlier output is recognised by its
contents, so that no side file is needed, and it is still known after it has been moved.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from houdini.common.files import is_stream, write_bytes, writing
from houdini.errors import HoudiniError

Recogniser: TypeAlias = Callable[[Path], bool]
"""Says whether a file is Houdini's output of one kind. It may raise on what it cannot parse."""

OVERWRITE = "pass --overwrite (from Python, overwrite=True)"


@dataclass(frozen=True)
class Writer:
    """Writes one command's files by the rule. `inputs` are the files that the command reads."""

    inputs: Sequence[Path] = ()
    overwrite: bool = False

    def check(self, path: Path, is_own: Recogniser) -> None:
        """Raise an error if `path` may not be written. Call it before any long work."""
        self.check_place(path)
        with writing(path):
            if (
                self.overwrite
                or not path.exists()
                or is_stream(path)
                or is_disposable(path, is_own)
            ):
                return
        raise HoudiniError(
            f"{path} exists already, and is not this command's own earlier output. Choose another "
            f"place, or to replace it {OVERWRITE}."
        )

    def check_place(self, path: Path) -> None:
        """Raise an error if not even `overwrite` allows `path` to be written."""
        with writing(path):
            if path.is_dir():
                raise HoudiniError(f"{path} is a folder. Give the name of a file.")
            if not (parent := next(filter(Path.exists, path.absolute().parents))).is_dir():
                raise HoudiniError(f"{parent} is a file, and not a folder. Choose another place.")
            if source := self._input_at(path):
                alias = "" if source == path else f" ({source})"
                raise HoudiniError(
                    f"{path} is an input of this command{alias}, and "
                    "an input is never replaced. Write to another place."
                )

    def write(self, path: Path, contents: bytes, is_own: Recogniser) -> None:
        self.write_all({path: (contents, is_own)})

    def write_all(self, files: Mapping[Path, tuple[bytes, Recogniser]]) -> None:
        """Write several files, or none if one of them may not be written."""
        for path, (_, is_own) in files.items():
            self.check(path, is_own)
        for path, (contents, _) in files.items():
            write_bytes(path, contents)

    def write_generated(self, files: Mapping[Path, bytes]) -> None:
        """Write files that users may edit, so that only an exact copy counts as Houdini's own.

        All are checked before any is written.
        """
        changed = {}
        for path, contents in files.items():
            self.check(path, is_unchanged := copy_of(contents))
            if not recognises(is_unchanged, path):
                changed[path] = contents
        for path, contents in changed.items():
            # They can be generated again, and syncing thousands of images would take minutes.
            write_bytes(path, contents, sync=False)

    def remove(self, path: Path, is_own: Recogniser) -> None:
        """Delete earlier output. Anything else stays, even with `overwrite`."""
        with writing(path):
            if is_disposable(path, is_own) and not self._input_at(path):
                path.unlink()

    def _input_at(self, path: Path) -> Path | None:
        """The input that `path` names, through any link or other spelling."""
        for source in self.inputs if path.is_file() else ():
            with suppress(OSError):
                if path.samefile(source):
                    return source
        return None


def is_disposable(path: Path, is_own: Recogniser) -> bool:
    """Whether it is an empty file, or Houdini's own."""
    return path.is_file() and (path.stat().st_size == 0 or recognises(is_own, path))


def recognises(is_own: Recogniser, path: Path) -> bool:
    """Apply a recogniser. A file that is absent, unreadable or unparsable is not Houdini's."""
    try:
        return path.is_file() and is_own(path)
    except (OSError, ValueError, RecursionError):
        return False


def copy_of(contents: bytes) -> Recogniser:
    return lambda path: path.stat().st_size == len(contents) and path.read_bytes() == contents
