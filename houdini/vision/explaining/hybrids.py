"""Counterfactual hybrids: two images, mixed within a generator (Besserve et al., 2020)."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from sklearn.decomposition import NMF
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor
from torch.nn import functional

from houdini.common.columns import Indices
from houdini.common.pixels import ImageStack, in_batches
from houdini.common.seeds import seed_for
from houdini.library.devices import seeded
from houdini.library.generative.autoencoders import Generator
from houdini.synthesis.training.generators import fit_generators
from houdini.synthesis.training.resumable import Fitter
from houdini.vision.explaining.image_model import ImageModel, change
from houdini.vision.explaining.records import Generated, GeneratorModule, Hybrid, Hybrids
from houdini.vision.pictures import heat_map, picture

_LATENTS, _CHANNELS = 24, 256
_PRECISION, _MOST_STEPS = 400, 2500
_SPARSITY = 0.01  # without it, most channels act on the whole image
_PAIRS, _SMOOTHING, _QUANTILE = 64, 5, 0.75
_EXAMPLES = 8


@dataclass(frozen=True)
class ModularGenerator:
    """A generator, with its hidden channels grouped by where in the image they act."""

    generator: Generator
    modules: Tensor
    """`[modules, channels]`: whether each holds the channel."""
    influences: Tensor
    """`[channels, height, width]`: the mean change in each pixel when the channel is swapped."""

    @torch.no_grad()
    def draw(self, original: Tensor, donor: Tensor, swapped: Tensor) -> Tensor:
        """The images of `original` activations, with the `swapped` channels of the donor's."""
        return self.generator.pixels(self.generator.render(donor.where(swapped, original)))


@torch.no_grad()
def activations(generator: Generator, stack: ImageStack, rows: Indices) -> Tensor:
    """`[rows, channels]`: the hidden layer when the generator draws these images."""
    flat = [generator.flat(torch.from_numpy(pixels) / 255) for pixels in in_batches(stack, rows)]
    hidden: Tensor = generator.hidden(generator.encode(torch.cat(flat)))
    return hidden


def fit_modules(stack: ImageStack, rows: Indices, count: int, fitter: Fitter) -> ModularGenerator:
    """Train a generator on these images, and group its channels into at most `count` modules."""
    with seeded(seed_for(fitter.seed, "generator")):
        generator = Generator(tuple(stack.shape[1:]), _LATENTS, _CHANNELS)
    stage = "Training a generator"
    fit_generators(
        stage,
        [generator],
        stack,
        [rows],
        fitter,
        precision=_PRECISION,
        most_steps=_MOST_STEPS,
        sparsity=_SPARSITY,
    )
    hidden = activations(generator.requires_grad_(False), stack, rows[:_PAIRS])
    base, donor = generator.render(hidden), hidden.roll(1, dims=0)
    changes = [
        (generator.render(donor.where(one, hidden)) - base).abs().mean(dim=0)
        for one in torch.eye(_CHANNELS, dtype=torch.bool)
    ]
    influences = torch.stack(changes).unflatten(1, (-1, *generator.size)).mean(dim=1)
    smooth = functional.avg_pool2d(influences, _SMOOTHING, 1, _SMOOTHING // 2).flatten(1)
    regions = (smooth > smooth.quantile(_QUANTILE, dim=1, keepdim=True)).double().numpy()
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        factors = NMF(min(count, regions.shape[1]), init="nndsvda", max_iter=500, random_state=0)
        weights = factors.fit_transform(regions) * np.linalg.norm(factors.components_, axis=1)
    modules = torch.from_numpy(
        (weights.argmax(axis=1) == np.arange(count)[:, None]) & regions.any(axis=1)
    )
    return ModularGenerator(generator, modules[modules.any(dim=1)], influences)


@torch.no_grad()
def explain_by_hybrids(
    model: ImageModel, found: ModularGenerator, held_out: Indices, chosen: Indices
) -> Hybrids:
    """Swap each module between the `held_out` rows. Any `chosen` ones are the examples."""
    rows = np.r_[chosen, held_out]
    hidden = activations(found.generator, model.images[model.image].pixels, rows)
    donors, measured = torch.arange(len(rows)).roll(1), slice(len(chosen), None)

    def draw(positions: Indices | list[int], swapped: Tensor) -> Tensor:
        return found.draw(hidden[positions], hidden[donors[positions]], swapped)

    def predictions(swapped: Tensor) -> Tensor:
        batches = model.batches(np.arange(len(rows)))
        return torch.cat([model.predict(rows[at], draw(at, swapped)) for at in batches])

    def generated(position: int, swapped: Tensor) -> Generated:
        pixels = draw([position], swapped)
        prediction = model.describe(model.predict(rows[[position]], pixels)[0])
        return Generated(picture=picture(pixels[0]), prediction=prediction)

    none = torch.zeros(_CHANNELS, dtype=torch.bool)
    redrawn, typical = predictions(none), draw(np.arange(min(len(rows), _PAIRS)), none).mean(dim=0)
    effects = [(change(redrawn, predictions(module)), module) for module in found.modules]
    effects.sort(key=lambda pair: -float(pair[0][measured].mean()))
    ranked = []
    for number, (sizes, module) in enumerate(effects, start=1):
        influence = found.influences[module].sum(dim=0)
        shown = range(len(chosen)) or sizes.argsort(descending=True).tolist()
        examples = [
            Hybrid(
                place=model.table.where([rows[at]]),
                original=generated(at, none),
                donor=generated(at, ~none),
                hybrid=generated(at, module),
            )
            for at in shown[:_EXAMPLES]
        ]
        ranked.append(
            GeneratorModule(
                number=number,
                channels=int(module.sum()),
                influence=heat_map(typical, influence / influence.max()),
                effect=float(sizes[measured].mean()),
                examples=examples,
            )
        )
    original = torch.cat([model.predict(batch) for batch in model.batches(held_out)])
    return Hybrids(agreement=model.agreement(original, redrawn[measured]), ranked=ranked)
