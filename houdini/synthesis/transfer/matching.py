"""Which of a library's modules fit a task: by their types, and by what their inputs mean.

The modules that fit are read into memory, so the library may change while a run goes on.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.torch import load

from houdini.common.encoding import Encoding
from houdini.common.progress import Progress
from houdini.errors import HoudiniError, listing
from houdini.language import types
from houdini.language.syntax.parser import parse_type
from houdini.language.terms import MODULE, module_name
from houdini.library.store.entries import Entry, Port
from houdini.library.store.folder import Store
from houdini.library.store.row_hashes import SEEN
from houdini.library.trained import TrainedModule
from houdini.runs.migrations import with_keyed_hashes
from houdini.tasks.inputs.columns import level_key
from houdini.tasks.spec.declaration import SCALARS
from houdini.tasks.spec.schema import TaskFile
from houdini.tasks.spec.task import Task

_MOST_HISTOGRAM_DISTANCE = 0.25  # the share of pixels that would have to change their bin
_MOST_SHIFT = 2  # in the standard deviations that the module was trained on
_MOST_STRETCH = 5
_MOST_UNKNOWN_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class ModuleMatch:
    """A library's module that fits the task."""

    name: str
    entry: Entry
    module: TrainedModule
    sources: Mapping[str, tuple[str, ...]]
    """For each of its inputs, those of the task that could be it, the likeliest first."""

    @property
    def training_hashes(self) -> NDArray[np.int64]:
        """The hashes of the rows that it was trained on."""
        weights = self.module.weights
        return weights[SEEN].numpy() if SEEN in weights else np.zeros(0, np.int64)


@dataclass(frozen=True)
class Matches:
    """A library's modules, sorted by whether they fit a task. Empty without a library."""

    path: Path | None = None
    entries: Mapping[str, Entry] = field(default_factory=dict)
    modules: Sequence[ModuleMatch] = ()
    passed_over: Mapping[str, str] = field(default_factory=dict)
    """The modules whose types fit and that cannot be used, each with the reason."""
    problems: Sequence[str] = ()
    """What is wrong with the modules that cannot be read."""

    def can_read_unlabelled_images(self, spec: TaskFile) -> bool:
        """Whether some module can read an image that has no visible variables."""
        readers = (match for match in self.modules if not match.entry.architecture.is_harmoniser)
        read = {name for match in readers for names in match.sources.values() for name in names}
        return any(name in read and not image.visible for name, image in spec.images.items())


def match_library(
    store: Store | None, task: Task, ports: Mapping[str, Port], progress: Progress
) -> Matches:
    """Open the modules that fit. One that the task's sketch calls must be among them."""
    if store is None:
        return Matches()
    contents, modules, passed_over = store.contents(), {}, dict[str, str]()
    for problem in contents.problems:
        progress.note(problem)
    for seen in _as_they_can_look(ports, contents.entries.values()):
        for name in (name for name in contents.entries if name not in modules):
            try:
                if _sources(contents.entries[name], seen) is not None and (
                    match := _open(store, name, seen)
                ):
                    modules[name] = match
                    passed_over.pop(name, None)
            except (HoudiniError, SafetensorError) as error:
                passed_over.setdefault(name, str(error))
    named = set(map(module_name, task.modules_named))
    for name in sorted(named & contents.entries.keys() - modules.keys()):
        unfit = f"its type, {contents.entries[name].signature}, fits no input of the task."
        reason = passed_over.get(name, unfit)
        raise HoudiniError(f"{task.path}: [search] {MODULE}{name} cannot be used: {reason}")
    return Matches(
        store.path, contents.entries, [*modules.values()], passed_over, contents.problems
    )


def _as_they_can_look(
    ports: Mapping[str, Port], entries: Iterable[Entry]
) -> Iterator[Mapping[str, Port]]:
    """The ports, and then the same after each harmoniser that was trained on such images."""
    yield ports
    for entry in (entry for entry in entries if entry.architecture.is_harmoniser):
        (wanted,), update = entry.inputs.values(), {"look": entry.output.look}
        suited = (
            n
            for n, p in ports.items()
            if _has_type(p, wanted.type, False) and _look_alike(wanted, p)
        )
        yield {**ports, **{name: ports[name].model_copy(update=update) for name in suited}}


def _look_alike(wanted: Port, given: Port) -> bool:
    distance = np.abs(np.subtract(wanted.look or given.look, given.look)).sum() / 2
    return bool(distance <= _MOST_HISTOGRAM_DISTANCE)


def _open(store: Store, name: str, ports: Mapping[str, Port]) -> ModuleMatch | None:
    entry, weights = store.read(name)  # together, in case it has been replaced since it was listed
    if (sources := _sources(entry, ports)) is None:
        return None
    module = TrainedModule(entry.architecture, with_keyed_hashes(load(weights)))
    module.verify()
    return ModuleMatch(name, entry, module, sources)


