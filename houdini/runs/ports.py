"""What a task's inputs and outcome mean, in the terms that a library records."""

import numpy as np

from houdini.common.columns import Indices
from houdini.common.encoding import Encoding
from houdini.common.pixels import ImageStack, in_batches
from houdini.common.thinning import thinned
from houdini.language import types
from houdini.language.syntax.printer import show_type
from houdini.library.store.entries import Port
from houdini.runs.model import Model
from houdini.tasks.data.dataset import Dataset
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.spec.task import encodings_of_items, scope_of
from houdini.tasks.tables.table import normalise_name

_BINS = 8
_IMAGES_SAMPLED = 500


def ports_of(dataset: Dataset) -> dict[str, Port]:
    """A port for each variable, image, list, graph and tensor."""
    spec = dataset.cohort.task.spec
    levels = {n: len(e.levels) for n, e in encodings_of_items(spec, dataset.item_encodings).items()}
    ports = {
        name: port(name, declared, declared.kind, (dataset.encodings[name],))
        for name, declared in spec.scalars.items()
    }
    for name, type_ in scope_of(spec, levels).inputs.items():
        input_port = port(
            name, spec.inputs[name], show_type(type_), dataset.item_encodings.get(name, ())
        )
        is_image = types.is_a(types.item_of(type_), "Image")
        ports[name] = (
            input_port.model_copy(update={"look": brightness_histogram(dataset, name)})
            if is_image
            else input_port
        )
    return ports


def port(name: str, declared: Declaration, type_: str, encodings: tuple[Encoding, ...]) -> Port:
    """The port of a declared input or outcome. Its meaning defaults to its name."""
    meaning = normalise_name(declared.meaning or name)
    return Port(
        type=type_,
        meaning=meaning,
        declared=declared.meaning is not None,
        encodings=tuple(encoding.model_copy(update={"name": meaning}) for encoding in encodings),
    )


def brightness_histogram(dataset: Dataset, name: str) -> tuple[float, ...]:
    """The share of training pixels in each bin of brightness."""
    return histogram_of(dataset.images[name].pixels, dataset.images_in(name, dataset.split.train))


def histogram_of(stack: ImageStack, indices: Indices) -> tuple[float, ...]:
    batches = in_batches(stack, thinned(indices, _IMAGES_SAMPLED))
    binned = ((pixels // (256 // _BINS)).ravel() for pixels in batches)
    counts = np.sum([np.bincount(bins, minlength=_BINS) for bins in binned], axis=0)
    return tuple((counts / counts.sum()).round(4).tolist())


def outcome_port(model: Model) -> Port:
    spec = model.task
    return port(spec.outcome_name, spec.target, show_type(model.scope.outcome), (model.outcome,))
