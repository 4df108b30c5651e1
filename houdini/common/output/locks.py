"""Keeping other processes from writing in a run folder or a library at the same time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from houdini.errors import HoudiniError

LOCK = ".lock"


@contextmanager
def locked(folder: Path, seconds: float, busy: str, name: str = LOCK) -> Iterator[bool]:
    """Lock the folder, or after `seconds` raise an error that says `busy`.

    Some clusters' file systems have no locks, which must not stop the work. The block then runs
    without one, and is given False.
    """
    # A soft lock is a file that outlives a killed process, and would keep other machines out.
    lock = FileLock(folder / name, fallback_to_soft=False)
    try:
        lock.acquire(timeout=seconds)
    except Timeout:
        raise HoudiniError(f"{folder}: {busy}") from None
    except (NotImplementedError, OSError):
        pass
    try:
        yield lock.is_locked
    finally:
        lock.release()
