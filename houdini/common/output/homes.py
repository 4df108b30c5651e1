"""What Houdini keeps for a user outside any study: a cache, and the key for hashing rows."""

import os
import secrets
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import NamedTemporaryFile

_KEY_BYTES = 32


def cache_folder() -> Path:
    if chosen := os.environ.get("HOUDINI_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "houdini")


def row_key() -> bytes:
    """The user's secret, without which a stored hash of a row confirms nothing."""
    settings = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return _key_in(Path(os.environ.get("HOUDINI_KEY") or Path(settings, "houdini", "key")))


@cache
def _key_in(path: Path) -> bytes:
    """Where no key can be stored, a new one serves until the process ends."""
    key = secrets.token_hex(_KEY_BYTES).encode()
    with suppress(OSError):
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with NamedTemporaryFile(dir=path.parent) as draft:  # which only its owner can read
                draft.write(key)
                draft.flush()
                os.link(draft.name, path)  # unlike a rename, it fails if another process was first
    with suppress(OSError):
        return path.read_bytes().strip()[: 2 * _KEY_BYTES] or key
    return key
