"""Whether a module's input means what a task's does, and how to re-encode one as the other."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag

from houdini.common.columns import Column, Floats
from houdini.common.encoding import Encoding
from houdini.errors import listing
from houdini.library.store.entries import Port
from houdini.tasks.inputs.columns import level_key

_MOST_LOOK_DISTANCE = 0.25  # the share of pixels that would have to change their band
_MOST_SHIFT = 2  # in the standard deviations that the module was trained on
_MOST_STRETCH = 5
_MOST_UNKNOWN_SHARE = 0.1


def mismatch(wanted: Port, given: Port, name: str) -> str | None:
    """Why the task's input `name` is not what the module wants, if it is not. The types agree."""
    remedy = f'If they are the same thing, give {name} meaning = "{wanted.meaning}"'
    if wanted.meaning is None:
        return None
    if given.look and not (given.declared or (wanted.declared and not wanted.look)):
        # A column's name says little of its pictures: most are called image.
        distance = np.abs(np.subtract(wanted.look or given.look, given.look)).sum() / 2
        if distance > _MOST_LOOK_DISTANCE:
            return f"the images of '{name}' look unlike those that trained it. {remedy}."
        return None
    if wanted.meaning != given.meaning:
        return f"it reads '{wanted.meaning}', and '{name}' is '{given.meaning}'. {remedy}."
    for own, theirs in zip(wanted.encodings, given.encodings, strict=False):
        if own.kind == "Real" and not (given.declared or _in_like_units(own, theirs)):
            return (
                f"'{name}' is {theirs.mean:.3g} ± {theirs.scale:.3g} here, and was {own.mean:.3g} "
                f"± {own.scale:.3g} in its training, so the units may differ. {remedy}."
            )
        unknown = {
            level: share
            for level, share in zip(theirs.levels, theirs.shares, strict=False)
            if level_index(level, own) is None
        }
        if sum(unknown.values()) > _MOST_UNKNOWN_SHARE or (unknown and own.kind == "Bool"):
            return (
                f"it knows '{name}' as {listing(own.levels, 5)}, and not as "
                f"{listing(unknown, 5)}. Spell the levels alike."
            )
    return None


def is_natural(encoding: Encoding) -> bool:
    """Whether it leaves numbers as they are, as for a network that was trained elsewhere."""
    return (encoding.mean, encoding.scale) == (0, 1)


def level_index(level: str, encoding: Encoding) -> int | None:
    if level in encoding.levels:
        return encoding.levels.index(level)
    keys = [level_key(known, encoding.kind == "Bool") for known in encoding.levels]
    key = level_key(level, encoding.kind == "Bool")
    return keys.index(key) if key in keys else None


def conversion(source: Sequence[Encoding], target: Sequence[Encoding]) -> Floats:
    """The affine map, `[width + 1, width]`, from values as `source` encodes them to `target`'s."""
    maps = [_conversion(*pair) for pair in zip(source, target, strict=True)]
    matrix = block_diag(*(own[:-1] for own in maps))
    return np.vstack([matrix, np.concatenate([own[-1] for own in maps])])


def _conversion(source: Encoding, target: Encoding) -> Floats:
    """Each level, or two numbers, and any gap are affinely independent: the map is exact."""
    gap = [np.nan] * source.flags_gaps
    if source.kind == "Real":
        here = there = Column("", "Real", np.array([source.mean, source.mean + source.scale, *gap]))
    else:
        places = [level_index(level, target) for level in source.levels]
        here = Column("", source.kind, np.array([*range(len(places)), *gap], float), source.levels)
        there = Column("", target.kind, np.array([*places, *gap], float), target.levels)
    points = np.column_stack([source.encode(here), np.ones(len(here.values))])
    affine: Floats = np.linalg.lstsq(points, target.encode(there))[0]
    return affine


def _in_like_units(trained: Encoding, given: Encoding) -> bool:
    is_near = abs(given.mean - trained.mean) <= _MOST_SHIFT * trained.scale
    stretch = given.scale / trained.scale
    return is_natural(trained) or (is_near and 1 / _MOST_STRETCH <= stretch <= _MOST_STRETCH)
