"""Replacing a folder's contents in one step, among files of the user's own.

The new files are made in a hidden folder. One rename of that folder decides for them. They then
move to their places, and if a kill interrupts that, whoever opens the folder next finishes it.
"""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from houdini.common.files import (
    Record,
    copy_access,
    hash_of,
    read_record,
    write_record,
    writing,
)
from houdini.common.output.locks import LOCK, locked
from houdini.common.output.writer import Writer, is_own

_STAGED, _INCOMING, _PLAN = ".houdini-staged-", ".houdini-incoming", ".plan.json"
# This marks a run as whole, so it is absent while the run's other files change.
_LAST = "result.json"
_LONGEST_WAIT = 60  # seconds


class _Plan(Record):
    format: int = 1
    outdated: dict[str, str]
    """The files to delete, with the hashes that they must still have."""


def stage_of(folder: Path, job: str) -> Path:
    """Where a job makes the folder's next contents."""
    return folder / f"{_STAGED}{job}"


def final_place(path: Path) -> Path:
    """Where a staged path will lie in the end."""
    return Path(*(part for part in path.parts if not part.startswith(_STAGED)))


def open_stage(stage: Path) -> None:
    with writing(stage):
        stage.parent.mkdir(parents=True, exist_ok=True)
        stage.mkdir(mode=0o700, exist_ok=True)  # as the files that it replaces may be private


def discard(stage: Path) -> None:
    with writing(stage), suppress(FileNotFoundError):
        shutil.rmtree(stage)


def commit(stage: Path, replaced: Mapping[Path, str], writer: Writer) -> None:
    """Move the staged files into the stage's parent, and delete the rest of `replaced`.

    `replaced` has the earlier output, with the hashes that it was written with.
    """
    folder = stage.parent
    settle(folder)
    targets = {folder / path.relative_to(stage): path for path in _files_in(stage)}
    with writing(folder):
        for target, path in targets.items():
            writer.check(target, [replaced.get(target), hash_of(path)])
            if target.is_file():
                copy_access(target.stat(), path)
        outdated = {
            path.relative_to(folder).as_posix(): digest
            for path, digest in replaced.items()
            if path not in targets and not writer.input_at(path)
        }
        write_record(stage / _PLAN, _Plan(outdated=outdated))
        stage.rename(folder / _INCOMING)
    settle(folder)


def settle(folder: Path) -> None:
    """Finish any commit that covers the folder. A fold lies two levels below its validation."""
    for place in (folder, *folder.absolute().parents[:2]):
        incoming = place / _INCOMING
        if incoming.is_dir():
            busy = "another command is moving a result into place. Try again."
            with writing(place), locked(incoming, _LONGEST_WAIT, busy):
                if (incoming / _PLAN).exists():
                    _carry_out(incoming)
            shutil.rmtree(incoming, ignore_errors=True)


def _carry_out(incoming: Path) -> None:
    """Each step may be repeated."""
    folder, plan = incoming.parent, read_record(incoming / _PLAN, _Plan, "Restore it.")
    waiting = sorted(_files_in(incoming), key=lambda path: path.name == _LAST)
    targets = {path: (folder / path.relative_to(incoming)).resolve() for path in waiting}
    for path, target in targets.items():
        if path.name == _LAST:
            target.unlink(missing_ok=True)
    for name, digest in plan.outdated.items():
        if is_within(name):
            _delete(folder, Path(name), digest)
    for path, target in targets.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, target)
    (incoming / _PLAN).unlink()


def _delete(folder: Path, name: Path, digest: str) -> None:
    """Delete a file that is unchanged, and the folders that this leaves empty."""
    if is_own(folder / name, [digest]):
        (folder / name).unlink()
    with suppress(OSError):
        for parent in name.parents[:-1]:
            (folder / parent).rmdir()


def is_within(name: str) -> bool:
    """Whether a stored path stays inside the folder that it is relative to."""
    return not Path(name).anchor and ".." not in Path(name).parts


def _files_in(stage: Path) -> Iterator[Path]:
    for path in sorted(stage.rglob("*")):
        if path.is_file() and path.name not in (LOCK, _PLAN) and path.suffix != ".partial":
            yield path
