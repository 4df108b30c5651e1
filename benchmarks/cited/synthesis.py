"""Analysis by synthesis beside the small CNN: on clean digits, under attack, and on noise."""

import numpy as np
import torch
from torch.nn import functional

from cited.readers import TRAINING_DIGITS, frame_of, network_of, reader_run

RADIUS, ATTACKED = 1.5, 150


def within_reach(images, originals):
    return (originals + (images - originals).renorm(2, 0, RADIUS)).clamp(0, 1)


def margins(scores, labels):
    """The true class's lead over its nearest rival, and that rival."""
    best, rivals = scores.scatter(1, labels[:, None], -torch.inf).max(dim=1)
    return scores.gather(1, labels[:, None])[:, 0] - best, rivals


def descent(score, direction, images, labels, steps=30):
    """Which images survive projected steps in the direction that lowers their margin."""
    survives, current = torch.ones(len(images), dtype=torch.bool), images
    for step in range(steps):
        survives &= margins(score(current), labels)[0] > 0
        move = functional.normalize(direction(current, labels).flatten(1)).view_as(images)
        current = within_reach(current + 0.6 * (1 - step / steps) * move, images)
    return survives


def random_search(score, images, labels, queries=1000):
    """Which images survive a search that sees only scores, and tries one blot at a time."""
    current, lowest = images.clone(), margins(score(images), labels)[0]
    grid = torch.stack(torch.meshgrid(*[torch.arange(28.0)] * 2, indexing="ij"))
    for query in range(queries):
        rows = (lowest > 0).nonzero()[:, 0]
        if not len(rows):
            break
        centres, widths = (
            2 + 24 * torch.rand(len(rows), 2, 1, 1),
            0.5 + 1.5 * torch.rand(len(rows), 1, 1, 1),
        )
        blots = (-((grid - centres) / widths).square().sum(dim=1, keepdim=True) / 2).exp()
        blots *= (
            torch.rand(len(rows), 1, 1, 1)
            - (blots * current[rows]).sum((2, 3), True) / blots.sum((2, 3), True)
        ).sign()
        tried = within_reach(
            current[rows] + (0.6 - 0.45 * query / queries) * blots / widths, images[rows]
        )
        found = margins(score(tried), labels[rows])[0]
        is_lower = found < lowest[rows]
        current[rows[is_lower]], lowest[rows[is_lower]] = tried[is_lower], found[is_lower]
    return lowest > 0


def along_gradient(score):
    def direction(images, labels):
        with torch.enable_grad():
            images = images.clone().requires_grad_()
            return -torch.autograd.grad(margins(score(images), labels)[0].sum(), images)[0]

    return direction


def through_latents(backbone, order):
    """The margin's gradient at the best latents: the rival's drawing less the true class's."""

    def direction(images, labels):
        costs, latents = backbone.features.search(images)
        drawn = torch.stack(
            [g.decode(latents[:, n]) for n, g in enumerate(backbone.features.each())], 1
        )
        rivals, rows = margins(backbone.last(costs)[:, order], labels)[1], range(len(images))
        return drawn[:, order][rows, rivals] - drawn[:, order][rows, labels]

    return direction


@torch.no_grad()
def robustness(run, images, labels, by_synthesis):
    backbone, order = network_of(run)

    def score(pixels):
        return backbone(pixels)[:, order]

    direction = through_latents(backbone, order) if by_synthesis else along_gradient(score)
    guided = descent(score, direction, images, labels)
    blind = random_search(score, images, labels)
    return [float(each.float().mean()) for each in (guided, blind, guided & blind)]


def measure(digits, seed, folder):
    rng, found = np.random.default_rng(seed), {}
    train, test = (
        rng.permutation(TRAINING_DIGITS)[:40_000],
        TRAINING_DIGITS + rng.permutation(10_000),
    )
    noise = [rng.integers(256, size=(250, 28, 28)), rng.normal(64, 64, (250, 28, 28)).clip(0, 255)]
    noise += [
        255 * (rng.random((250, 28, 28)) < 0.13),
        rng.permuted(digits.pixels[test[:250]].reshape(250, -1), axis=1),
    ]
    for name, reader in (("cnn", None), ("synthesis", "synthesis")):
        run = reader_run(digits.pixels[train], digits.labels[train], folder / name, seed, reader)
        predicted = run.predict(frame_of(digits.pixels[test]))
        found[f"{name} clean"] = np.mean(predicted.prediction.astype(int) == digits.labels[test])
        torch.manual_seed(seed)
        images, labels = (
            torch.tensor(each[test[:ATTACKED]]) for each in (digits.pixels, digits.labels)
        )
        survived = robustness(run, images[:, None] / 255, labels.long(), bool(reader))
        found |= {
            f"{name} {n}": v for n, v in zip(("guided", "blind", "worst"), survived, strict=True)
        }
    noise = np.concatenate([each.reshape(-1, 28, 28) for each in noise]).astype(np.uint8)
    found["digits declined"] = predicted.unexplained_image.mean()
    return found | {"noise declined": run.predict(frame_of(noise)).unexplained_image.mean()}


def targets(results):
    yield "96% on clean digits", all(r["synthesis clean"] >= 0.96 for r in results)
    yield (
        "20 points over the CNN",
        all(r["synthesis worst"] >= r["cnn worst"] + 0.2 for r in results),
    )
    yield "declines 90% of noise", all(r["noise declined"] >= 0.9 for r in results)
    yield "declines at most 5% of digits", all(r["digits declined"] <= 0.05 for r in results)
