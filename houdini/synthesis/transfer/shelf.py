"""The modules of a library that fit a task, read into memory so that the library may change."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from safetensors import SafetensorError
from safetensors.torch import load

from houdini.errors import HoudiniError
from houdini.language import types
from houdini.language.parser import parse_type
from houdini.library.store.entries import Entry, Port
from houdini.library.store.folder import Store
from houdini.library.trained import TrainedModule
from houdini.synthesis.transfer.matching import mismatch


@dataclass(frozen=True, eq=False)
class ModuleMatch:
    name: str
    entry: Entry
    module: TrainedModule
    sources: Mapping[str, tuple[str, ...]]
    """For each of its inputs, those of the task that could be it, the likeliest first."""


@dataclass(frozen=True)
class Matches:
    fits: list[ModuleMatch] = field(default_factory=list)
    passed_over: dict[str, str] = field(default_factory=dict)
    """The modules whose types fit and that are not offered, each with the reason."""
    problems: list[str] = field(default_factory=list)
    entries: Mapping[str, Entry] = field(default_factory=dict)


def open_shelf(store: Store, ports: Mapping[str, Port]) -> Matches:
    contents = store.contents()
    shelf = Matches(problems=contents.problems, entries=contents.entries)
    for name, entry in contents.entries.items():
        try:
            if _sources(entry, ports) is None:
                continue
            entry, weights = store.read(name)  # together, in case it has been replaced since
            if (sources := _sources(entry, ports)) is None:
                continue
            module = TrainedModule(entry.architecture, load(weights))
            module.verify()
            shelf.fits.append(ModuleMatch(name, entry, module, sources))
        except (HoudiniError, SafetensorError) as error:
            shelf.passed_over[name] = str(error)
    return shelf


def _sources(entry: Entry, ports: Mapping[str, Port]) -> dict[str, tuple[str, ...]] | None:
    """None if the types rule the module out. If only the meanings do, an error says why."""
    typed = {}
    for own, wanted in entry.inputs.items():
        is_variable = own not in entry.architecture.arguments
        typed[own] = [
            name
            for name, given in ports.items()
            if _has_type(given, wanted.type, is_variable)
            and (not is_variable or given.meaning == wanted.meaning)
        ]
        if not typed[own] and not (wanted.inner and _can_be_read(wanted, ports)):
            if is_variable and any(_has_type(given, wanted.type, True) for given in ports.values()):
                raise HoudiniError(
                    f"it reads the {wanted.type} '{wanted.meaning}', which the task lacks. If an "
                    f'input is the same thing, give it meaning = "{wanted.meaning}".'
                )
            return None
    sources = {}
    for own, wanted in entry.inputs.items():
        reasons = {name: mismatch(wanted, ports[name], name) for name in typed[own]}
        sources[own] = tuple(name for name, reason in reasons.items() if reason is None)
        if not sources[own] and not wanted.inner:
            raise HoudiniError(reasons[typed[own][0]])
    return _one_to_one(sources, entry)


def _one_to_one(sources: dict[str, tuple[str, ...]], entry: Entry) -> dict[str, tuple[str, ...]]:
    """Where several of its inputs have one meaning, only their names can tell them apart."""
    for own, options in list(sources.items()):
        rivals = [other for other in sources if other != own and {*options} & {*sources[other]}]
        if own in options and (rivals or len(options) > 1):
            sources[own] = (own, *(() if rivals else (name for name in options if name != own)))
        elif rivals and not entry.inputs[own].inner:
            raise HoudiniError(
                f"its inputs '{own}' and '{rivals[0]}' have one meaning, so it is not clear which "
                "is which. Give the task's inputs those names."
            )
    return sources


def _has_type(given: Port, wanted: str, is_variable: bool) -> bool:
    type_ = parse_type(given.type)
    if types.is_a(type_, "Real", "Bool", "Category", "Ordinal"):
        return is_variable and given.type == wanted
    return not is_variable and parse_type(wanted) in (type_, types.item_of(type_))


def _can_be_read(wanted: Port, ports: Mapping[str, Port]) -> bool:
    """Whether some network on the task's images could give it."""
    type_ = parse_type(wanted.type)
    images = (parse_type(given.type) for given in ports.values() if given.look)
    forms = [types.with_item(own, types.item_of(type_)) for own in images]
    return type_ in forms or bool(forms and not types.is_list_or_graph(type_))
