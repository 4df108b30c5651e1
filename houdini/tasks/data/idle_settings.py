"""Notes on the settings of a task that can have no effect on it."""

from collections.abc import Iterator

from houdini.common.choices import DEFAULT_OBJECTIVE, is_robust
from houdini.errors import listing
from houdini.tasks.spec.schema import TaskFile

_FOR_IMAGES = ("backbone", "freeze_backbone", "image_steps", "image_batch_size")
_FOR_EPSILON_ICP = ("penalty", "k")


def idle_settings(spec: TaskFile, environments: int) -> Iterator[str]:
    """A note for each reason that makes some stated settings under `[training]` idle."""
    stated = spec.training.model_dump(exclude_defaults=True)
    for keys, reason in _reasons(spec, environments):
        on = " on the CNN" if keys == _FOR_EPSILON_ICP and spec.images else ""
        if idle := [key for key in keys if stated.pop(key, None) is not None]:
            yield f"Under [training], {listing(idle)} can have no effect{on}, since {reason}."


def _reasons(spec: TaskFile, environments: int) -> Iterator[tuple[tuple[str, ...], str]]:
    objective = spec.training.objective or DEFAULT_OBJECTIVE
    images = [input_ for input_ in spec.inputs.values() if input_.item.name == "Image"]
    if not images:
        yield _FOR_IMAGES, "the task has no images"
    if all(image.visible for image in images):
        yield ("shortcuts",), "the task has no images without labels"
    if objective == "erm":
        yield (*_FOR_EPSILON_ICP, "environment_weight"), "the objective is erm"
    if is_robust(objective) and environments < 2:
        yield ("objective", "penalty"), f"{objective} compares two or more environments"
    if is_robust(objective):
        yield ("k", "environment_weight"), f"the objective is {objective}"
    if objective == DEFAULT_OBJECTIVE and not spec.scalars:
        reason = "the ε-ICP penalty acts on variables, and never on pixels or items"
        yield _FOR_EPSILON_ICP, reason
