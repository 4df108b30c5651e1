"""Concepts inside a CNN, ranked by their effect on the prediction (Harradon et al., 2018)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from houdini.causal.shortcuts.directions import Direction
from houdini.causal.shortcuts.readings import Readings
from houdini.causal.study import Study
from houdini.common.columns import Indices
from houdini.common.seeds import seed_for
from houdini.library.devices import seeded
from houdini.library.generative.autoencoders import ConceptCoder
from houdini.runs.vision.explanation import Concept, Concepts, ExplainedRow, HeatMap
from houdini.synthesis.training.objectives import ModelObjective, Sampler, Update
from houdini.synthesis.training.resumable import Fitter
from houdini.vision.explaining.image_model import change
from houdini.vision.explaining.splicing import Splice
from houdini.vision.pictures import heat_map, picture

_RATE, _MOST_STEPS, _FEWEST_STEPS, _EPOCHS = 0.01, 1000, 200, 20
_DEEP_WEIGHT, _SPARSITY, _SMOOTHNESS = 5.0, 0.3, 0.02
_EXAMPLES, _CONCEPTS_A_ROW = 8, 4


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
            # In units of each concept's own size, or shrinking the code would pass for sparsity.
            code = code / (code.square().mean(dim=(0, 2, 3), keepdim=True) + 1e-4).sqrt()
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
    codes: Tensor
    """`[rows, concepts, height, width]`."""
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
    fitter.progress.start("Switching off each concept", count)
    found = _intervene(splice, coder, held_out, fitter)
    live = found.codes.amax(dim=(0, 2, 3)) > 0
    order = [i for i in found.sizes.mean(dim=1).argsort(descending=True).tolist() if live[i]]
    brightest = found.codes.amax(dim=(2, 3)).quantile(0.99, dim=0).clamp(min=1e-9)

    def heat(source: _Interventions, position: int, index: int) -> HeatMap:
        row, values = source.rows[[position]], source.codes[position, index] / brightest[index]
        return HeatMap(
            place=model.table.where(row.tolist()),
            concept=order.index(index) + 1,
            effect=float(source.sizes[index, position]),
            values=values.double().round(decimals=3).tolist(),
            picture=heat_map(model.pixels(row)[0], values.clamp(max=1)),
        )

    p_values = _p_values(found, study) if study else [None] * count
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
    shown = _intervene(splice, coder, chosen, Fitter())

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


@torch.no_grad()
def _intervene(
    splice: Splice, coder: ConceptCoder, rows: Indices, fitter: Fitter
) -> _Interventions:
    batches = splice.model.batches(rows)
    original = [splice.run(batch) for batch in batches]
    codes = [coder.encode(each.maps) for each in original]

    def predictions(switched_off: Sequence[int]) -> Tensor:
        kept = torch.ones(codes[0].shape[1], 1, 1, device=codes[0].device)
        kept[[*switched_off]] = 0
        passes = [
            splice.run(b, lambda maps: coder.decode(kept * coder.encode(maps))) for b in batches
        ]
        fitter.progress.advance(len(switched_off))
        return torch.cat([each.predictions for each in passes])

    return _Interventions(
        rows,
        torch.cat(codes).cpu(),
        torch.cat([each.predictions for each in original]),
        predictions([]),
        torch.stack([predictions([index]) for index in range(codes[0].shape[1])]),
    )


def _p_values(found: _Interventions, study: Study) -> list[float | None]:
    """Each concept's mean activation gets the test that a run gives a possible shortcut."""
    features = torch.cat([found.codes.mean(dim=(2, 3)), found.original[:, -1:]], dim=1)
    readings = Readings(study, features.double().numpy())
    *concepts, prediction = (Direction(axis, 0.0) for axis in np.eye(features.shape[1]))
    tests = (readings.instability(concept, [prediction]) for concept in concepts)
    return [evidence.p_value if evidence.strongest.dof else None for evidence in tests]
