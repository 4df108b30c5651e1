"""Files and stored records: written atomically, and read with their format version checked.

These functions replace whatever is there. `output/writer.py` decides what may be replaced.
"""

import hashlib
import json
import os
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from houdini.errors import HoudiniError


class Record(BaseModel):
    """The base of immutable pydantic models that are stored as JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)  # a command uses few of them


_Stored = TypeVar("_Stored", bound=Record)
PARTIAL = r"\..+\.partial"
"""The pattern of the names that a killed `write_bytes` leaves behind."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an `OSError` in the block into a `HoudiniError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise HoudiniError(
            f"{path}: cannot be written ({error.strerror or error}). Choose another place, or "
            "free some space."
        ) from None


def write_bytes(
    path: Path, contents: bytes, *, sync: bool = True, like: os.stat_result | None = None
) -> None:
    """Write the file atomically: whole or not at all. A link is followed, and a pipe written to.

    The file keeps its mode and group. A new one takes those of `like`, if that is given.
    """
    with writing(path):
        if is_stream(path):
            with path.open("ab") as stream:
                stream.write(contents)
            return
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            like = target.stat()
        # Private from the start, since whoever has opened a file can read it after a chmod.
        mode = 0o600 if like else 0o666
        partial = target.with_name(f".houdini-{secrets.token_hex(8)}.partial")
        try:
            with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                if like:
                    copy_access(like, partial)
                file.write(contents)
                file.flush()
                if sync:  # or a power cut could keep the name and lose the contents
                    os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)


def copy_access(source: os.stat_result, path: Path) -> None:
    mode = stat.S_IMODE(source.st_mode)
    if path.stat().st_gid != source.st_gid:
        try:
            os.chown(path, -1, source.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG  # those rights were given to another group
    with suppress(OSError):  # some file systems have no modes
        path.chmod(mode)


def is_stream(path: Path) -> bool:
    """Whether it is a pipe or a terminal, or where standard output goes, as /dev/stdout is."""
    if path.is_fifo() or path.is_char_device():
        return True
    with suppress(OSError):
        return path.is_symlink() and os.path.samestat(path.stat(), os.fstat(1))
    return False


def head(path: Path, size: int = 4096) -> bytes:
    """The start of a file, which may be a user's and huge."""
    with path.open("rb") as file:
        return file.read(size)


def as_json(record: Record) -> bytes:
    return (record.model_dump_json(indent=2) + "\n").encode()


def write_record(path: Path, record: Record) -> None:
    write_bytes(path, as_json(record))


def sha256(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()


def hash_of(path: Path) -> str | None:
    """A file's SHA-256, or None if there is no such file to read."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def read_record(
    path: Path, kind: type[_Stored], remedy: str, migrate: Callable[[Any], None] | None = None
) -> _Stored:
    """Read a record whose `format` field defaults to the version that it understands.

    `migrate` brings the JSON of an earlier release up to date, in place.
    """
    known = kind.model_fields["format"].default
    try:
        document = json.loads(path.read_bytes())
        if isinstance(document, dict) and document.get("format", known) != known:
            raise HoudiniError(
                f"{path}: format {document['format']!r} is not one that this version of Houdini "
                f"reads ({known}). Upgrade Houdini."
            )
        if migrate:
            with suppress(KeyError, TypeError, AttributeError):  # validation names the damage
                migrate(document)
        return kind.model_validate(document)
    except OSError as error:
        raise HoudiniError(f"{path}: cannot be read ({error.strerror}). {remedy}") from None
    except ValidationError as error:
        first = error.errors()[0]
        damage = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (ValueError, RecursionError) as error:
        damage = str(error)
    raise HoudiniError(f"{path}: the file is damaged ({damage}). {remedy}")
