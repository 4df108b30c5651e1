"""The modules of a generator of two independent digits, side by side."""

import numpy as np
import torch

from cited.readers import TRAINING_DIGITS, network_of, reader_run
from houdini.synthesis.training.resumable import Fitter
from houdini.vision.explaining.hybrids import activations, fit_modules

IMAGES, PAIRS, RANDOM_GROUPS = 12_000, 1000, 10


@torch.no_grad()
def success_rates(found, hidden, reader):
    """For the modules, and for random groups of their sizes: how often one part alone changes."""
    original, donor = hidden.chunk(2)

    def classes(swapped):
        halves = found.draw(original, donor, swapped).chunk(2, dim=3)
        return torch.stack([reader(half).argmax(dim=1) for half in halves], dim=1)

    none = torch.zeros(hidden.shape[1], dtype=torch.bool)
    before = classes(none)
    differs = (before != classes(~none)).all(dim=1)

    def success(swapped):
        """Each group is scored on the part for which it does better."""
        changed = (classes(swapped) != before)[differs]
        return float((changed & ~changed.flip(1)).float().mean(dim=0).max())

    shuffles = [torch.randperm(len(none)) for _ in range(RANDOM_GROUPS)]
    randomly = [success(module[order]) for module in found.modules for order in shuffles]
    return np.mean(list(map(success, found.modules))), np.mean(randomly)


def measure(digits, seed, folder):
    left, right = (
        np.random.default_rng(seed).permutation(TRAINING_DIGITS)[: 2 * IMAGES].reshape(2, -1)
    )
    images = np.concatenate([digits.pixels[left], digits.pixels[right]], axis=2)[:, None]
    reader, _ = network_of(
        reader_run(digits.pixels[left], digits.labels[left], folder / "run", seed)
    )
    held_out, train = np.split(np.arange(IMAGES), [2 * PAIRS])
    found = fit_modules(images, train, 2, Fitter(seed))
    torch.manual_seed(seed)
    modules, randomly = success_rates(found, activations(found.generator, images, held_out), reader)
    return {"modules": modules, "random groups": randomly, "ratio": modules / randomly}


def targets(results):
    yield "three times as often as random groups", all(r["ratio"] >= 3 for r in results)
