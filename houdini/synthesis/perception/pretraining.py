"""Training each image's encoder once, so that every candidate shares its outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from houdini.causal.shortcuts.records import ImageCheck
from houdini.common.seeds import seed_for
from houdini.language.terms import Term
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
from houdini.synthesis.perception.shared_reader import shared_reader
from houdini.synthesis.perception.supervised import FromLabels
from houdini.synthesis.training.data import TrainingData, encode
from houdini.synthesis.transfer.leakage import Fingerprints
from houdini.synthesis.transfer.matching import Matches
from houdini.tasks.data.dataset import Dataset
from houdini.tasks.data.discoveries import reason_not_to_discover, with_discovered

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
    checks: Mapping[str, ImageCheck]
    rules: Sequence[Term]
    """The formula through which a shared reader learnt its classes, if one did."""

    @property
    def features(self) -> list[str]:
        """The networks' scores that formulas may read, which were not learnt from labels."""
        return [*self.dataset.cohort.pooled] + [
            n for fitted in self.encoders.values() if fitted.check for n in fitted.check.features
        ]


def perceive(
    dataset: Dataset, model: Model, data: TrainingData, matches: Matches, context: RunContext
) -> Perception:
    """Programs are left to read an image with a library's module only if it has no shortcut."""
    unlabelled = (name for name, image in model.task.images.items() if not image.visible)
    checks: Mapping[str, ImageCheck] = {}
    if model.has_image_modules and any(not reason_not_to_discover(dataset, n) for n in unlabelled):
        afresh = encode(dataset, model.ports, False, data.device)
        sought = _with_encoders(dataset, *afresh, matches, context)
        if any(check.finding != "none" for check in sought.checks.values()):
            return sought
        checks = {n: c.model_copy(update={"features": []}) for n, c in sought.checks.items()}
    perception = _with_encoders(dataset, model, data, matches, context)
    return perception._replace(checks={**checks, **perception.checks})


def _with_encoders(
    dataset: Dataset, model: Model, data: TrainingData, matches: Matches, context: RunContext
) -> Perception:
    """Train an encoder for each image that becomes variables. Programs read the others."""
    encoders, fingerprints = dict[str, FittedEncoder](), Fingerprints(dataset, model.ports)
    with seeded(seed_for(context.seed, "shared reader"), data.device):
        shared, rules = shared_reader(dataset, model, data, context)
    # Labelled images first: the others learn what those and the columns leave unexplained.
    for image in sorted(model.task.images, key=lambda name: not model.task.images[name].visible):
        sources = (
            s(dataset, model, matches, fingerprints, context) for s in ENCODER_SOURCES.values()
        )
        source = next((source for source in sources if source.applies(image)), None)
        if image in shared:
            encoders[image] = fitted = shared[image]
        elif source:
            with seeded(seed_for(context.seed, "reader", image), data.device):
                encoders[image] = fitted = source.fit(image, data)
        else:
            continue
        if fitted.discovered:
            shortcuts = [s.variable for s in fitted.check.shortcuts] if fitted.check else []
            values = fitted.features.double().numpy()
            dataset = with_discovered(dataset, image, fitted.discovered, values, shortcuts)
            model, data = encode(dataset, ports_of(dataset), model.has_image_modules, data.device)
            fingerprints = Fingerprints(dataset, model.ports)
        for name in encoders if fitted.discovered else [image]:
            present, features = dataset.images[name].present, encoders[name].features
            data = replace(data, inputs=with_features(model, data.inputs, name, present, features))
        if source and not data.inputs.variables[0, dataset.split.non_test].isfinite().all():
            raise source.diverged(image)
    checks = {image: fitted.check for image, fitted in encoders.items() if fitted.check}
    model = model.model_copy(update={"shared_reader": tuple(shared)})
    return Perception(encoders, dataset, model, data, fingerprints, checks, rules)
