"""Training each image's encoder once, so that every candidate shares its outputs."""

from dataclasses import replace

from houdini.common.seeds import seed_for
from houdini.errors import HoudiniError
from houdini.library.devices import seeded
from houdini.runs.encoder import with_features
from houdini.runs.model import Model
from houdini.synthesis.context import RunContext
from houdini.synthesis.perception.end_to_end import FromOutcome
from houdini.synthesis.perception.pretrained import FromLibrary
from houdini.synthesis.perception.protocol import EncoderSource, FittedEncoder
from houdini.synthesis.perception.supervised import FromLabels
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.transfer.leakage import Fingerprints
from houdini.synthesis.transfer.matching import Matches
from houdini.tasks.data.dataset import Dataset

ENCODER_SOURCES: dict[str, type[EncoderSource]] = {
    "library": FromLibrary,
    "labels": FromLabels,
    "outcome": FromOutcome,
}


def pretrain_encoders(
    dataset: Dataset,
    model: Model,
    data: TrainingData,
    matches: Matches,
    fingerprints: Fingerprints,
    context: RunContext,
) -> tuple[dict[str, FittedEncoder], TrainingData]:
    """An encoder for each image that becomes variables, and the data with those filled in."""
    sources = [s(dataset, model, matches, fingerprints, context) for s in ENCODER_SOURCES.values()]
    encoders = {}
    # Labelled images first: the others learn what those and the columns leave unexplained.
    for image in sorted(model.scope.visible, key=lambda name: not model.task.images[name].visible):
        source = next(source for source in sources if source.applies(image))
        with seeded(seed_for(context.seed, "reader", image), data.device):
            encoders[image] = source.fit(image, data)
        present, features = dataset.images[image].present, encoders[image].features
        data = replace(data, inputs=with_features(model, data.inputs, image, present, features))
        if not data.inputs.variables[0, dataset.split.non_test].isfinite().all():
            raise HoudiniError(
                f"{context.task.path}: the CNN for '{image}' diverged. Check its labels for "
                "extreme values, or lower learning_rate under [training]."
            )
    return encoders, data
