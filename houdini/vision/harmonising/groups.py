"""A first guess at which new images went through the same change.

Experts that start alike seldom share out the changes by competition alone.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors
from torch import Tensor

from houdini.common.columns import Floats, Indices

UNCHANGED = -1
FEWEST_IMAGES = 16
"""That an expert can learn from."""
_NEIGHBOURS, _CHANGED_SHARE = 12, 0.75
# In the reference images' own deviations. Halves of one population lie nearer than this.
_LEAST_SEPARATION = 3.0


def summaries(pixels: Tensor) -> Floats:
    """`[images, statistics]`: brightness, contrast, sharpness, and the content's moments."""
    grey = pixels.mean(dim=1)
    content = (grey - grey.flatten(1).median(dim=1).values[:, None, None]).abs() + 1e-6
    content /= content.sum(dim=(1, 2), keepdim=True)
    down, across = torch.meshgrid(
        *(torch.linspace(-1, 1, n) for n in grey.shape[1:]), indexing="ij"
    )
    centres = [(content * axis).sum(dim=(1, 2)) for axis in (down, across)]
    y, x = down - centres[0][:, None, None], across - centres[1][:, None, None]
    spreads = [(content * product).sum(dim=(1, 2)) for product in (y * y, x * x, x * y)]
    variance = grey.var(dim=(1, 2)) + 1e-6
    roughness = sum(grey.diff(dim=axis).square().mean(dim=(1, 2)) for axis in (1, 2)) + 1e-6
    columns = [*pixels.mean(dim=(2, 3)).T, variance.log(), (roughness / variance).log()]
    return torch.stack([*columns, *centres, *spreads], dim=1).double().numpy()


def first_groups(reference: Floats, new: Floats, most: int, seed: int) -> Indices:
    """From the images' summaries, each new image's group, or `UNCHANGED`."""
    centre, scale = reference.mean(axis=0), reference.std(axis=0) + 1e-4
    variances, axes = np.linalg.eigh(np.cov((reference - centre) / scale, rowvar=False))
    whitening = axes / np.sqrt(variances + 0.1)
    reference, new = ((values - centre) / scale @ whitening for values in (reference, new))

    is_new = np.arange(len(new) + len(reference)) < len(new)
    search = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(np.vstack([new, reference]))
    shares = is_new[search.kneighbors(return_distance=False)[: len(new)]].mean(axis=1)
    odds = len(new) / len(reference) * _CHANGED_SHARE / (1 - _CHANGED_SHARE)
    changed, groups = np.flatnonzero(shares > odds / (1 + odds)), np.full(len(new), UNCHANGED)
    if not (count := min(2 * most, len(np.unique(new[changed], axis=0)) // FEWEST_IMAGES)):
        return groups
    clusters = KMeans(count, n_init=3, random_state=seed % 2**32).fit(new[changed])
    merged: NDArray[np.int32] = np.ones(count, np.int32)
    if count > 1:
        tree = linkage(clusters.cluster_centers_, "average")
        merged = fcluster(tree, _LEAST_SEPARATION, "distance")
        merged = fcluster(tree, most, "maxclust") if merged.max() > most else merged
    groups[changed] = merged[clusters.labels_] - 1
    # Chance alone makes a few reference-like images seem changed.
    gaps = np.array([np.linalg.norm(new[groups == g].mean(axis=0)) for g in range(merged.max())])
    is_faint = (np.bincount(groups[changed]) < len(new) / 4) & (gaps < _LEAST_SEPARATION)
    return np.where(np.isin(groups, np.flatnonzero(is_faint)), UNCHANGED, groups)
