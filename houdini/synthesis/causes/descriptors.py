"""Many plain numbers for each row of a structured input, which show what else it could explain."""

import numpy as np

from houdini.common.columns import Floats
from houdini.common.pixels import ImageStack, in_batches
from houdini.common.ragged import Lists
from houdini.tasks.data.cohort import Cohort

_MOST_COMPONENTS, _MOST_CURVED, _THUMBNAIL_SIDE = 2000, 20, 8


def descriptors(cohort: Cohort, name: str) -> Floats:
    """`[descriptors, rows]`: totals and extremes of the items, of curves and of their products."""
    structure, lists = cohort.structures[name], Lists(cohort.structures[name].lengths)
    values = _components(cohort, name)
    if cohort.task.spec.inputs[name].kind == "Tensor":
        return np.vstack([values, values[:_MOST_CURVED] ** 2])
    if name in cohort.of_bags:
        own = np.array([cohort.variables[variable].values for variable in cohort.of_bags[name]])
        shares = own[[n.startswith("share") for n in cohort.of_bags[name]]]
        ratios = np.vstack(list(shares[:, None] / (shares[:, None] + shares + 1e-3)))
        return np.vstack([own, np.sqrt(shares), shares**2, ratios, lists.mean(values)])
    few = values[:_MOST_CURVED]
    cuts = np.quantile(few, [0.1, 0.25, 0.5, 0.75, 0.9], axis=1)[..., None]
    products = few[:6, None] * few[None, :6]
    items = [values, np.vstack(list(few > cuts)), few**2, np.vstack(list(products))]
    if structure.neighbours is None:
        steps = (few - lists.previous(few)) * lists.follows()
        items += [steps, np.abs(steps), steps > 0]
    else:
        degrees = np.array([len(each) for each in structure.neighbours], dtype=np.intp)
        ends = np.concatenate([[], *structure.neighbours]).astype(np.intp)
        around = Lists(degrees).sum(few[:, ends + lists.starts[lists.rows].repeat(degrees)])
        items += [degrees[None], degrees[None] ** 2, around, around * few]
    every = np.vstack(items).astype(float)
    ends_and_extremes = (
        f(few) for f in (lists.first, lists.last, lists.max, lists.min, lists.spread)
    )
    return np.vstack([lists.count(), lists.mean(every), lists.sum(every), *ends_and_extremes])


def _components(cohort: Cohort, name: str) -> Floats:
    """`[components, items]`, standardised, with 0 for a missing value."""
    if name not in cohort.components:
        rows = list(
            _thumbnails(cohort.read_images()[name].pixels, len(cohort.structures[name].items))
        )
    else:
        rows = []
        for column in cohort.components[name][:_MOST_COMPONENTS]:
            levels = range(min(len(column.levels), _MOST_CURVED))
            rows += [column.values == level for level in levels] or [column.values]
    values = np.array(rows, dtype=float)
    values -= np.nanmean(values, axis=1, keepdims=True)
    standardised: Floats = np.nan_to_num(values / np.nanstd(values, axis=1, keepdims=True))
    return standardised


def _thumbnails(pixels: ImageStack, count: int) -> Floats:
    """`[patches, images]`: the mean of each patch in each channel."""
    parts = []
    for batch in in_batches(pixels, np.arange(count)):
        sums = batch.astype(np.float32)
        for axis in (2, 3):
            starts = np.unique(np.arange(_THUMBNAIL_SIDE) * batch.shape[axis] // _THUMBNAIL_SIDE)
            sums = np.add.reduceat(sums, starts, axis=axis)
        parts.append(sums.reshape(len(batch), -1))
    return np.vstack(parts).T.astype(float)
