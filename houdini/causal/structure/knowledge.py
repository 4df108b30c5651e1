"""What the user knows beforehand: tiers, and required and forbidden edges."""

from collections.abc import Iterable, Sequence

import networkx as nx
import numpy as np

from houdini.causal.structure.skeleton import Knowledge
from houdini.errors import HoudiniError, listing


def knowledge_of(
    names: Sequence[str],
    tiers: Sequence[Sequence[str]] = (),
    required: Iterable[tuple[str, str]] = (),
    forbidden: Iterable[tuple[str, str]] = (),
    lags: Sequence[int] | None = None,
) -> Knowledge:
    """The forbidden and required edges, as matrices over `names`.

    No edge may point into an earlier tier, or into the past. A variable in no tier is free.
    """
    in_tiers = [name for tier in tiers for name in tier]
    if twice := sorted({name for name in in_tiers if in_tiers.count(name) > 1}):
        raise HoudiniError(f"{listing(twice)} stands in the tiers twice. Give each variable one.")
    tier_of = {name: number for number, tier in enumerate(tiers) for name in tier}
    order = np.array([tier_of.get(name, np.nan) for name in names])
    barred, needed = order[:, None] > order, np.zeros((len(names),) * 2, dtype=bool)
    if lags is not None:
        barred[:, np.array(lags) > 0] = True
    for matrix, pairs in ((barred, forbidden), (needed, required)):
        for source, target in pairs:
            matrix[names.index(source), names.index(target)] = True
    for x, y in np.argwhere(needed & barred):
        raise HoudiniError(
            f"{names[x]} -> {names[y]} is required, and is forbidden or against the order of time. "
            "Take back one of the two."
        )
    if not nx.is_directed_acyclic_graph(nx.from_numpy_array(needed, create_using=nx.DiGraph)):
        raise HoudiniError("The required edges form a loop. Take one out, and unroll it with lags.")
    return Knowledge(barred, needed)
