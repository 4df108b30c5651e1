"""What a run was made from."""

import platform
from importlib.metadata import version

import tomlkit

from houdini.runs.checkpoints import digest
from houdini.runs.diagnostics import Provenance
from houdini.tasks.data.dataset import Dataset
from houdini.tasks.inputs.image_cache import CachedImages
from houdini.tasks.spec.schema import FORMAT


def data_hash(dataset: Dataset) -> str:
    """A hash of the values as read, which does not depend on the format of the table's file.

    Images that are streamed count by their files' paths, sizes and times.
    """
    cohort = dataset.cohort
    outcome = cohort.outcome
    columns = (*cohort.variables.values(), outcome.column, cohort.environment, *cohort.controls)
    others: list[object] = [column.values for column in outcome.others] or [None]
    items = tuple(column for parts in cohort.components.values() for column in parts)
    shapes = tuple(
        (structure.lengths, structure.neighbours) for structure in cohort.structures.values()
    )
    stacks = (images.pixels for images in dataset.images.values())
    pixels = tuple(
        [file and file.name for file in stack.files] if isinstance(stack, CachedImages) else stack
        for stack in stacks
    )
    bags = (bags.identity() for bags in cohort.bags.values())
    return digest(columns, *others, cohort.groups, dataset.split, items, shapes, pixels, *bags)


def provenance_of(dataset: Dataset, device: str) -> Provenance:
    document = dataset.cohort.task.declared.model_dump(exclude_defaults=True)
    packages = ("houdini-icp", "torch", "numpy", "scipy")
    return Provenance(
        task_file=tomlkit.dumps({"format": FORMAT} | document),
        data_hash=data_hash(dataset),
        versions={"Python": platform.python_version()} | {name: version(name) for name in packages},
        device=device,
    )
