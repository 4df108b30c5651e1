"""A library's formulas as terms: those that a task can use, and those that they share."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import torch
from safetensors.torch import load

from houdini.common.encoding import Encoding
from houdini.errors import HoudiniError
from houdini.formulas.abstraction.compression import Part, Stored, shared_parts
from houdini.formulas.abstraction.known import Known
from houdini.formulas.abstraction.parts import parts_of
from houdini.formulas.presentation import presented
from houdini.language import types
from houdini.language.checker import check
from houdini.language.operators import OPERATORS
from houdini.language.primitives import BUILT_IN
from houdini.language.queries import is_formula
from houdini.language.scope import Scope, reference
from houdini.language.syntax.printer import show
from houdini.language.terms import Call, LanguageError, Quoted, Term, leaf_names, substitute
from houdini.library.store.entries import Entry, Origin, Port
from houdini.library.store.folder import NewModule, Store
from houdini.library.store.row_hashes import SEEN
from houdini.library.weights import as_bytes
from houdini.runs.migrations import with_keyed_hashes
from houdini.synthesis.transfer.matching import Matches

_NAME = "index"


def known_terms(matches: Matches, scope: Scope) -> list[Known]:
    """The parts of the formulas that fit the task, and each abstraction for any of its numbers."""
    known = []
    for match in matches.modules:
        stored = _as_formula(match.name, match.entry)
        if stored is None:
            continue
        given = {name: reference(own[0], BUILT_IN) for name, own in match.sources.items() if own}
        renamed: dict[Term, Term] = {
            f(n): term for n, term in given.items() for f in (Call, Quoted)
        }
        for part in [stored.term] if stored.is_abstraction else parts_of(stored.term):
            with suppress(LanguageError):  # such as for a level that is spelt otherwise here
                term = substitute(part, renamed)
                reads = check(term, replace(scope, outcome=types.NUMBER), BUILT_IN).reads
                known.append(Known(match.name, term, reads, stored.is_abstraction))
    for name, entry in matches.entries.items():
        is_general = entry.origin.is_abstraction and {p.type for p in entry.inputs.values()} == {
            "Real"
        }
        if is_general and (stored := _as_formula(name, entry)):
            parameters = tuple(reference(own, BUILT_IN) for own in entry.inputs)
            known.append(Known(name, stored.term, frozenset(), True, parameters))
    return known


def add_abstractions(store: Store, origin: Origin) -> list[str]:
    """Store what the library's formulas share and it does not hold yet. Returns the new names."""
    entries = store.contents().entries
    # A formula of many rows has the best constants, and the first of equal parts is taken.
    ordered = sorted(entries, key=lambda name: -(entries[name].origin.training_rows or 0))
    formulas = list(filter(None, (_as_formula(name, entries[name]) for name in ordered)))
    with np.errstate(all="ignore"):
        modules = [_module(uses, entries, store, origin) for uses in shared_parts(formulas)]
    return store.add_all(modules) if modules else []


def _as_formula(name: str, entry: Entry) -> Stored | None:
    architecture = entry.architecture
    if (
        architecture.parts
        or not architecture.encodings
        or any(p.inner for p in entry.inputs.values())
    ):
        return None
    try:
        program = check(architecture.program, architecture.scope, BUILT_IN)
    except HoudiniError:  # it calls a user's function
        return None
    items = {n: types.item_of(architecture.scope.inputs[n]) for n in architecture.arguments}
    if not is_formula(program) or any(types.is_a(t, "Image", "Tensor") for t in items.values()):
        return None
    lists = {
        n: [*types.fields_of(t)] if types.is_a(t, types.RECORD) else [] for n, t in items.items()
    }
    return Stored(name, program.term, architecture.encodings, lists, entry.origin.is_abstraction)


def _module(
    uses: Sequence[Part], entries: Mapping[str, Entry], store: Store, origin: Origin
) -> NewModule:
    part, names = uses[0], [use.source.name for use in uses]
    source, term = entries[part.source.name], presented(part.positive, OPERATORS)
    inputs = {name: port for name, port in source.inputs.items() if name in leaf_names(term)}
    arguments = tuple(name for name in source.architecture.arguments if name in inputs)
    units = Encoding(name=_NAME, kind="Real")
    changes = {"program": show(term), "result": "Real", "outcome": units, "arguments": arguments}
    entry = Entry(
        architecture=source.architecture.model_copy(
            update=changes | {"takes_variables": len(arguments) < len(inputs)}
        ),
        inputs=inputs,
        output=Port(type="Real", meaning=show(term), encodings=(units,)),
        origin=origin.model_copy(
            update={"is_abstraction": True, "built_on": {n: entries[n].hash for n in names}}
        ),
    )
    return NewModule(
        _NAME, entry, as_bytes({SEEN: torch.cat([*_rows_seen(store, names)]).unique()})
    )


def _rows_seen(store: Store, names: Sequence[str]) -> Iterator[torch.Tensor]:
    for name in names:
        weights = with_keyed_hashes(load(store.read(name)[1]))
        yield weights.get(SEEN, torch.zeros(0, dtype=torch.int64))
