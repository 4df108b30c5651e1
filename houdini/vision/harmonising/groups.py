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
from houdini.library.devices import seeded
from houdini.library.generative.experts import Expert
from houdini.vision.harmonising.objectives import distance

UNCHANGED = -1
FEWEST_IN_A_GROUP = 16
"""The fewest images that an expert can learn from."""
_NEIGHBOURS, _CHANGED_SHARE = 12, 0.75
# In the reference images' own deviations. Halves of one population lie nearer than this.
_LEAST_SEPARATION = 3.0
_STARTING_IMAGES, _LARGEST_GAIN = 128, 8


def content_moments(pixels: Tensor) -> Tensor:
    """`[images, 5]`: the centre of what stands out from the background, and its covariance."""
    grey = pixels.mean(dim=1)
    content = (grey - grey.flatten(1).median(dim=1).values[:, None, None]).square() + 1e-9
    content /= content.sum(dim=(1, 2), keepdim=True)
    axes = ((2 * torch.arange(side) + 1) / side - 1 for side in grey.shape[1:])
    down, across = torch.meshgrid(*axes, indexing="ij")
    centres = [(content * axis).sum(dim=(1, 2)) for axis in (down, across)]
    y, x = down - centres[0][:, None, None], across - centres[1][:, None, None]
    spreads = [(content * product).sum(dim=(1, 2)) for product in (y * y, x * x, x * y)]
    return torch.stack([*centres, *spreads], dim=1)


def summaries(pixels: Tensor, typical: Tensor) -> Floats:
    """`[images, statistics]`: brightness, contrast, sharpness, and the content's moments.

    The correlation with the `typical` reference image shows an inversion that keeps all of those.
    """
    grey = pixels.mean(dim=1)
    own, usual = grey.flatten(1), typical.mean(dim=0).flatten()[None]
    likeness = torch.cosine_similarity(own - own.mean(dim=1, keepdim=True), usual - usual.mean())
    variance = grey.var(dim=(1, 2)) + 1e-6
    roughness = sum(grey.diff(dim=axis).square().mean(dim=(1, 2)) for axis in (1, 2)) + 1e-6
    columns = [*pixels.mean(dim=(2, 3)).T, likeness, variance.log(), (roughness / variance).log()]
    return torch.stack([*columns, *content_moments(pixels).T], dim=1).double().numpy()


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
    if not (count := min(2 * most, len(np.unique(new[changed], axis=0)) // FEWEST_IN_A_GROUP)):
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


@torch.no_grad()
def start_expert(expert: Expert, own: Tensor, reference: Tensor) -> None:
    """Start from the best simple match of brightness, contrast and position, in either polarity.

    By gradient alone, an inversion would have to pass through a blank image.
    """
    count = min(len(own), len(reference), _STARTING_IMAGES)
    own, reference = own[:count] / 255, reference[:count] / 255
    (scale, mean), (wanted_scale, wanted_mean) = (
        torch.std_mean(each, dim=(0, 2, 3)) for each in (own, reference)
    )
    shift = (content_moments(reference) - content_moments(own)).mean(dim=0)[:2]
    ratio = (wanted_scale / (scale + 1e-3)).clamp(1 / _LARGEST_GAIN, _LARGEST_GAIN)
    colours = [
        (torch.ones_like(mean), 0 * mean),
        *((g, wanted_mean - g * mean) for g in (ratio, -ratio)),
    ]

    def mismatch(start: tuple[Tensor, Tensor, Tensor]) -> float:
        expert.start_from(*start)
        with seeded(0):
            return float(distance(expert(own), reference))

    expert.start_from(
        *min(((*pair, moved) for pair in colours for moved in (0 * shift, shift)), key=mismatch)
    )
