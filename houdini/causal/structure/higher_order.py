"""Dependence among binary variables that no pair of them shows, such as XOR."""

import math
from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from houdini.causal.structure.counts import InvariantInteraction
from houdini.causal.structure.interaction import cell_signs
from houdini.causal.structure.records import JointDependence
from houdini.common.columns import Column, Flags

_MOST_SETS = 200_000
_LEAST_ROUGH_Z = 1.5  # most sets fall below this rough z-score, and skip the exact test
_MOST_GIVEN = 2


def find_interactions(
    variables: Sequence[Column], adjacent: Flags, order: int, alpha: float, notes: list[str]
) -> Iterator[JointDependence]:
    """Test the sets of 3 to `order` binary variables that the edges among them do not connect."""
    binary = [i for i, v in enumerate(variables) if len(np.unique(v.values[v.known])) == 2]
    if len(binary) < 3 or order < 3:
        return
    test, linked = InvariantInteraction(variables), adjacent.copy()
    for size in range(3, order + 1):
        if math.comb(len(binary), size) > _MOST_SETS:
            notes.append(f"There are too many binary columns to look for interactions of {size}.")
            return
        sets = [
            subset for subset in combinations(binary, size) if not _is_connected(linked, subset)
        ]
        found = []
        for members in sets:
            (table,) = test.tables(members, ())
            cells = table[0] + 0.5
            if abs(np.log(cells) @ cell_signs(len(cells))) < _LEAST_ROUGH_Z * np.sqrt(
                (1 / cells).sum()
            ):
                continue
            p_value = len(sets) * test.p_value(members, ())
            if p_value <= alpha and not _is_explained(test, members, adjacent, alpha):
                found.append(members)
                names = [variables[index].name for index in members]
                yield JointDependence(
                    variables=names, p_value=p_value, **dict(test.posterior(members, ()).strength())
                )
        for members in found:
            linked[np.ix_(members, members)] = True


def _is_connected(adjacent: Flags, members: Sequence[int]) -> bool:
    within = adjacent[np.ix_(members, members)] | np.eye(len(members), dtype=bool)
    return bool(np.linalg.matrix_power(within, len(members) - 1)[0].all())


def _is_explained(
    test: InvariantInteraction, members: Sequence[int], adjacent: Flags, alpha: float
) -> bool:
    """Whether the dependence disappears given a few of the members' neighbours."""
    neighbours = [
        i for i in np.flatnonzero(adjacent[list(members)].any(axis=0)).tolist() if i not in members
    ]
    sets = (
        subset for size in range(1, _MOST_GIVEN + 1) for subset in combinations(neighbours, size)
    )
    return any(not test.p_value(members, given) <= alpha / 10 for given in sets)