def _sources(entry: Entry, ports: Mapping[str, Port]) -> dict[str, tuple[str, ...]] | None:
    """For each of the module's inputs, the task's inputs that could feed it.

    It returns None if the types rule the module out, and raises if only the meanings do.
    """
    same_type = {}
    for module_input, wanted in entry.inputs.items():
        is_variable = module_input not in entry.architecture.arguments
        same_type[module_input] = [
            name
            for name, given in ports.items()
            if _has_type(given, wanted.type, is_variable)
            and (not is_variable or given.meaning == wanted.meaning)
        ]
        if not same_type[module_input] and not (wanted.inner and _can_be_read(wanted, ports)):
            if is_variable and any(_has_type(given, wanted.type, True) for given in ports.values()):
                raise HoudiniError(
                    f"it reads the {wanted.type} '{wanted.meaning}', which the task lacks. If an "
                    f'input is the same thing, give it meaning = "{wanted.meaning}".'
                )
            return None
    sources = {}
    for module_input, wanted in entry.inputs.items():
        reasons = {name: mismatch(wanted, ports[name], name) for name in same_type[module_input]}
        sources[module_input] = tuple(name for name, reason in reasons.items() if reason is None)
        if not sources[module_input] and not wanted.inner:
            raise HoudiniError(reasons[same_type[module_input][0]])
    return _one_to_one(sources, entry)


def _one_to_one(sources: dict[str, tuple[str, ...]], entry: Entry) -> dict[str, tuple[str, ...]]:
    """Where several of a module's inputs have one meaning, match them to the task's by name."""
    for module_input, options in list(sources.items()):
        competing = [
            other for other in sources if other != module_input and {*options} & {*sources[other]}
        ]
        if module_input in options and (competing or len(options) > 1):
            sources[module_input] = (
                module_input,
                *(() if competing else (name for name in options if name != module_input)),
            )
        elif competing and not entry.inputs[module_input].inner:
            raise HoudiniError(
                f"its inputs '{module_input}' and '{competing[0]}' have one meaning, so it is not "
                "clear which is which. Give the task's inputs those names."
            )
    return sources


def _has_type(given: Port, wanted: str, is_variable: bool) -> bool:
    type_ = parse_type(given.type)
    if types.is_a(type_, *SCALARS):
        return is_variable and given.type == wanted
    return not is_variable and parse_type(wanted) in (type_, types.item_of(type_))


def _can_be_read(wanted: Port, ports: Mapping[str, Port]) -> bool:
    """Whether some network on the task's images could produce the wanted type."""
    type_ = parse_type(wanted.type)
    images = (parse_type(given.type) for given in ports.values() if given.look)
    forms = [types.with_item(image_type, types.item_of(type_)) for image_type in images]
    return type_ in forms or bool(forms and not types.has_items(type_))


def mismatch(wanted: Port, given: Port, name: str) -> str | None:
    """Why the task's input `name` does not suit a module's input of the same type, or None."""
    remedy = f'If they are the same thing, give {name} meaning = "{wanted.meaning}"'
    if wanted.meaning is None:
        return None
    if given.look and not (given.declared or (wanted.declared and not wanted.look)):
        # A column's name says little about its images: most are called image.
        if not _look_alike(wanted, given):
            return f"the images of '{name}' look unlike those that trained it. {remedy}."
        return None
    if wanted.meaning != given.meaning:
        return f"it reads '{wanted.meaning}', and '{name}' is '{given.meaning}'. {remedy}."
    for trained, current in zip(wanted.encodings, given.encodings, strict=False):
        if trained.kind == "Real" and not (given.declared or _in_like_units(trained, current)):
            return (
                f"'{name}' is {current.mean:.3g} ± {current.scale:.3g} here, and was "
                f"{trained.mean:.3g} ± {trained.scale:.3g} in its training, so the units may "
                f"differ. {remedy}."
            )
        unknown = {
            level: share
            for level, share in zip(current.levels, current.shares, strict=False)
            if level_index(level, trained) is None
        }
        if sum(unknown.values()) > _MOST_UNKNOWN_SHARE or (unknown and trained.kind == "Bool"):
            return (
                f"it knows '{name}' as {listing(trained.levels, 5)}, and not as "
                f"{listing(unknown, 5)}. Spell the levels alike."
            )
    return None


def is_unscaled(encoding: Encoding) -> bool:
    """Whether the encoding leaves numbers unscaled, as for a network that was trained elsewhere."""
    return (encoding.mean, encoding.scale) == (0, 1)


def level_index(level: str, encoding: Encoding) -> int | None:
    """The level's index in the encoding, by its exact or else its normalised name."""
    if level in encoding.levels:
        return encoding.levels.index(level)
    keys = [level_key(known, encoding.kind == "Bool") for known in encoding.levels]
    key = level_key(level, encoding.kind == "Bool")
    return keys.index(key) if key in keys else None


def _in_like_units(trained: Encoding, given: Encoding) -> bool:
    is_near = abs(given.mean - trained.mean) <= _MOST_SHIFT * trained.scale
    stretch = given.scale / trained.scale
    return is_unscaled(trained) or (is_near and 1 / _MOST_STRETCH <= stretch <= _MOST_STRETCH)
