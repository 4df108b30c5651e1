"""Fitting generators to images."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from houdini.common.columns import Indices
from houdini.common.pixels import ImageStack, in_batches
from houdini.common.thinning import thinned
from houdini.library.generative.autoencoders import Generator
from houdini.synthesis.training.objectives import ModelObjective, Sampler, Update
from houdini.synthesis.training.resumable import Fitter

_BATCH, _RATE = 64, 0.005
_MOST_EPOCHS, _FEWEST_STEPS = 60, 200
_MOST_VALUES = 2**27  # of all images together, once they are shrunk


@dataclass(frozen=True)
class _Reconstruction(ModelObjective[nn.ModuleList]):
    """Each generator's loss on a batch of its own images, which are one of the sampler's groups."""

    flat: Tensor
    sparsity: float

    def updates(self, model: nn.ModuleList, sampler: Sampler) -> Iterator[Update]:
        pairs = zip(model, sampler.from_each_environment(), strict=True)
        losses = [
            generator.loss(self.flat[rows].to(generator.precision.device), self.sparsity)
            for generator, rows in pairs
            if isinstance(generator, Generator)
        ]
        yield Update(loss := torch.stack(losses).sum()[None], loss)


def fit_generators(
    stage: str,
    generators: Sequence[Generator],
    stack: ImageStack,
    groups: Sequence[Indices],
    fitter: Fitter,
    *,
    precision: float,
    most_steps: int,
    sparsity: float = 0.0,
) -> None:
    """Train each generator on the images of one group.

    `precision` is the cost of an error as large as the images' own variation.
    """
    first = generators[0]
    most = _MOST_VALUES // (len(groups) * first.shape[0] * math.prod(first.size))
    groups = [thinned(rows, most) for rows in groups]
    batches = in_batches(stack, np.concatenate(groups))
    flat = torch.cat([first.flat(torch.from_numpy(pixels) / 255) for pixels in batches])
    for generator in generators:
        generator.adapt(flat, precision)
    rows, sizes = torch.arange(len(flat)), list(map(len, groups))
    steps = min(most_steps, max(_FEWEST_STEPS, _MOST_EPOCHS * max(sizes) // _BATCH))
    sampler, objective = Sampler(rows, _BATCH, rows.split(sizes)), _Reconstruction(flat, sparsity)
    fitter.fit(stage, nn.ModuleList(generators), objective, sampler, _RATE, steps)
