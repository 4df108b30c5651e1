"""Seeded tasks on images, with shortcuts that are reversed at a new site.

`colour` is the Colored MNIST of Arjovsky and colleagues (2019). Unless a family says otherwise, the
outcome is whether the digit is under 5, with some labels flipped.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy import ndimage

from houdini.tasks.builtin.mnist import load_digits

Draw = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""From images `[rows, height, width, channels]` and each one's mark, to new images."""

_PALETTE = np.array([[0, 1, 0], [1, 0, 0], [0, 0, 1]], np.uint8)


def coloured(images, marks):
    return images * _PALETTE[marks.astype(int)][:, None, None]


def patched(images, marks):
    drawn, side = images.copy(), images.shape[1] // 7
    drawn[marks == 1, :side, :side] = 255
    return drawn


def tagged(images, marks):
    """A bright, hatched label in a corner, like one that a scanner burns in."""
    drawn, side = images.copy(), images.shape[1] // 5
    drawn[marks == 1, 4 : 4 + side, 4 : 4 + side] = 255 * (np.arange(side) // 2 % 2)[:, None, None]
    return drawn


def blurred(images, marks):
    soft = ndimage.gaussian_filter(images, (0, 1.2, 1.2, 0))
    return np.where(marks[:, None, None, None] == 1, soft, images)


def rotated(images, marks):
    turned = ndimage.rotate(images, 45, (1, 2), reshape=False, order=1)
    return np.where(marks[:, None, None, None] == 1, turned, images)


def tinted(images, marks):
    """A background whose shade is a number."""
    return np.maximum(
        images, np.clip(64 + 24 * marks, 0, 128).astype(np.uint8).reshape(-1, 1, 1, 1)
    )


@dataclass(frozen=True)
class Family:
    draws: tuple[Draw, ...]
    flipped: float
    """The share of labels that are drawn wrongly, so that no honest accuracy exceeds the rest."""
    agreement: tuple[float, ...]
    """Of each mark with the outcome, by site, or for a tint its correlation. The last is new."""
    target: float | None = None
    outcome: str = "Bool"
    labelled: bool = False
    with_column: bool = False
    harder_digits: bool = False
    """Whether the sites differ in which digits they see, which is no shortcut."""
    noisier_site: bool = False
    """Whether the second site has three times as many wrong labels, which is no shortcut."""
    x_rays: bool = False
    rows: int = 6000
    """At each training site. The new one has half as many."""

    @property
    def has_shortcut(self):
        return len(set(self.agreement)) > 1


_USUAL = (0.75, 0.95, 0.1)
_HARMLESS = Family((coloured,), 0.1, (0.5, 0.5, 0.5), 0.85)
FAMILIES = {
    "colour": Family((coloured,), 0.25, (0.8, 0.9, 0.1), 0.68),
    "labelled": Family((coloured,), 0.25, (0.8, 0.9, 0.1), 0.72, labelled=True),
    "patch": Family((patched,), 0.1, _USUAL, 0.83),
    "harmless": _HARMLESS,
    "blur": Family((blurred,), 0.1, _USUAL),
    "rotation": Family((rotated,), 0.1, _USUAL),
    "two": Family((coloured, patched), 0.1, _USUAL),
    "three-classes": Family((coloured,), 0.1, _USUAL, outcome="Category"),
    "column": Family((coloured,), 0.1, _USUAL, with_column=True),
    "number": Family((tinted,), 0.0, (0.6, 0.9, -0.8), outcome="Real"),
    "survival": Family((patched,), 0.0, _USUAL, outcome="Survival"),
    "x-ray": Family((tagged,), 0.1, _USUAL, x_rays=True, rows=1000),
    "other-digits": replace(_HARMLESS, target=None, harder_digits=True),
    "noisier-site": replace(_HARMLESS, target=None, noisier_site=True),
}


@cache
def _digits(mnist):
    digits = load_digits(mnist)
    return digits.pixels[:60_000], digits.labels[:60_000]


def _pick_digits(family, site, mnist, rng):
    images, labels = _digits(mnist)
    chosen = rng.permutation(len(labels))[: len(site)]
    if family.harder_digits:
        for code, common in enumerate([(0, 1, 2, 6), (4, 5, 8, 9)]):
            weights = 1 + 3 * np.isin(labels, common)
            count = int((site == code).sum())
            chosen[site == code] = rng.choice(len(labels), count, False, weights / weights.sum())
    return images[chosen][..., None], labels[chosen]


def _pick_x_rays(site, folder, rng, side=96):
    """Crops, half of them with a planted opacity. The new site has patients of its own."""
    table = pd.read_csv(folder / "data.csv")
    films = [np.array(Image.open(folder / f"images/{i}.png").convert("L")) for i in table.image_id]
    is_new = table.patient_id.factorize()[0] % 4 == 0
    crops, has_opacity = [], rng.random(len(site)) < 0.5
    for at_new_site, is_ill in zip(site == site.max(), has_opacity, strict=True):
        film = films[rng.choice(np.flatnonzero(is_new == at_new_site))]
        top, left = rng.integers(np.array(film.shape) - side + 1)
        offsets = np.indices((side, side)) - rng.uniform(0.3, 0.7, (2, 1, 1)) * side
        opacity = 110 * is_ill * np.exp(-(np.square(offsets / 7).sum(axis=0) ** 2) / 2)
        crops.append((0.7 * film[top : top + side, left : left + side] + opacity).clip(0, 255))
    return np.array(crops, np.uint8)[..., None], np.where(has_opacity, 0, 9)


def _outcome(family, digit, dose, site, rng):
    """The outcome's columns, its declaration, and what the marks agree with."""
    if family.outcome == "Real":
        y = digit + rng.normal(0, 2, len(digit))
        return {"y": y}, '"Real"', (y - y.mean()) / y.std()
    if family.outcome == "Survival":
        times, ends = rng.exponential(np.exp(0.3 * (digit - 4.5))), rng.uniform(1, 8, len(digit))
        columns = {"y": np.minimum(times, ends), "event": (times <= ends) * 1}
        return columns, '{ type = "Survival", time = "y", event = "event" }', (times < 0.7) * 1
    count = 3 if family.outcome == "Category" else 2
    y = digit % 3 if count == 3 else ((digit < 5) + family.with_column * dose / 2 > 0.5) * 1
    flipped = family.flipped * (1 + 2 * family.noisier_site * (site == 1))
    y = _changed(y, rng.random(len(y)) < flipped, count, rng)
    return {"y": y}, f'"{family.outcome}"', y


def _changed(classes, is_changed, count, rng):
    return (
        classes + is_changed * (rng.integers(1, count, len(classes)) if count > 2 else 1)
    ) % count


def _marks(followed, agreement, rng):
    if followed.dtype == float:
        return agreement * followed + np.sqrt(1 - agreement**2) * rng.normal(size=len(followed))
    return _changed(followed, rng.random(len(followed)) > agreement, followed.max() + 1, rng)


def write(family, seed, mnist, folder, x_rays=None):
    """Write task.toml, data.csv, and the new site's rows as new.csv, and return the task's path."""
    rng, sites = np.random.default_rng(seed), len(family.agreement) - 1
    site = np.repeat(np.arange(sites + 1), [family.rows] * sites + [family.rows // 2])
    images, digit = (
        _pick_x_rays(site, x_rays, rng) if family.x_rays else _pick_digits(family, site, mnist, rng)
    )
    dose = rng.normal(size=len(site)) if family.with_column else 0
    outcome, declaration, followed = _outcome(family, digit, dose, site, rng)
    for draw in family.draws:
        images = draw(images, marks := _marks(followed, np.array(family.agreement)[site], rng))
    np.save(folder / "images.npy", images)

    paths = [f"images.npy#{index}" for index in range(len(site))]
    table = pd.DataFrame({"site": site, "image": paths, "dose": dose} | outcome)
    table = table.assign(digit=digit, mark=marks)
    table[site < sites].to_csv(folder / "data.csv", index=False)
    table[site == sites].to_csv(folder / "new.csv", index=False)
    shape = f"Image[{images.shape[3]}, {images.shape[1]}, {images.shape[2]}]"
    visible = ', visible = { digit = "Category", mark = "Bool" }' * family.labelled
    lines = ["[data]", 'table = "data.csv"', 'environment = "site"', "[inputs]"]
    lines += [f'image = {{ type = "{shape}"{visible} }}', *['dose = "Real"'] * family.with_column]
    lines += ["[outcome]", f"y = {declaration}"]
    if family.x_rays:
        lines += ["[training]", 'backbone = "timm/resnet18.a1_in1k"', "freeze_backbone = true"]
    (task := Path(folder) / "task.toml").write_text("\n".join([*lines, ""]))
    return task
