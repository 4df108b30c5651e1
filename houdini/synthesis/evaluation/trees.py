"""Shallow regression trees on binned features, for boosting.

scikit-learn has such trees, but importing it takes an eighth of a small run's time.
"""

import numpy as np

from houdini.common.columns import Floats, Indices
from houdini.runs.validation.comparators import Tree

DEPTH, FEWEST_IN_A_LEAF = 3, 10
_BINS, _MOST_FEATURES_A_SPLIT = 128, 30


class TreeGrower:
    """Grows trees on `features`, `[rows, features]`, which it cuts at quantiles once."""

    def __init__(self, features: Floats, rng: np.random.Generator) -> None:
        self.rng = rng
        self.edges = np.quantile(features, np.linspace(0, 1, _BINS), axis=0, method="lower").T
        pairs = zip(self.edges, features.T, strict=True)
        self.bins = np.array([edges.searchsorted(values) for edges, values in pairs], np.uint8)

    def grow(self, rows: Indices, targets: Floats, weights: Floats) -> Tree:
        """The weighted least-squares tree. `targets` and `weights` are those of the `rows`."""
        tree = Tree(features=[], thresholds=[], children=[], values=[])

        def add(members: Indices, depth: int) -> int:
            node, shares = len(tree.values), weights[members]
            mean = float(np.average(targets[members], weights=shares))
            split = depth < DEPTH and self._split(rows[members], targets[members] - mean, shares)
            tree.values.append(mean)
            tree.features.append(split[0] if split else -1)
            tree.thresholds.append(float(self.edges[split]) if split else 0.0)
            tree.children.append((-1, -1))
            if split:
                right = self.bins[split[0], rows[members]] > split[1]
                tree.children[node] = (
                    add(members[~right], depth + 1),
                    add(members[right], depth + 1),
                )
            return node

        add(np.arange(len(rows)), 0)
        return tree

    def _split(self, rows: Indices, centred: Floats, weights: Floats) -> tuple[int, int] | None:
        """The best feature, and the last of its bins that goes left."""
        tried = self.rng.permutation(len(self.bins))[:_MOST_FEATURES_A_SPLIT]
        cells = (self.bins[np.ix_(tried, rows)] + _BINS * np.arange(len(tried))[:, None]).ravel()
        counts, masses, sums = (
            np.bincount(cells, np.tile(values, len(tried)), len(tried) * _BINS)
            .reshape(-1, _BINS)
            .cumsum(axis=1)
            for values in (np.ones(len(rows)), weights, weights * centred)
        )
        is_allowed = np.minimum(counts, len(rows) - counts) >= FEWEST_IN_A_LEAF
        gains = sums**2 / np.where(is_allowed, masses * (masses[:, -1:] - masses), np.inf)
        position, last = divmod(int(gains.argmax()), _BINS)
        return (int(tried[position]), last) if gains.max() > 0 else None
