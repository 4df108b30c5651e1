"""Learning to undo a new site's changes to images. Torch is imported once the images are read."""

from __future__ import annotations

import math
import operator
from os import PathLike
from pathlib import Path

import numpy as np

from houdini.common.output.writer import Writer
from houdini.common.progress import SILENT, Progress
from houdini.common.seeds import seed_for
from houdini.errors import HoudiniError
from houdini.library.store.folder import Store
from houdini.tasks.data.image_sets import ImageSet, ImageSource
from houdini.vision.folder import PageFolder
from houdini.vision.harmonising.records import Harmonisation

FEWEST_IMAGES, MOST_EXPERTS = 100, 16
_SIDES = range(4, 513)
_MOST_IMAGES, _MOST_BYTES = 2400, 2**27  # of each set, for training
_HELD_OUT = 10  # a tenth of the new images are held out


def harmonise(
    reference: ImageSource,
    new: ImageSource,
    library: str | PathLike[str],
    out: str | PathLike[str],
    *,
    name: str | None = None,
    shape: tuple[int, int, int] | None = None,
    experts: int = 8,
    seed: int = 0,
    device: str = "auto",
    overwrite: bool = False,
    progress: Progress = SILENT,
) -> Harmonisation:
    """Learn experts that make the `new` images like the `reference`, and add them to a library.

    Each set is a folder, a .npy stack or an array, and they need not be paired. All are brought to
    `shape`, `(channels, height, width)`, which is needed only if they differ. `experts` is the most
    to keep. The folder `out` gets a page that shows them, and lets an interrupted call resume.
    """
    store, seed = Store(Path(library)), operator.index(seed)
    if not 1 <= operator.index(experts) <= MOST_EXPERTS:
        raise HoudiniError(
            f"There can be 1 to {MOST_EXPERTS} experts. Give a number in that range."
        )
    if name is not None:
        store.check_name_available(name)
    sets = ImageSet.of(reference, "the reference images"), ImageSet.of(new, "the new images")
    progress.start("Reading the images", 1)
    size = _shape_of(sets, shape)
    stacks, notes = zip(*(each.read(size) for each in sets), strict=True)
    for note in (*notes[0], *notes[1]):
        progress.note(note)
    rng, most = np.random.default_rng(seed_for(seed, "images")), _MOST_BYTES // math.prod(size)
    drawn = [s[rng.permutation(s.shape[0])[: min(most, _MOST_IMAGES)]] for s in stacks]

    import torch

    from houdini.library.devices import on_device, resolve_device
    from houdini.synthesis.training.resumable import Fitter
    from houdini.synthesis.transfer.importing import harmoniser_entry
    from houdini.vision.harmonising import summary
    from houdini.vision.harmonising.competition import fit_harmoniser
    from houdini.vision.harmonising.groups import FEWEST_IN_A_GROUP
    from houdini.vision.harmonising.page import harmonisation_page
    from houdini.vision.pictures import picture

    known, changed = map(torch.from_numpy, drawn)
    held_out, changed = changed.tensor_split([len(changed) // _HELD_OUT])
    folder = PageFolder(Path(out), Harmonisation, Writer(overwrite=overwrite))
    on = resolve_device(device)
    store.open_for_writing()
    with folder.working() as checkpoints:
        fitter = Fitter(seed, on, progress, checkpoints, (*drawn, size, experts))
        harmoniser = fit_harmoniser(known, changed, experts, fitter)
        if not harmoniser.experts:
            raise HoudiniError(
                f"{sets[1].source}: fewer than {FEWEST_IN_A_GROUP} distinct images differ from the "
                "reference in colour, contrast, sharpness or position, so there is nothing to "
                "learn from. If they look alike, use them as they are."
            )
        progress.start("Giving each image to its expert", 1)
        with on_device(harmoniser, on):
            winners, squares = summary.route(harmoniser, stacks[1])
        names, count = list(sets[1].images), len(harmoniser.experts)
        entry, weights = harmoniser_entry(harmoniser, drawn[1], drawn[0])
        record = Harmonisation(
            library=str(store.path),
            module=store.add(name or "harmoniser", entry, weights, exact=name is not None),
            type=entry.signature,
            seed=seed,
            reference_images=stacks[0].shape[0],
            reference_examples=[picture(image / 255) for image in known[: summary.EXAMPLES]],
            experts=[*summary.summarise_experts(harmoniser, stacks[1], names, winners, squares)],
            winners={
                n: w + 1 if w < count else None
                for n, w in zip(names, winners.tolist(), strict=True)
            },
            distances=summary.distances(harmoniser, known, held_out),
            notes=[*notes[0], *notes[1]],
        )
        folder.save(record, harmonisation_page(record))
        progress.advance()
    return record


def _shape_of(sets: tuple[ImageSet, ImageSet], given: tuple[int, ...] | None) -> tuple[int, ...]:
    for each in sets:
        if len(each.images) < FEWEST_IMAGES:
            raise HoudiniError(
                f"{each.source}: harmonising needs at least {FEWEST_IMAGES} images in each set, "
                f"and finds {len(each.images)}. Add images."
            )
    remedy = "Give the shape that your task declares, as in --shape 3,128,128."
    if given is None:
        (given, first), *others = (sets[0].shapes() | sets[1].shapes()).items()
        if others:
            raise HoudiniError(
                f"The images differ in shape: {first} is {list(given)}, and {others[0][1]} is "
                f"{list(others[0][0])}. {remedy}"
            )
    if len(given) != 3 or given[0] not in (1, 3) or not all(side in _SIDES for side in given[1:]):
        raise HoudiniError(
            f"The shape is {list(given)}, and harmonising takes 1 or 3 channels, with sides of "
            f"{_SIDES[0]} to {_SIDES[-1]}. {remedy}"
        )
    return tuple(map(int, given))
