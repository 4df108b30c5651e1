"""Tiny images that a CNN learns in a few steps: a bright square in one of three corners."""

import numpy as np
import pandas as pd

import houdini

IMAGE = "Image[1, 6, 6]"
SEARCH = {"programs": 5, "keep": 3, "image_programs": 1}
TRAINING = {"steps": 90, "seeds": 2, "image_steps": 60}


def picture(corner, rng, background=0):
    pixels = rng.integers(30, size=(6, 6)) + background
    top, left = divmod(corner, 2)
    pixels[3 * top : 3 * top + 3, 3 * left : 3 * left + 3] = rng.integers(200, 256, size=(3, 3))
    return pixels.astype(np.uint8)


def singles(rows=200, seed=0, background=0):
    rng = np.random.default_rng(seed)
    corners = rng.integers(3, size=rows)
    images = [picture(corner, rng, background) for corner in corners]
    return pd.DataFrame({"image": images, "corner": corners, "is_first": corners == 0})


def lists(seed=1, background=0):
    """The test rows hold longer lists than any that training sees."""
    rng, rows = np.random.default_rng(seed), []
    for split, lengths in (("train", (1, 5)), ("validation", (1, 5)), ("test", (7, 10))):
        for _ in range(50):
            corners = rng.integers(3, size=rng.integers(*lengths))
            images = [picture(corner, rng, background) for corner in corners]
            rows.append((split, images, (corners == 0).sum()))
    return pd.DataFrame(rows, columns=["split", "images", "count"])


def task(frame, inputs, outcome, search=(), training=(), **data):
    data = {"split": "split", **data} if "split" in frame else data
    search, training = SEARCH | dict(search), TRAINING | {"refit": False} | dict(training)
    return houdini.make_task(frame, inputs, outcome, data=data, search=search, training=training)


def recognising(frame=None, **parts):
    frame = singles() if frame is None else frame
    return task(frame, {"image": IMAGE}, {"is_first": "Bool"}, **parts)


def counting(frame=None, meaning=None, **parts):
    declared = {"type": f"List[{IMAGE}]", "meaning": meaning}
    return task(
        lists() if frame is None else frame, {"images": declared}, {"count": "Real"}, **parts
    )


def marked(agreement, rows=700, seed=0, flipped=0.1):
    """y is whether the square is in the first corner. A mark agrees with y at each site's rate."""
    rng, parts = np.random.default_rng(seed), []
    for site, (rate, noise) in enumerate(np.broadcast(agreement, flipped)):
        corners = rng.integers(2, size=rows)
        y = (corners == 0) ^ (rng.random(rows) < noise)
        marks = y ^ (rng.random(rows) > rate)
        images = [picture(corner, rng) for corner in corners]
        for image, mark in zip(images, marks, strict=True):
            image[4:, 4:] = 255 * mark
        columns = {"image": images, "y": y * 1, "mark": marks * 1, "dose": rng.normal(size=rows)}
        parts.append(pd.DataFrame(columns | {"site": f"s{site}"}))
    return pd.concat(parts, ignore_index=True)
