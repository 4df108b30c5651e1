"""A reader of clean digits, behind experts that undo four unknown changes."""

import numpy as np

import houdini
from cited.readers import TRAINING_DIGITS, accuracy, reader_run
from houdini.tasks.builtin.mnist import load_fashion

IMAGES, TESTED = 12_000, 2000
OWN_SHARE = 0.9  # of a change's images that its expert wins, and of that expert's that are these


def shifted(images, down, across):
    return np.pad(images, ((0, 0), (4, 4), (4, 4)))[
        :, 4 - down : 32 - down, 4 - across : 32 - across
    ]


def changed(images, rng):
    """The images in turn shifted right, shifted up and left, inverted, and with noise."""
    noisy = (images + rng.normal(0, 127.5, images.shape)).clip(0, 255).astype(np.uint8)
    changes = np.stack([shifted(images, 0, 4), shifted(images, -4, -4), 255 - images, noisy])
    return changes[np.arange(len(images)) % 4, np.arange(len(images))]


def measure(digits, seed, folder):
    rng, library = np.random.default_rng(seed), folder / "library"
    clean, other = rng.permutation(TRAINING_DIGITS)[: 2 * IMAGES].reshape(2, -1)
    reference, new = digits.pixels[clean], changed(digits.pixels[other[:4000]], rng)
    record = houdini.harmonise(reference, new, library, folder / "page", name="experts", seed=seed)
    houdini.harmonise(reference, new, library, folder / "one", name="one", experts=1, seed=seed)
    winners = np.array([number or 0 for number in record.winners.values()]).reshape(-1, 4)
    wins = np.array([np.bincount(column, minlength=winners.max() + 1) for column in winners.T])
    own = wins[:, 1:].argmax(axis=1) + 1
    shares = wins[range(4), own] / np.maximum(wins.sum(axis=1), wins.sum(axis=0)[own])
    found = {"experts": winners.max(), "least own share": shares.min()}
    for prefix, source in (("", digits), ("fashion ", load_fashion())):
        run = reader_run(source.pixels[clean], source.labels[clean], folder / f"{prefix}run", seed)
        test = TRAINING_DIGITS + rng.permutation(10_000)[:TESTED]
        images, labels = changed(source.pixels[test], rng), source.labels[test]
        found |= {
            f"{prefix}clean": accuracy(run, source.pixels[test], labels),
            f"{prefix}changed": accuracy(run, images, labels),
            f"{prefix}restored": accuracy(run, images, labels, harmonise=library / "experts"),
            f"{prefix}one network": accuracy(run, images, labels, harmonise=library / "one"),
        }
    return found


def targets(results):
    yield "within 5 points of clean", all(r["restored"] >= r["clean"] - 0.05 for r in results)
    matched = sum(r["least own share"] >= OWN_SHARE for r in results)
    yield "an expert for each change, on two seeds of three", 3 * matched >= 2 * len(results)
