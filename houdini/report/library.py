"""A library's modules, and its part in a run, for the terminal."""

import re
from collections.abc import Iterator, Mapping, Sequence

from rich.console import Group, RenderableType
from rich.table import Table

from houdini.common.encoding import Encoding
from houdini.errors import counted, listing
from houdini.library.store.entries import Architecture, Entry, Port
from houdini.report.text import add_row, figure, new_table, paragraph
from houdini.runs.result import LibrarySummary, Result

_REASONS_SHOWN = 3
_SHORTCUTS: dict[str | None, str] = {
    "none": "no shortcut found",
    "removed": "clean: shortcut removed",
    "remains": "holds a shortcut",
}


def describe_library(entries: Mapping[str, Entry]) -> RenderableType:
    if not entries:
        return paragraph("The library has no modules. A run with --library adds some.")
    table = new_table("Module", "Type", "Reads", "Gives", "From", "Used by", "Added")
    for name, entry in entries.items():
        reads = listing((port.meaning or "anything" for port in entry.inputs.values()), 5)
        gives = [entry.output.meaning, _SHORTCUTS.get(entry.origin.shortcuts)]
        day = entry.origin.added[:10]
        add_row(
            table,
            name,
            entry.signature,
            reads,
            "; ".join(filter(None, gives)),
            _source(entry, entries),
            listing(_users(entry, entries)),
            day,
        )
    return table


def _source(entry: Entry, entries: Mapping[str, Entry]) -> str:
    if not entry.origin.is_abstraction:
        return entry.origin.task or ""
    names = {own.hash: name for name, own in entries.items()}
    return listing(names.get(digest, name) for name, digest in entry.origin.built_on.items())


def _users(entry: Entry, entries: Mapping[str, Entry]) -> Iterator[str]:
    """By their hashes, which a new name leaves as they are."""
    shared_by = entry.origin.built_on.values() if entry.origin.is_abstraction else ()
    for name, other in entries.items():
        is_built_on = entry.hash in other.origin.built_on.values()
        if other.hash in shared_by or (is_built_on and not other.origin.is_abstraction):
            yield name


def describe_entry(name: str, entry: Entry, entries: Mapping[str, Entry]) -> Group:
    origin, table = entry.origin, Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    facts = [
        ("Architecture", _architecture(entry.architecture)),
        *((f"Input {port_name}", _port(port)) for port_name, port in entry.inputs.items()),
        ("Output", _port(entry.output)),
        ("Shortcuts", _SHORTCUTS.get(origin.shortcuts)),
        ("Task", origin.task),
        ("Run", origin.run and f"{origin.run}, seed {origin.seed}"),
        ("Part of", origin.program),
        ("Trained on", origin.training_rows and counted(origin.training_rows, "row")),
        ("Validation loss", origin.run and f"{figure(origin.validation_loss)}, of that program"),
        ("Abstracted from", _source(entry, entries))
        if origin.is_abstraction
        else ("Built on", listing(origin.built_on)),
        ("Used by", listing(_users(entry, entries))),
        ("Added", f"{origin.added}, by Houdini {origin.version}"),
        ("Hash", entry.hash),
    ]
    for label, text in facts:
        if text:
            add_row(table, label, text)
    return Group(paragraph(f"@{name}: {entry.signature}", "bold"), table)


def describe_library_use(library: LibrarySummary) -> Iterator[RenderableType]:
    yield paragraph(
        f"The library {library.path} offered {counted(len(library.offered), 'module')}. The top "
        f"program uses {listing(library.used) or 'none'}, and added "
        f"{listing(library.added) or 'none'}."
    )
    for name, reason in list(library.passed_over.items())[:_REASONS_SHOWN]:
        yield paragraph(f"@{name} was not offered: {reason}", "dim")
    if (more := len(library.passed_over) - _REASONS_SHOWN) > 0:
        yield paragraph(f"result.json has the reasons for {more} more.", "dim")
    for warning in library.warnings:
        yield paragraph(f"Warning: {warning}", "bold yellow")


def describe_sequence(results: Sequence[Result]) -> Group:
    numbers = ("Test loss", "Constant's", "Test metric")
    table = new_table("Task", "Top program", *numbers, "Added", right=numbers)
    for number, result in enumerate(results, start=1):
        best = result.programs[0]
        metric, scores = next(iter(best.metrics.items()))
        add_row(
            table,
            f"{number} {result.data.outcome}",
            best.program,
            figure(best.loss.test),
            figure(result.baseline.loss.test),
            f"{metric} {figure(scores.test)}",
            listing(result.library.added if result.library else ()),
        )
    warnings = [
        paragraph(f"Warning, task {number}: {warning}", "bold yellow")
        for number, result in enumerate(results, start=1)
        for warning in (result.library.warnings if result.library else ())
    ]
    return Group(table, *warnings)


def _architecture(architecture: Architecture) -> str:
    text = architecture.program
    if re.search(r"(?<![\w@])cnn\b", text) and not architecture.visible:
        text += f", with the {architecture.backbone} backbone"
    for name, part in architecture.parts.items():
        text += f"; @{name} is {_architecture(part)}"
    return text + "".join(f"; {name} must be registered" for name in architecture.registered)


def _port(port: Port) -> str:
    is_several = port.type == "Variables"
    encodings = (f"{e.name} {_encoding(e)}" if is_several else _encoding(e) for e in port.encodings)
    meaning = "" if is_several else f", meaning {port.meaning or 'anything'}"
    return f"{port.type}{meaning}" + (f": {listing(encodings, 6)}" if port.encodings else "")


def _encoding(encoding: Encoding) -> str:
    if encoding.kind == "Real":
        return f"(centre {encoding.mean:.4g}, scale {encoding.scale:.4g})"
    return f"({listing(encoding.levels)})"
