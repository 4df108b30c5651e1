"""What a trained harmoniser does to the new images."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from houdini.common.pixels import ImageStack, in_batches
from houdini.common.thinning import thinned
from houdini.library.devices import seeded
from houdini.library.generative.experts import Harmoniser
from houdini.vision.harmonising.objectives import distance
from houdini.vision.harmonising.records import Example, ExpertSummary
from houdini.vision.pictures import picture

EXAMPLES = 8


@torch.no_grad()
def route(harmoniser: Harmoniser, stack: ImageStack) -> tuple[Tensor, Tensor]:
    """Each image's winner, and the mean square of what that changes."""
    winners, squares = [], []
    for batch in in_batches(stack, np.arange(stack.shape[0])):
        pixels = torch.from_numpy(batch).to(next(harmoniser.parameters()).device) / 255
        won, outputs = harmoniser.compete(pixels)
        winners.append(won.cpu())
        squares.append((outputs - pixels).square().flatten(1).mean(dim=1).cpu())
    return torch.cat(winners), torch.cat(squares)


@torch.no_grad()
def summarise_experts(
    harmoniser: Harmoniser,
    stack: ImageStack,
    names: Sequence[str],
    winners: Tensor,
    squares: Tensor,
) -> Iterator[ExpertSummary]:
    for index in winners.unique().tolist():
        rows = (winners == index).nonzero()[:, 0].numpy()
        shown = thinned(rows, EXAMPLES)
        before = torch.from_numpy(stack[shown]) / 255
        yield ExpertSummary(
            number=index + 1 if index < len(harmoniser.experts) else None,
            images=len(rows),
            change=float(squares[rows].mean().sqrt()),
            examples=[
                Example(source=names[row], before=picture(old), after=picture(new))
                for row, old, new in zip(shown, before, harmoniser(before), strict=True)
            ],
        )


@torch.no_grad()
def distances(harmoniser: Harmoniser, reference: Tensor, new: Tensor) -> tuple[float, float]:
    """From reference images to new ones, both in bytes, before and after the harmoniser."""
    count = min(len(reference), len(new))
    before, found = new[:count] / 255, []
    for images in (before, harmoniser(before)):
        with seeded(0):
            found.append(max(0.0, float(distance(images, reference[:count] / 255))))
    return found[0], found[1]
