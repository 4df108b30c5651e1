"""Small images of a bar that is upright or flat, which a site may invert or move."""

import numpy as np
import pandas as pd

IMAGE = "Image[1, 12, 12]"


def bars(count, seed=0):
    """The images, and whether each bar is upright."""
    rng = np.random.default_rng(seed)
    images, is_upright = rng.integers(20, size=(count, 12, 12)), rng.random(count) < 0.5
    for image, upright in zip(images, is_upright, strict=True):
        start, reach = rng.integers(4, 7), rng.integers(2, 4)
        (image if upright else image.T)[6 - reach : 6 + reach, start : start + 2] = rng.integers(
            200, 256
        )
    return images.astype(np.uint8), is_upright


def changed(images):
    """In turn inverted, and moved right by three pixels."""
    is_inverted = (np.arange(len(images)) % 2 == 0)[:, None, None]
    return np.where(is_inverted, 255 - images, np.roll(images, 3, axis=2))


def frame(images, **columns):
    return pd.DataFrame({"image": list(images), **columns})
