"""The search for shortcuts: training rows propose each one, and validation rows test it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from houdini.causal.invariance.protocol import CLEARLY
from houdini.causal.shortcuts.conditioning import leakage
from houdini.causal.shortcuts.directions import Direction, FeatureSpace
from houdini.causal.shortcuts.readings import Readings
from houdini.common.columns import Floats

_MOST_SHORTCUTS = 4
# What a binary variable needs to replace a direction: a correlation, and a share of its z-value.
_LEAST_LIKENESS, _LEAST_STRENGTH = 0.5, 0.6


class UnstableDirection(NamedTuple):
    """A direction whose slope differs between environments, by a test on validation rows."""

    direction: Direction
    p_value: float


def find_shortcuts(
    train: Readings, validation: Readings, learnt: Floats, used: Sequence[Direction], alpha: float
) -> list[UnstableDirection]:
    """The shortcuts, until one fails its test. So the chance of any false one is at most `alpha`.

    `learnt` is the network's last layer, and `used` are the directions that its prediction follows.
    Each shortcut is erased from the features before the next is sought.
    """
    found: list[UnstableDirection] = []
    eraser = identity = np.eye(len(learnt))
    while len(found) < _MOST_SHORTCUTS:
        rest = train.erased(eraser)
        space = FeatureSpace(rest.features, learnt, rest.study)
        if (direction := _best_direction(space, rest, used)) is None:
            break
        p_value = (
            validation.erased(eraser).instability(direction, used, rest.pattern(direction)).p_value
        )
        # What is left of an erased shortcut still differs a little, and must not count as another.
        if p_value > (alpha / CLEARLY if found else alpha):
            break
        found.append(
            UnstableDirection(replace(direction, weights=eraser @ direction.weights), p_value)
        )
        filters = np.array([shortcut.direction.weights for shortcut in found]).T
        eraser = identity - filters @ leakage(train.features, train.features @ filters, train.study)
    return found


def _best_direction(
    space: FeatureSpace, train: Readings, used: Sequence[Direction]
) -> Direction | None:
    @cache
    def strength(direction: Direction) -> float:
        return train.instability(direction, used).z_value

    if not (starts := sorted(space.contrasts(), key=strength, reverse=True)):
        return None

    def likeness(direction: Direction) -> float:
        one, other = (space.within @ each.weights for each in (direction, starts[0]))
        return float(abs(one @ other) / (np.linalg.norm(one) * np.linalg.norm(other)))

    binaries = sorted(filter(None, map(space.nearest_binary, starts)), key=likeness, reverse=True)
    alike = (binary for binary in binaries if likeness(binary) > _LEAST_LIKENESS)
    strong = (
        binary for binary in alike if strength(binary) > _LEAST_STRENGTH * strength(starts[0])
    )
    return next(strong, starts[0])
