"""Choosing the library's modules that a search may build on."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from houdini.language.primitives import PRIMITIVES
from houdini.language.syntax.parser import parse
from houdini.language.terms import LanguageError, module_name, modules_in
from houdini.library.store.entries import Entry
from houdini.runs.model import Model
from houdini.synthesis.context import RunContext
from houdini.synthesis.search.priority import combinators_in
from houdini.synthesis.search.space import LibraryComponents
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.transfer.abstractions import known_terms
from houdini.synthesis.transfer.adapters import AdaptedModule, primitives_of
from houdini.synthesis.transfer.dataflow import Dataflow
from houdini.synthesis.transfer.matching import Matches
from houdini.synthesis.transfer.probes import ProbeResults, probe_modules


@dataclass(frozen=True)
class LibrarySelection:
    """The library's modules that one search uses, with their scores. Empty without a library."""

    matches: Matches
    adapted: Mapping[str, AdaptedModule]
    scores: Mapping[str, float | None]
    """For each module, the share of the outcome that it explained in a probe."""
    components: LibraryComponents
    tried: Sequence[str]
    """The modules that programs may call."""


def select_modules(
    matches: Matches,
    adapted: Mapping[str, AdaptedModule],
    model: Model,
    data: TrainingData,
    context: RunContext,
) -> LibrarySelection:
    """Probe the modules, and keep the best of them and those that the task's sketch calls."""
    task, modules = context.task, list(adapted.values())
    dataflow, probed = Dataflow(modules, model.ports), ProbeResults([], {})
    if task.spec.search.program is None:
        whole = [adapted for adapted in modules if not adapted.match.entry.origin.is_abstraction]
        probed = probe_modules(whole, matches, dataflow, data, context.progress)
    named = set(map(module_name, task.modules_named))
    tried = sorted(named.union(*(modules_in(prefix.node.term) for prefix in probed.prefixes)))
    components = LibraryComponents(
        primitives_of(adapted[name] for name in tried),
        probed.prefixes,
        _patterns(matches.entries.values()),
        dataflow.error,
        known_terms(matches, data.scope),
        {name: entry.hash for name, entry in matches.entries.items()},
    )
    scores = {name: probed.scores.get(name) for name in adapted}
    return LibrarySelection(matches, adapted, scores, components, tried)


def _patterns(entries: Iterable[Entry]) -> set[frozenset[str]]:
    patterns = set()
    for entry in entries:
        with suppress(LanguageError):
            patterns.add(combinators_in(parse(entry.origin.program or "?"), PRIMITIVES))
    return patterns - {frozenset()}
