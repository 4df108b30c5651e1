"""The concepts of a CNN that relies on a planted patch, and of one that reads ten digits."""

import numpy as np

import houdini
from cited.readers import TRAINING_DIGITS, frame_of, reader_run

IMAGES, SIDE = 8000, 4


def measure(digits, seed, folder):
    rng = np.random.default_rng(seed)
    chosen = rng.permutation(TRAINING_DIGITS)[:IMAGES]
    images, labels = digits.pixels[chosen], digits.labels[chosen]
    run = reader_run(images, labels, folder / "digits", seed)
    plain = run.explain(frame_of(images), method="concepts", seed=seed).concepts

    y = (labels < 5) ^ (rng.random(IMAGES) < 0.2)
    top, left = (rng.choice([0, 28 - SIDE]) for _ in range(2))
    images[y ^ (rng.random(IMAGES) < 0.08), top : top + SIDE, left : left + SIDE] = 255
    task = houdini.make_task(
        frame := frame_of(images, y=y), {"image": "Image[1, 28, 28]"}, {"y": "Bool"}
    )
    run = houdini.run(task, folder / "patch", seed=seed, report=False)
    found = run.explain(frame, method="concepts", seed=seed).concepts
    maps = np.array([example.values for example in found.ranked[0].examples])
    is_near = np.zeros((28, 28), bool)  # with one pixel around it, as the maps are smoothed
    is_near[max(0, top - 1) : top + SIDE + 1, max(0, left - 1) : left + SIDE + 1] = True
    return {
        "agreement on digits": plain.agreement.value,
        "agreement with the patch": found.agreement.value,
        "first effect": found.ranked[0].effect,
        "second effect": found.ranked[1].effect,
        "heat on the patch": np.mean(maps[:, is_near].sum(axis=1) / maps.sum(axis=(1, 2))),
        "its share of the area": is_near.mean(),
    }


def targets(results):
    agreements = (
        r[key] for r in results for key in ("agreement on digits", "agreement with the patch")
    )
    yield "the spliced network agrees on 95%", min(agreements) >= 0.95
    yield (
        "most of the first concept's heat is on the patch",
        all(r["heat on the patch"] > 0.5 for r in results),
    )
