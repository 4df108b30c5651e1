"""A cohort made ready for training: split, with environments and encodings."""

from dataclasses import dataclass, replace

import numpy as np

from houdini.common.columns import Indices
from houdini.common.encoding import Encoding
from houdini.common.progress import SILENT, Progress
from houdini.errors import counted, listing
from houdini.tasks.data.cohort import Cohort, read_cohort
from houdini.tasks.data.environments import Environments, environments_of
from houdini.tasks.data.idle_settings import idle_settings
from houdini.tasks.data.splits import Split, split_rows
from houdini.tasks.inputs.images import Images
from houdini.tasks.spec.task import Task


@dataclass(frozen=True)
class Dataset:
    """A cohort with all that training needs: images, split, environments and encodings."""

    cohort: Cohort
    images: dict[str, Images]
    split: Split
    environments: Environments
    encodings: dict[str, Encoding]
    item_encodings: dict[str, tuple[Encoding, ...]]
    """For each structure that holds no images, one encoding for each component of its items."""
    notes: tuple[str, ...]
    """Messages about everything that was left out, imputed or read leniently."""

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """The training minimum and maximum of each Real variable and structure component."""
        cohort, train = self.cohort, self.split.train
        columns = [column.take(train) for column in cohort.variables.values()]
        for name, components in cohort.components.items():
            columns += [
                column.take(cohort.structures[name].item_indices(train)) for column in components
            ]
        return {
            column.name: (float(np.nanmin(column.values)), float(np.nanmax(column.values)))
            for column in columns
            if column.kind == "Real" and column.known.any()
        }

    def images_in(self, name: str, rows: Indices) -> Indices:
        """The indices of these rows' images in the input `name`, without the missing ones."""
        structure = self.cohort.structures.get(name)
        indices = structure.item_indices(rows) if structure else rows
        return indices[self.images[name].present[indices]]


def load_dataset(task: Task, seed: int, progress: Progress = SILENT) -> Dataset:
    return split_and_encode(read_cohort(task, progress=progress), seed, progress)


def encoded_with(dataset: Dataset, split: Split) -> Dataset:
    """The same rows under another split, with the encodings that its training rows give."""
    cohort = replace(dataset.cohort, table=replace(dataset.cohort.table, notes=[]))
    return replace(split_and_encode(cohort, 0, split=split), environments=dataset.environments)


def split_and_encode(
    cohort: Cohort, seed: int, progress: Progress = SILENT, split: Split | None = None
) -> Dataset:
    split = split or split_rows(cohort, seed)
    notes = []
    encodings = {}
    for name, column in cohort.variables.items():
        encoding = Encoding.fit(column, split.train, name in cohort.task.spec.inputs, cohort.groups)
        encodings[name] = encoding
        numbers = encoding.numbers(column)
        if unseen := int((np.isnan(numbers) & ~column.missing).sum()):
            rows = counted(unseen, "row")
            notes.append(
                f"'{name}' counts as empty in {rows} with a level that training lacks "
                "or has in just one patient."
            )
        for level, nearest in encoding.stand_ins.items():
            if column.levels.index(level) in column.values:
                notes.append(
                    f"Too few training rows have '{name}' at {level}, so it counts as {nearest}."
                )
        if len(np.unique(numbers[split.train])) == 1:
            notes.append(f"'{name}' is the same in every training row, so it can explain nothing.")
    if any(c.missing.any() for c in cohort.variables.values() if c.name in cohort.task.spec.inputs):
        notes.append("For an empty cell, programs get the training mean and a flag.")
    outcome = cohort.outcome.column
    train_values = set(cohort.outcome_in(split.train).values.tolist())
    if absent := [level for index, level in enumerate(outcome.levels) if index not in train_values]:
        notes.append(f"No training row has the outcome {listing(absent)}.")
    images = cohort.read_images(progress)
    for name, column_of_images in images.items():
        structure = cohort.structures.get(name)
        train_indices = structure.item_indices(split.train) if structure else split.train
        if column_of_images.present[train_indices].sum() < 2:
            problem = (
                "fewer than two training rows have an image. Add images, or leave the column out."
            )
            raise cohort.table.error(name, None, problem)
        if empty := int((~column_of_images.present).sum()):
            notes.append(f"'{name}' lacks {counted(empty, 'image')}.")
    item_encodings = {}
    for name, columns in cohort.components.items():
        train_items = cohort.structures[name].item_indices(split.train)
        owners = cohort.groups.repeat(cohort.structures[name].lengths)
        are_fields = bool(cohort.task.spec.inputs[name].fields)
        item_encodings[name] = tuple(
            Encoding.fit_items(column, train_items, owners, are_fields) for column in columns
        )
        for encoding, column in zip(item_encodings[name], columns, strict=True):
            if unseen := int((np.isnan(encoding.numbers(column)) & column.known).sum()):
                notes.append(
                    f"'{column.name}' counts as empty in {counted(unseen, 'item')} with a level "
                    "that training lacks."
                )
    environments = environments_of(cohort, split.train, seed)
    if unused := [environments.names[code] for code in environments.withheld]:
        notes.append(f"These environments count only as pooled rows: {listing(unused)}.")
    notes += idle_settings(cohort.task.spec, len(environments.names) - len(unused))
    notes = [*cohort.table.notes, *notes]  # only now, since reading the images adds to the table's
    return Dataset(cohort, images, split, environments, encodings, item_encodings, tuple(notes))
