"""The hashes by which a module knows its training rows, keyed so that they reveal none."""

from hashlib import blake2b
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from houdini.common.output.homes import row_key

Hashes: TypeAlias = NDArray[np.int64]

SEEN = "seen"
"""The name of a module's tensor of hashes."""


def keyed(hashes: Hashes, marked: bool = False) -> Hashes:
    """Each hash under the user's key. What is stored is `marked` with the key, and sorted."""
    key, raw = row_key(), hashes.astype("<i8").tobytes()
    rows = [raw[start : start + 8] for start in range(0, len(raw), 8)]
    if marked:
        rows.append(b"")
    digests = b"".join(blake2b(row, key=key, digest_size=8).digest() for row in rows)
    values = np.frombuffer(digests, "<i8").astype(np.int64)
    return np.unique(values) if marked else values


def has_other_key(stored: Hashes) -> bool:
    """Whether they cannot be compared with this user's rows."""
    return bool(len(stored)) and keyed(stored[:0], marked=True)[0] not in stored
