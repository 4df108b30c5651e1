"""Concepts inside a CNN, ranked by their effect on the prediction (Harradon et al., 2018)."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from torch import Tensor
from torch.nn import functional

from houdini.causal.shortcuts.directions import Direction
from houdini.causal.shortcuts.readings import Readings
from houdini.causal.study import Study
from houdini.common.columns import Indices
from houdini.common.pixels import working_size
from houdini.common.progress import SILENT, Progress
from houdini.common.seeds import seed_for
from houdini.library.devices import seeded
from houdini.library.generative.autoencoders import ConceptCoder, shrunk
from houdini.synthesis.training.objectives import ModelObjective, Sampler, Update
from houdini.synthesis.training.resumable import Fitter
from houdini.vision.explaining.image_model import change
from houdini.vision.explaining.records import Concept, Concepts, ExplainedRow, HeatMap
from houdini.vision.explaining.splicing import Pass, Splice
from houdini.vision.pictures import heat_map, picture

_RATE, _MOST_STEPS, _FEWEST_STEPS, _EPOCHS = 0.005, 600, 200, 20
_DEEP_WEIGHT, _SPARSITY, _SMOOTHNESS = 5.0, 0.3, 0.02
_EXAMPLES, _CONCEPTS_A_ROW = 8, 4
_GROUPING_IMAGES, _SAME_CONCEPT = 1000, 0.7
_TYPICAL_IMAGES, _PATH_STEPS, _HEAT_CELLS = 256, 8, 32 * 32


@dataclass(frozen=True)
class _Faithful(ModelObjective[ConceptCoder]):
    """Keeps the layer's maps and, above all, the CNN's outputs, with a sparse and smooth code."""

    splice: Splice
    rows: Indices
    scores: Tensor
    """The CNN's own outputs for those rows."""

    def updates(self, model: ConceptCoder, sampler: Sampler) -> Iterator[Update]:
        batch, terms = sampler.pooled(), list[Tensor]()

        def autoencoded(maps: Tensor) -> Tensor:
            restored = model.decode(code := model.encode(maps))
            roughness = sum(code.diff(dim=axis).abs().sum() for axis in (2, 3)) / code.numel()
            shallow = ((restored - maps) / model.scale).square().mean()
            terms.append(shallow + _SPARSITY * code.mean() + _SMOOTHNESS * roughness)
            return restored

        scores = self.splice.run(self.rows[batch.numpy()], autoencoded).scores
        deep = (scores - self.scores[batch]).square().sum(dim=1).mean()
        loss = terms[0] + _DEEP_WEIGHT * deep / (self.scores.var(dim=0).sum() + 1e-9)
        yield Update(loss[None], loss[None])


@dataclass(frozen=True)
class _Interventions:
    """What switching off each concept does, in some rows."""

    rows: Indices
    levels: Tensor
    """`[rows, concepts]`: the mean activations."""
    original: Tensor
    spliced: Tensor
    without: Tensor
    """`[concepts, rows, width]`: the predictions with one concept at zero."""

    @property
    def sizes(self) -> Tensor:
        """`[concepts, rows]`."""
        return change(self.spliced, self.without)


def explain_by_concepts(
    splice: Splice,
    train: Indices,
    held_out: Indices,
    chosen: Indices,
    count: int,
    fitter: Fitter,
    study: Study | None,
    alpha: float,
) -> Concepts:
    """Learn `count` concepts on the `train` rows, and measure their effects on the `held_out` ones.

    `study` has those rows' outcomes and environments, if they are known.
    """
    model, coder = splice.model, _fitted(splice, train, count, fitter).to(fitter.device)
    members = _distinct(splice, coder, train[:_GROUPING_IMAGES])
    fitter.progress.start("Switching off each concept", len(members))
    found = _intervene(splice, coder, members, held_out, fitter.progress)
    order = found.sizes.mean(dim=1).argsort(descending=True).tolist()
    typical = model.pixels(train[:_TYPICAL_IMAGES]).mean(dim=0)

    def heat(source: _Interventions, position: int, index: int) -> HeatMap:
        row = source.rows[[position]]
        values = _attribution(splice, coder, row, members[index], typical)
        return HeatMap(
            place=model.table.where(row.tolist()),
            concept=order.index(index) + 1,
            effect=float(source.sizes[index, position]),
            values=values.double().round(decimals=2).tolist(),
            picture=heat_map(model.pixels(row)[0], values),
        )

    p_values = _p_values(found, study) if study else [None] * len(members)
    ranked = [
        Concept(
            number=number,
            effect=float(found.sizes[index].mean()),
            signed_effect=float((found.spliced - found.without[index])[:, -1].mean()),
            p_value=(p_value := p_values[index]),
            is_unstable=p_value is not None and p_value <= alpha / len(order),
            examples=[
                heat(found, at, index)
                for at in found.sizes[index].argsort(descending=True)[:_EXAMPLES].tolist()
            ],
        )
        for number, index in enumerate(order, start=1)
    ]
    shown = _intervene(splice, coder, members, chosen, SILENT)

    def strongest(position: int) -> list[int]:
        return sorted(order, key=lambda index: -float(shown.sizes[index, position]))

    rows = [
        ExplainedRow(
            place=model.table.where([row]),
            picture=picture(model.pixels(chosen[[at]])[0]),
            prediction=model.describe(shown.original[at]),
            concepts=[heat(shown, at, index) for index in strongest(at)[:_CONCEPTS_A_ROW]],
        )
        for at, row in enumerate(chosen.tolist())
    ]
    agreement = model.agreement(found.original, found.spliced)
    return Concepts(layer=splice.name, agreement=agreement, ranked=ranked, rows=rows)


