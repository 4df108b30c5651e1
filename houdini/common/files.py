"""Stored records: written atomically, and read with their format version checked."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from houdini.errors import HoudiniError


class Record(BaseModel):
    """The base of immutable pydantic models that are stored as JSON."""

    model_config = ConfigDict(frozen=True)


_Stored = TypeVar("_Stored", bound=Record)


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


def write_bytes(path: Path, contents: bytes) -> None:
    """Write the file atomically: whole or not at all."""
    with writing(path):
        if path.is_dir():
            raise HoudiniError(f"{path} is a folder. Give the name of a file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_name(f".{path.name}.partial")
        try:
            with partial.open("wb") as file:
                file.write(contents)
                file.flush()
                os.fsync(file.fileno())  # or a power cut could keep the name and lose the contents
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)


def write_record(path: Path, record: Record) -> None:
    write_bytes(path, (record.model_dump_json(indent=2) + "\n").encode())


def read_record(path: Path, kind: type[_Stored], remedy: str) -> _Stored:
    """Read a record whose `format` field defaults to the version that it understands."""
    known = kind.model_fields["format"].default
    try:
        document = json.loads(path.read_bytes())
        if isinstance(document, dict) and document.get("format", known) != known:
            raise HoudiniError(
                f"{path}: format {document['format']!r} is not one that this version of Houdini "
                f"reads ({known}). Upgrade Houdini."
            )
        return kind.model_validate(document)
    except OSError as error:
        raise HoudiniError(f"{path}: cannot be read ({error.strerror}). {remedy}") from None
    except ValidationError as error:
        first = error.errors()[0]
        damage = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (ValueError, RecursionError) as error:
        damage = str(error)
    raise HoudiniError(f"{path}: the file is damaged ({damage}). {remedy}")
