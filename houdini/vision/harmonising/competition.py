"""Rounds in which experts learn from the images that they won, and compete for them again."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from houdini.common.pixels import images_per_batch
from houdini.common.seeds import seed_for
from houdini.library.devices import on_device, seeded
from houdini.library.generative.autoencoders import shrunk
from houdini.library.generative.experts import Expert, Harmoniser
from houdini.synthesis.training.objectives import Sampler
from houdini.synthesis.training.resumable import Fitter
from houdini.vision.harmonising.groups import (
    FEWEST_IN_A_GROUP,
    UNCHANGED,
    first_groups,
    start_expert,
    summaries,
)
from houdini.vision.harmonising.objectives import MatchReference, TellApart

# Each round's steps and learning rate. The first is short, so that like experts merge early.
_ROUNDS = ((20, 0.002), (120, 0.003), (200, 0.003))
_BATCH = 32
_CRITIC_STEPS, _CRITIC_RATE = 150, 0.003
# Two experts do one job if they differ by less than this share of what one of them changes.
_SAME_JOB = 0.5


def fit_harmoniser(reference: Tensor, new: Tensor, most: int, fitter: Fitter) -> Harmoniser:
    """At most that many experts, from images in bytes. It has none if no image seems changed."""
    shape, typical = tuple(new.shape[1:]), reference.mean(dim=0, dtype=torch.float32) / 255
    reference_summaries, new_summaries = (
        np.vstack(
            [summaries(batch / 255, typical) for batch in images.split(images_per_batch(shape))]
        )
        for images in (reference, new)
    )
    groups = torch.from_numpy(first_groups(reference_summaries, new_summaries, most, fitter.seed))
    with seeded(seed_for(fitter.seed, "experts")):
        harmoniser = Harmoniser(shape, int(groups.max()) + 1)
    groups = _without_idle(harmoniser, groups)
    for index, expert in enumerate(harmoniser.experts):
        assert isinstance(expert, Expert)
        start_expert(expert, new[groups == index], reference)
    small_reference = _bytes(shrunk(reference / 255, harmoniser.critic.size))
    for number, (steps, rate) in enumerate(_ROUNDS, start=1):
        groups = _without_idle(harmoniser, groups)
        if not (count := len(harmoniser.experts)):
            break
        stage, rows = f"Round {number} of {len(_ROUNDS)}", torch.arange(len(new))
        sampler = Sampler(rows, _BATCH, [rows[groups == index] for index in range(count)])
        objective = MatchReference(new, reference)
        fitter.fit(f"{stage}: the experts", harmoniser.experts, objective, sampler, rate, steps)

        outputs = _outputs(harmoniser, new, fitter.device)
        kept = _merged(outputs, groups)
        outputs, groups = outputs[[*kept, UNCHANGED]], _keeping(harmoniser, groups, kept)
        has_lost = torch.arange(len(outputs))[:, None] != groups % len(outputs)
        spoilt = _spoilt(harmoniser, reference[: len(new) // 4], outputs, groups, fitter.device)
        if not len(losers := torch.cat([outputs[has_lost], *spoilt])):
            break
        critic, judged = harmoniser.critic, TellApart(losers, small_reference)
        fitter.fit(f"{stage}: the critic", critic, judged, sampler, _CRITIC_RATE, _CRITIC_STEPS)
        with torch.no_grad(), on_device(critic, fitter.device):
            batches = outputs.flatten(0, 1).split(images_per_batch(outputs.shape))
            scores = torch.cat([critic(batch.to(fitter.device) / 255).cpu() for batch in batches])
        winners = scores.view(len(outputs), -1).argmax(dim=0)
        groups = winners.masked_fill(winners == len(kept), UNCHANGED)
    return harmoniser.eval()


def _bytes(pixels: Tensor) -> Tensor:
    return (255 * pixels).round().byte().cpu()


@torch.no_grad()
def _outputs(harmoniser: Harmoniser, new: Tensor, device: torch.device) -> Tensor:
    """`[experts + 1, images, ...]` in bytes, at the critic's size."""
    parts, size = [], harmoniser.critic.size
    with on_device(harmoniser, device):
        for batch in new.split(images_per_batch(new.shape)):
            outputs = harmoniser.outputs(batch.to(device) / 255)
            parts.append(torch.stack([_bytes(shrunk(output, size)) for output in outputs]))
    return torch.cat(parts, dim=1)


def _spoilt(
    harmoniser: Harmoniser, reference: Tensor, outputs: Tensor, groups: Tensor, device: torch.device
) -> Iterator[Tensor]:
    """Reference images after each expert that changes them nearly as much as it does its own.

    From these the critic learns that an image which needs no expert is best left as it is.
    """
    *changed, clean = _outputs(harmoniser, reference, device)
    for index, images in enumerate(changed):
        own = outputs[[index, UNCHANGED]][:, groups == index].float()
        if (images.float() - clean).abs().mean() > _SAME_JOB * (own[0] - own[1]).abs().mean():
            yield images


def _merged(outputs: Tensor, groups: Tensor) -> list[int]:
    """The experts that do a job of their own. The others' images change group, in place."""
    kept = list(range(len(outputs) - 1))
    for index in sorted(kept, key=lambda index: int((groups == index).sum())):
        own = nn.functional.avg_pool3d(outputs[:, groups == index].float(), (1, 2, 2))
        gaps = (own - own[index]).square().flatten(1).mean(dim=1).sqrt()
        others = [other for other in kept if other != index]
        nearest = min(others, key=lambda other: float(gaps[other]), default=UNCHANGED)
        if gaps[nearest] < _SAME_JOB * gaps[UNCHANGED]:
            groups[groups == index] = nearest
            kept.remove(index)
    return kept


def _without_idle(harmoniser: Harmoniser, groups: Tensor) -> Tensor:
    busy = [n for n in range(len(harmoniser.experts)) if (groups == n).sum() >= FEWEST_IN_A_GROUP]
    return _keeping(harmoniser, groups, busy)


def _keeping(harmoniser: Harmoniser, groups: Tensor, kept: list[int]) -> Tensor:
    """Drop the other experts, and number the groups anew."""
    numbers = torch.full((len(harmoniser.experts) + 1,), UNCHANGED)
    numbers[kept] = torch.arange(len(kept))
    harmoniser.experts = nn.ModuleList(harmoniser.experts[index] for index in kept)
    return numbers[groups]