def _fitted(splice: Splice, rows: Indices, count: int, fitter: Fitter) -> ConceptCoder:
    batches, size = splice.model.batches(rows), min(64, splice.model.batch_size)
    with torch.no_grad(), seeded(seed_for(fitter.seed, "concepts")):
        scores = torch.cat([splice.run(batch).scores for batch in batches])
        coder = ConceptCoder(splice.run(batches[0]).maps.cpu(), count)
    steps = min(_MOST_STEPS, max(_FEWEST_STEPS, _EPOCHS * len(rows) // size))
    objective, sampler = _Faithful(splice, rows, scores), Sampler(torch.arange(len(rows)), size)
    fitter.of(count).fit("Finding concepts", coder, objective, sampler, _RATE, steps)
    return coder


def _levels(coder: ConceptCoder, passes: Iterable[Pass]) -> Tensor:
    return torch.cat([coder.encode(each.maps).mean(dim=(2, 3)) for each in passes]).cpu()


@torch.no_grad()
def _distinct(splice: Splice, coder: ConceptCoder, rows: Indices) -> Tensor:
    """`[concepts, channels]`: the code's channels, with those that fire together as one concept.

    Switched off one at a time, such channels would hide each other's effect.
    """
    levels = _levels(coder, map(splice.run, splice.model.batches(rows)))
    varies, labels = levels.std(dim=0) > 0, torch.zeros(levels.shape[1], dtype=torch.int32)
    if varies.sum() > 1:
        tree = linkage(levels[:, varies].T.double().numpy(), "average", "correlation")
        labels[varies] = torch.from_numpy(fcluster(tree, 1 - _SAME_CONCEPT, "distance"))
    return labels == torch.arange(min(1, int(labels.max())), int(labels.max()) + 1)[:, None]


@torch.no_grad()
def _intervene(
    splice: Splice, coder: ConceptCoder, members: Tensor, rows: Indices, progress: Progress
) -> _Interventions:
    batches = splice.model.batches(rows)
    original = list(map(splice.run, batches))

    def predictions(kept: Tensor) -> Tensor:
        def edit(maps: Tensor) -> Tensor:
            return coder.decode(kept[:, None, None].to(maps) * coder.encode(maps))

        passes = [splice.run(batch, edit).predictions for batch in batches]
        progress.advance(not kept.all())
        return torch.cat(passes)

    return _Interventions(
        rows,
        _levels(coder, original) @ members.T.float(),
        torch.cat([each.predictions for each in original]),
        predictions(torch.ones(members.shape[1])),
        torch.stack([predictions(~channels) for channels in members]),
    )


def _attribution(
    splice: Splice, coder: ConceptCoder, row: Indices, channels: Tensor, typical: Tensor
) -> Tensor:
    """From 0 to 1, how much each part of the image raises a concept, by integrated gradients.

    The concept's own map would not do: a cell of it can respond to pixels that are far from it.
    """
    difference = splice.model.pixels(row) - typical
    shares = (torch.arange(_PATH_STEPS) + 0.5)[:, None, None, None] / _PATH_STEPS
    path = (typical + shares * difference).requires_grad_()
    code = coder.encode(splice.run(row.repeat(_PATH_STEPS), pixels=path).maps)
    (gradients,) = torch.autograd.grad(code[:, channels].square().sum(), path)
    raised = (gradients.mean(dim=0) * difference).sum(dim=1)
    coarse = shrunk(raised[None], working_size(typical.shape, _HEAT_CELLS))
    heat = functional.avg_pool2d(coarse, 3, 1, 1, count_include_pad=False)[0, 0].relu()
    return heat / heat.max().clamp(min=1e-12)


def _p_values(found: _Interventions, study: Study) -> list[float | None]:
    """Each concept's mean activation gets the test that a run gives a possible shortcut."""
    features = torch.cat([found.levels, found.original[:, -1:]], dim=1)
    readings = Readings(study, features.double().numpy())
    *concepts, prediction = (Direction(axis, 0.0) for axis in np.eye(features.shape[1]))
    tests = (readings.instability(concept, [prediction]) for concept in concepts)
    return [evidence.p_value if evidence.strongest.dof else None for evidence in tests]
