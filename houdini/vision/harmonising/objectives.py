"""What the experts and their critic minimise."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from houdini.library.generative.experts import Critic, Expert
from houdini.synthesis.training.objectives import ModelObjective, Sampler, Update

_PATCH, _PATCHES, _PROJECTIONS = 5, 24, 16
_COARSE_SIDE, _COARSE_WEIGHT = 9, 3.0
_WARP_PENALTY = 0.05  # on turning and stretching, which can also make one kind of content another
_CRITIC_NOISE = 0.1  # or the critic would spot artefacts that all experts leave


def distance(images: Tensor, reference: Tensor) -> Tensor:
    """How unlike two samples of images are: as wholes, in outline, and patch by patch.

    It takes as many reference images as others. Near zero means alike.
    """
    coarse = (functional.adaptive_avg_pool2d(each, _COARSE_SIDE) for each in (images, reference))
    channels, height, width = images.shape[1:]
    offsets = torch.arange(min(_PATCH, height, width))
    rows = torch.randint(height - len(offsets) + 1, (_PATCHES, 1, 1)) + offsets[:, None]
    columns = torch.randint(width - len(offsets) + 1, (_PATCHES, 1, 1)) + offsets
    places = (rows * width + columns).flatten().to(images.device)
    axes = functional.normalize(torch.randn(_PROJECTIONS, channels * len(offsets) ** 2))
    axes = axes.unflatten(1, (channels, -1))

    def quantiles(sample: Tensor) -> Tensor:
        patches = sample.flatten(2).index_select(2, places).unflatten(2, (_PATCHES, -1))
        return torch.einsum("ncpk,ack->anp", patches, axes.to(sample)).flatten(1).sort().values

    sliced = (quantiles(images) - quantiles(reference)).abs().mean()
    return _energy(images, reference) + _COARSE_WEIGHT * _energy(*coarse) + sliced


def _energy(images: Tensor, reference: Tensor) -> Tensor:
    """The energy distance, for each pixel."""
    both = torch.cat([images, reference]).flatten(1) - 0.5
    products = both @ both.T / both.shape[1]
    squares = products.diagonal()
    lengths = ((squares[:, None] + squares - 2 * products).relu() + 1e-6).sqrt()
    count = len(images)
    within = (lengths[:count, :count].sum() + lengths[count:, count:].sum()) / (count * (count - 1))
    return 2 * lengths[:count, count:].mean() - within


def _drawn(images: Tensor, count: int, like: Tensor) -> Tensor:
    return images[torch.randint(len(images), (count,))].to(like.device) / 255


@dataclass(frozen=True)
class MatchReference(ModelObjective[nn.ModuleList]):
    """Each expert makes its own images, one of the sampler's groups, like the reference images.

    The paper's experts follow the critic's gradient. This distance gives one that does not swing.
    """

    new: Tensor
    reference: Tensor

    def updates(self, model: nn.ModuleList, sampler: Sampler) -> Iterator[Update]:
        losses = []
        for expert, rows in zip(model, sampler.from_each_environment(), strict=True):
            assert isinstance(expert, Expert)
            outputs = expert(self.new[rows].to(expert.warp.device) / 255)
            mismatch = distance(outputs, _drawn(self.reference, len(rows), outputs))
            losses.append(mismatch + _WARP_PENALTY * expert.warp[:, :2].abs().sum())
        yield Update(loss := torch.stack(losses).sum()[None], loss)


@dataclass(frozen=True)
class TellApart(ModelObjective[Critic]):
    """The critic tells the reference images from the losing experts' outputs."""

    losers: Tensor
    reference: Tensor

    def updates(self, model: Critic, sampler: Sampler) -> Iterator[Update]:
        weights, size = next(model.parameters()), sampler.batch_size
        both = torch.cat([_drawn(each, size, weights) for each in (self.reference, self.losers)])
        real, false = model(both + _CRITIC_NOISE * torch.randn_like(both)).chunk(2)
        yield Update(
            loss := (functional.softplus(-real) + functional.softplus(false)).mean()[None], loss
        )
