"""Finding the kinds of item in a sample, without the outcome: by clustering, or from labels."""

import warnings
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import mannwhitneyu

from houdini.bags.coding import affine
from houdini.common.columns import Flags, Floats, Indices
from houdini.common.privacy import FEWEST_SHOWN

_CLUSTERS, _RIDGE = 16, 0.05
_APART = 3.3  # deviations between two clusters' means. The halves of one Gaussian have 2.7
_LARGE = 1 / 3  # of all items
_VARIED = 1.5  # times the variance that drawing the items by chance would give
_TRACE = 0.05  # of a kind's share at the site that has most
_SITE_LEVEL = 0.01


@dataclass(frozen=True)
class Sample:
    """Some items of the training rows."""

    embeddings: NDArray[Any]
    patients: Indices
    sites: Indices


def principal_components(sample: Sample, count: int) -> Floats:
    """The projection on how items vary within sites, less the directions that tell sites apart."""
    values, sites = sample.embeddings, np.unique(sample.sites, return_inverse=True)[1]
    mean, scale = values.mean(axis=0, dtype=float), values.std(axis=0, dtype=float)
    scale[scale < 1e-6 * scale.max(initial=0) + 1e-30] = np.inf
    within, between = np.zeros((2, len(mean), len(mean)))
    for site in range(sites.max() + 1):
        own = ((values[sites == site] - mean) / scale).astype(np.float32)
        shift = own.mean(axis=0)
        own -= shift
        within += own.T @ own / len(values)
        between += np.outer(shift, shift) * len(own) / len(values)
    variances, axes = np.linalg.eigh(within)
    variances, axes = variances[::-1][:count].clip(min=1e-9), axes[:, ::-1][:, :count]
    ratios, turns = np.linalg.eigh(
        axes.T @ between @ axes / np.sqrt(np.outer(variances, variances))
    )
    # The directions in which sites differ by more than a site's own items do are erased.
    erased = np.sqrt(variances)[:, None] * turns[:, ratios > 1]
    axes = axes @ (np.eye(len(variances)) - erased @ np.linalg.pinv(erased))
    weights = axes / scale[:, None] / np.sqrt(variances.sum())
    projection: Floats = np.vstack([weights, -mean @ weights])
    return projection


def clustered(sample: Sample, projection: Floats, seed: int) -> tuple[Floats, Indices]:
    """The clusters' scores, and the kind of each. The commonest kind comes first."""
    from sklearn.cluster import KMeans

    points = affine(sample.embeddings, projection)
    count = min(_CLUSTERS, len(np.unique(points[:1000], axis=0)))
    with warnings.catch_warnings(action="ignore"):  # that there are fewer distinct points
        means = KMeans(count, n_init=3, random_state=seed % 2**32).fit(points)
    # What few patients have is no kind, and its centre would show their own tissue.
    owners = [len(np.unique(sample.patients[means.labels_ == c])) for c in range(count)]
    centres = means.cluster_centers_[np.array(owners) >= min(FEWEST_SHOWN, max(owners))]
    # Fisher's discriminant, since the nearest centre would heed noise as much as signal.
    scatter = np.atleast_2d(np.cov((points - means.cluster_centers_[means.labels_]).T))
    ridge = _RIDGE * (np.trace(scatter) / len(scatter) or 1) * np.eye(len(scatter))
    directions = np.linalg.solve(scatter + ridge, centres.T)
    scores = projection @ directions
    scores[-1] -= (centres.T * directions).sum(axis=0) / 2
    clusters = affine(sample.embeddings, scores).argmax(axis=1)
    kind_of = np.arange(len(centres))
    while pair := _closest_overlap(points, kind_of[clusters], sample):
        kind_of[kind_of == pair[1]] = pair[0]
    sizes = np.bincount(kind_of[clusters], minlength=len(kind_of))
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    return scores, np.unique(ranks[kind_of], return_inverse=True)[1]


def _closest_overlap(points: Floats, kinds: Indices, sample: Sample) -> tuple[int, int] | None:
    """Two kinds that are parts of one. A large one stays in parts if patients differ in them."""
    members = {kind: points[kinds == kind] for kind in np.unique(kinds).tolist()}
    means = {kind: own.mean(axis=0) for kind, own in members.items()}
    gaps = {}
    for one, other in combinations(members, 2):
        line = means[one] - means[other]
        spread = np.sqrt((np.var(members[one] @ line) + np.var(members[other] @ line)) / 2)
        gaps[one, other] = line @ line / max(spread, 1e-12)
    for pair in sorted((pair for pair in gaps if gaps[pair] < _APART), key=gaps.__getitem__):
        either = np.isin(kinds, pair)
        if either.mean() <= _LARGE or _dispersion(kinds == pair[0], either, sample) < _VARIED:
            return pair if len(members) > 2 else None
    return None


def _dispersion(is_first: Flags, either: Flags, sample: Sample) -> float:
    """Pearson's statistic for the patients of a site having the same mix of the two, per df."""
    is_first, patients, sites = is_first[either], sample.patients[either], sample.sites[either]
    expected = (np.bincount(sites, is_first) / np.bincount(sites).clip(min=1))[sites]
    excess = np.bincount(patients, is_first - expected)
    variance = np.bincount(patients, expected * (1 - expected))
    varies = variance > 0
    return float(np.mean(excess[varies] ** 2 / variance[varies])) if varies.any() else 0.0


def classified(embeddings: NDArray[Any], labels: Indices) -> tuple[Floats, float]:
    """The scores of a logistic regression on labelled items, and its cross-validated accuracy."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    # How many of each kind were labelled says nothing of how common it is.
    regression = LogisticRegression(C=0.1, class_weight="balanced", max_iter=1000)
    model = make_pipeline(scaler := StandardScaler(), regression)
    folds = min(5, np.bincount(labels).min())
    accuracy = cross_val_score(model, embeddings, labels, cv=folds).mean()
    model.fit(embeddings, labels)
    weights = regression.coef_.T / scaler.scale_[:, None]
    scores = np.vstack([weights, regression.intercept_ - scaler.mean_ @ weights])
    return (np.hstack([-scores, scores]) if labels.max() == 1 else scores), float(accuracy)


def marks_a_site(shares: Floats, sites: Indices, is_training: Flags) -> bool:
    """Whether some sites lack the kind. Training rows say which, and the others must agree."""
    codes = np.unique(sites[is_training])
    means = np.array([shares[is_training & (sites == code)].mean() for code in codes])
    lacks = np.isin(sites, codes[means < _TRACE * means.max()])
    without, others = shares[~is_training & lacks], shares[~is_training & ~lacks]
    if not len(without) or not len(others) or without.mean() >= _TRACE * others.mean():
        return False
    return bool(mannwhitneyu(without, others, alternative="less").pvalue < _SITE_LEVEL)
