"""The Fréchet distance (FID) between the residuals of two sets of rows."""

import numpy as np

from houdini.common.columns import Floats, Indices

FEWEST_FID_ROWS = 5


def fid(first: Floats, second: Floats) -> float:
    """The squared Fréchet distance between Gaussians fitted to two `[rows, width]` samples."""
    codes = np.repeat([0, 1], [len(first), len(second)])
    return float(_against_the_rest(np.concatenate([first, second]), codes, np.array([0]))[0])


def fid_between_environments(residuals: Floats, codes: Indices) -> float | None:
    """The largest FID between one environment and all other rows. None with too few rows."""
    environments, sizes = np.unique(codes, return_counts=True)
    enough = (environments >= 0) & (np.minimum(sizes, len(codes) - sizes) >= FEWEST_FID_ROWS)
    return (
        float(_against_the_rest(residuals, codes, environments[enough]).max())
        if enough.any()
        else None
    )


def _against_the_rest(sample: Floats, codes: Indices, chosen: Indices) -> Floats:
    rows = np.column_stack([np.ones(len(sample)), sample - sample.mean(axis=0)])
    inside = np.array([part.T @ part for part in (rows[codes == code] for code in chosen)])
    (mean, covariance), (other_mean, other_covariance) = map(
        _gaussians, (inside, rows.T @ rows - inside)
    )
    values, vectors = np.linalg.eigh(covariance)
    root = vectors * np.sqrt(values.clip(min=0))[:, None]
    # This symmetric product has the eigenvalues of C0·C1, and is safe for singular covariances.
    overlap = np.sqrt(np.linalg.eigvalsh(root.mT @ other_covariance @ root).clip(min=0)).sum(axis=1)
    traces = np.trace(covariance + other_covariance, axis1=1, axis2=2)
    distances: Floats = np.square(mean - other_mean).sum(axis=1) + traces - 2 * overlap
    return distances.clip(min=0)


def _gaussians(grams: Floats) -> tuple[Floats, Floats]:
    """Means and covariances from Gram matrices whose first column is that of a constant."""
    count, sums = grams[:, :1, :1], grams[:, 1:, :1]
    return (sums / count)[..., 0], (grams[:, 1:, 1:] - sums @ sums.mT / count) / (count - 1)
