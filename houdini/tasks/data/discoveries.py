"""Visible variables that a run discovers in an image: when it may, and adding them to the data."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from houdini.common.columns import Column, Floats
from houdini.common.encoding import Encoding
from houdini.tasks.data.cohort import Cohort
from houdini.tasks.data.dataset import Dataset
from houdini.tasks.spec.declaration import Declaration

_FEWEST_IMAGES = 10


def reason_not_to_discover(dataset: Dataset, image: str) -> str | None:
    """Why no variables are sought in an input of unlabelled images, or None if they are."""
    spec = dataset.cohort.task.spec
    search, training, codes = spec.search, spec.training, dataset.environments.usable
    if training.shortcuts == "ignore" or (training.preset == "paper" and not training.shortcuts):
        return 'the task does not ask for it. Set shortcuts = "remove" under [training].'
    if spec.data.environment is None or len(np.unique(codes[codes >= 0])) < 2:
        return "only two or more environments can reveal one. Name a column of sites."
    if spec.structures:
        return "the task has a list, a graph or a tensor, and programs read such inputs themselves."
    if search.sketch or search.program or search.primitives is not None:
        return "the task's sketch, program or primitives say how the image is read."
    if spec.inputs[image].reader:
        return "it is read by synthesis. Leave out `reader`."
    if dataset.cohort.task.has_image_primitives:
        return "your own network can read the image."
    for rows in (dataset.split.train, dataset.split.validation):
        sizes = np.bincount(codes[dataset.images_in(image, rows)] + 1, minlength=2)[1:]
        if sizes.sum() - sizes.max() < _FEWEST_IMAGES:
            return (
                f"it takes {_FEWEST_IMAGES} training images from outside the largest environment, "
                "and as many for validation. Add images."
            )
    return None


def with_discovered(
    dataset: Dataset,
    image: str,
    found: Sequence[Encoding],
    features: Floats,
    shortcuts: Collection[str],
) -> Dataset:
    """The data set as if the image had had these labels, in all but the training rows.

    Those rows shaped the variables, so they must take no part in testing them. `features` are the
    encoder's outputs, for the rows that have an image.
    """
    cohort, task = dataset.cohort, dataset.cohort.task
    visible = {encoding.name: Declaration(type=encoding.kind) for encoding in found}
    declared = task.spec.inputs[image].model_copy(update={"visible": visible})
    spec = task.spec.model_copy(update={"inputs": task.spec.inputs | {image: declared}})
    columns, encodings = dict(cohort.variables), dict(dataset.encodings)
    parts = np.split(features, np.cumsum([encoding.width for encoding in found])[:-1], axis=1)
    for encoding, part in zip(found, parts, strict=True):
        values = np.full(len(cohort), np.nan)
        values[dataset.images[image].present] = encoding.decode(part)
        values[dataset.split.train] = np.nan
        columns[encoding.name] = Column(encoding.name, encoding.kind, values, encoding.levels)
        encodings[encoding.name] = encoding
    cohort = replace(
        cohort,
        task=replace(task, declared=spec),
        variables={name: columns[name] for name in spec.scalars},
        discovered=(*cohort.discovered, *visible),
        shortcuts=(*cohort.shortcuts, *shortcuts),
    )
    return replace(dataset, cohort=cohort, encodings={n: encodings[n] for n in spec.scalars})


def without_tuning_rows(dataset: Dataset) -> Cohort:
    """The cohort with discovered variables only in the test rows. The others shaped them."""
    cohort, is_test = dataset.cohort, np.isin(np.arange(len(dataset.cohort)), dataset.split.test)
    hidden = {
        name: replace(column, values=np.where(is_test, column.values, np.nan))
        for name, column in cohort.variables.items()
        if name in cohort.discovered
    }
    return replace(cohort, variables=cohort.variables | hidden)
