"""Training each image's encoder once, so that every candidate shares its outputs."""

from dataclasses import replace
from typing import NamedTuple

from houdini.common.seeds import seed_for
from houdini.library.devices import seeded
from houdini.runs.encoder import with_features
from houdini.runs.model import Model
from houdini.runs.ports import ports_of
from houdini.synthesis.context import RunContext
from houdini.synthesis.perception.by_synthesis import BySynthesis
from houdini.synthesis.perception.discovery import WithoutShortcuts
from houdini.synthesis.perception.end_to_end import FromOutcome
from houdini.synthesis.perception.pretrained import FromLibrary
from houdini.synthesis.perception.protocol import EncoderSource, FittedEncoder
from houdini.synthesis.perception.supervised import FromLabels
from houdini.synthesis.training.data import TrainingData, encode
from houdini.synthesis.transfer.leakage import Fingerprints
from houdini.synthesis.transfer.matching import Matches
from houdini.tasks.data.dataset import Dataset
from houdini.tasks.data.discoveries import with_discovered

ENCODER_SOURCES: dict[str, type[EncoderSource]] = {
    "synthesis": BySynthesis,
    "library": FromLibrary,
    "labels": FromLabels,
    "discovery": WithoutShortcuts,
    "outcome": FromOutcome,
}


class Perception(NamedTuple):
    """The images' encoders, and the data with all the variables that they yield."""

    encoders: dict[str, FittedEncoder]
    dataset: Dataset
    model: Model
    data: TrainingData
    fingerprints: Fingerprints

    @property
    def features(self) -> list[str]:
        """The discovered variables that have had their test for shortcuts."""
        return [
            n for fitted in self.encoders.values() if fitted.check for n in fitted.check.features
        ]


def pretrain_encoders(
    dataset: Dataset, model: Model, data: TrainingData, matches: Matches, context: RunContext
) -> Perception:
    """Train an encoder for each image that becomes variables. Programs read the others."""
    encoders, fingerprints = dict[str, FittedEncoder](), Fingerprints(dataset, model.ports)
    # Labelled images first: the others learn what those and the columns leave unexplained.
    for image in sorted(model.task.images, key=lambda name: not model.task.images[name].visible):
        sources = (
            s(dataset, model, matches, fingerprints, context) for s in ENCODER_SOURCES.values()
        )
        if (source := next((source for source in sources if source.applies(image)), None)) is None:
            continue
        with seeded(seed_for(context.seed, "reader", image), data.device):
            encoders[image] = fitted = source.fit(image, data)
        if fitted.discovered:
            shortcuts = [s.variable for s in fitted.check.shortcuts] if fitted.check else []
            values = fitted.features.double().numpy()
            dataset = with_discovered(dataset, image, fitted.discovered, values, shortcuts)
            model, data = encode(dataset, ports_of(dataset), model.has_image_modules, data.device)
            fingerprints = Fingerprints(dataset, model.ports)
        for name in encoders if fitted.discovered else [image]:
            present, features = dataset.images[name].present, encoders[name].features
            data = replace(data, inputs=with_features(model, data.inputs, name, present, features))
        if not data.inputs.variables[0, dataset.split.non_test].isfinite().all():
            raise source.diverged(image)
    return Perception(encoders, dataset, model, data, fingerprints)
