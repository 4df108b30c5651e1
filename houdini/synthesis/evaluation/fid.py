"""FID between residuals, and the concordance of risk scores."""

import numpy as np

from houdini.common.columns import Floats, Indices

FEWEST_FID_ROWS = 5


def fid(first: Floats, second: Floats) -> float:
    """The squared Fréchet distance between Gaussians fitted to two `[rows, width]` samples."""
    codes = np.repeat([0, 1], [len(first), len(second)])
    return float(_against_the_rest(np.concatenate([first, second]), codes, np.array([0]))[0])


def fid_between_environments(residuals: Floats, codes: Indices) -> float | None:
    """The largest FID between one environment and all other rows, or None if none can be had."""
    found, sizes = np.unique(codes, return_counts=True)
    enough = (found >= 0) & (np.minimum(sizes, len(codes) - sizes) >= FEWEST_FID_ROWS)
    return float(_against_the_rest(residuals, codes, found[enough]).max()) if enough.any() else None


def _against_the_rest(sample: Floats, codes: Indices, chosen: Indices) -> Floats:
    rows = np.column_stack([np.ones(len(sample)), sample - sample.mean(axis=0)])
    inside = np.array([part.T @ part for part in (rows[codes == code] for code in chosen)])
    (mean, covariance), (other_mean, other) = map(_gaussians, (inside, rows.T @ rows - inside))
    values, vectors = np.linalg.eigh(covariance)
    root = vectors * np.sqrt(values.clip(min=0))[:, None]
    # This symmetric product has the eigenvalues of C0·C1, and is safe for singular covariances.
    overlap = np.sqrt(np.linalg.eigvalsh(root.mT @ other @ root).clip(min=0)).sum(axis=1)
    traces = np.trace(covariance + other, axis1=1, axis2=2)
    distances: Floats = np.square(mean - other_mean).sum(axis=1) + traces - 2 * overlap
    return distances.clip(min=0)


def _gaussians(grams: Floats) -> tuple[Floats, Floats]:
    """Means and covariances from Gram matrices whose first column is that of a constant."""
    count, sums = grams[:, :1, :1], grams[:, 1:, :1]
    return (sums / count)[..., 0], (grams[:, 1:, 1:] - sums @ sums.mT / count) / (count - 1)


def concordance(risk: Floats, time: Floats, event: Floats) -> float | None:
    """Harrell's C: among pairs whose order of failure is known, the share that risk gets right."""
    # Latest first, and the censored before the failures of the same time, which they outlived.
    order = np.lexsort((event, -time))
    ranks = np.unique(risk, return_inverse=True)[1][order]
    time, event = time[order], event[order]
    starts = np.flatnonzero(np.r_[True, (np.diff(time) != 0) | (np.diff(event) != 0)])
    outlived_by = np.repeat(starts, np.diff(np.r_[starts, len(time)]))[event == 1]
    if not outlived_by.sum():
        return None
    own = ranks[event == 1]
    lower, not_higher = (_count_below(ranks, outlived_by, own + tie) for tie in (0, 1))
    return float((lower + not_higher) / 2 / outlived_by.sum())


def _count_below(ranks: Indices, prefixes: Indices, bounds: Indices) -> int:
    """The sum over i of how many of `ranks[:prefixes[i]]` are below `bounds[i]`, in n log² n."""
    total, stride = 0, len(ranks) + 1
    # A prefix is a union of aligned blocks, one for each bit of its length.
    for bit in range(len(ranks).bit_length()):
        keys = np.sort((np.arange(len(ranks)) >> bit) * stride + ranks)
        asking = (prefixes >> bit) & 1 == 1
        block = (prefixes[asking] >> bit) - 1
        total += int(
            (np.searchsorted(keys, block * stride + bounds[asking]) - (block << bit)).sum()
        )
    return total
