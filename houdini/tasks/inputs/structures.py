"""Columns whose cells hold more than one value: lists, graphs and tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from houdini.common.columns import Column, Flags, Indices
from houdini.common.ragged import item_indices
from houdini.errors import counted
from houdini.language.scope import item_name
from houdini.language.types import dimensions
from houdini.tasks.inputs.columns import with_missing
from houdini.tasks.inputs.graphs import InputGraph, adjacency, node_values, read_graphs
from houdini.tasks.inputs.lists import flattened, read_lists
from houdini.tasks.inputs.records import read_records
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.tables.cells import Cells
from houdini.tasks.tables.table import Table, resolve_path


@dataclass(frozen=True)
class Structure:
    """The items of a list, graph or tensor column, concatenated over the rows.

    `lengths`, `[rows]`, has each row's number of items. A Tensor counts as a list of one.
    """

    items: Table
    """A row for each item, and a column for each of its components."""
    lengths: Indices
    absent: Flags
    """`[rows]`: where a list is missing, which is not the same as empty."""
    graphs: Sequence[InputGraph | None] | None = None

    def item_indices(self, rows: Indices) -> Indices:
        """The indices in `items` of these rows' items."""
        return item_indices(self.lengths, rows)

    @cached_property
    def neighbours(self) -> list[list[int]] | None:
        """For each node, its neighbours' indices within its own graph."""
        if self.graphs is None:
            return None
        return [adjacent for graph in self.graphs if graph for adjacent in adjacency(graph)]

    @property
    def labels(self) -> list[object]:
        """Each node's name, or each item's index in its list."""
        if self.graphs is None:
            return [index for length in self.lengths.tolist() for index in range(length)]
        return [node for graph in self.graphs if graph for node in graph]


def read_structure(table: Table, name: str, declared: Declaration) -> Structure:
    if declared.fields:
        return Structure(*read_records(table, name, declared))
    if declared.kind == "Graph":
        found = read_graphs(table, name)
        graphs = [pair[0] if pair else None for pair in found]
        lists = node_values(graphs, declared.attribute or name, table, name)
        if declared.item.name == "Image":
            lists = [
                _resolve_image_paths(pair and pair[1], paths)
                for pair, paths in zip(found, lists, strict=True)
            ]
        return replace(_of_lists(table, name, declared, lists), graphs=graphs)
    lists = read_lists(table, name, numeric=_is_numeric(declared))
    if declared.kind == "Tensor":
        lists = [[tensor or None] for tensor in lists]
    return _of_lists(table, name, declared, lists)


def read_per_item_outcome(
    source: Structure, table: Table, input_name: str, name: str, declared: Declaration
) -> Structure:
    """Read an outcome that has a value for each item of `source`, the input `input_name`."""
    if source.graphs is not None:
        lists = node_values(source.graphs, declared.attribute or name, table, input_name)
    else:
        lists = read_lists(table, name, numeric=_is_numeric(declared))
    missing: list[object] = [None]
    for row, (values, length) in enumerate(zip(lists, source.lengths.tolist(), strict=True)):
        if values and len(values) != length and not source.absent[row]:
            problem = f"it has {counted(len(values), 'item')}, and '{input_name}' has {length}."
            raise table.error(name, row, f"{problem} Give one value for each item.")
    filled = [
        (values or missing * length)[:length]
        for values, length in zip(lists, source.lengths.tolist(), strict=True)
    ]
    return _of_lists(table, name, declared, filled)


def component_types(
    structure: Structure, name: str, declared: Declaration
) -> dict[str, Declaration]:
    """The declaration of each column of the structure's items."""
    fields = {item_name(name, label): field for label, field in declared.fields.items()}
    return fields or dict.fromkeys(structure.items.columns, declared)


def note_missing(
    structure: Structure, name: str, declared: Declaration, components: Sequence[Column]
) -> None:
    """Add notes about the structure's empty rows and missing values to its table."""
    notes = structure.items.notes
    if empty := int(((structure.lengths == 0) & ~structure.absent).sum()):
        by = "" if declared.until is None else f" up to {declared.until:g}"
        notes.append(
            f"{counted(empty, 'patient')} had no visit{by} in '{name}'."
            if declared.key
            else f"'{name}' has no items in {counted(empty, 'row')}."
        )
    if missing := sum(int(column.missing.sum()) for column in components):
        used = "a summary skips a record that lacks its field"
        used = used if declared.fields else "the training mean is used"
        notes.append(f"'{name}' has {counted(missing, 'empty value')}; {used}.")


def _is_numeric(declared: Declaration) -> bool:
    return declared.item.name in ("Real", "Tensor", "Bool") or bool(declared.cuts)


def _resolve_image_paths(folder: Path | None, paths: list[object] | None) -> list[object] | None:
    """Resolve image paths against the folder of the graph's file, where the image is there."""

    def resolved(path: object) -> object:
        if not (folder and isinstance(path, str) and path):
            return path
        candidate = resolve_path(path, folder.absolute())
        return str(candidate) if candidate.is_file() else path

    return paths and list(map(resolved, paths))


def _of_lists(
    table: Table, name: str, declared: Declaration, lists: Sequence[list[object] | None]
) -> Structure:
    lengths = np.array([len(row_items or ()) for row_items in lists], dtype=np.intp)
    rows = np.repeat(np.arange(len(table)), lengths).tolist()
    items = [item for row_items in lists for item in row_items or ()]
    flat = replace(table, columns={}).take(rows)
    if declared.item.name == "Tensor":
        size = math.prod(dimensions(declared.item))
        parts = _components(items, size, rows, table, name)
        cells = {f"{name}[{index}]": part for index, part in enumerate(parts)}
    else:
        cells = {name: Cells.of_values(items)}
    absent = np.array([row_items is None for row_items in lists], dtype=bool)
    flat = replace(flat, columns=cells, as_is=list(cells) if name in table.as_is else ())
    return Structure(with_missing(flat, dict.fromkeys(cells, declared)), lengths, absent)


def _components(
    tensors: Sequence[object], size: int, rows: Sequence[int], table: Table, name: str
) -> list[Cells]:
    """A column for each of the tensors' numbers."""
    arrays = [t for t in tensors if isinstance(t, np.ndarray) and t.dtype == float]
    if tensors and [array.shape for array in arrays] == [(size,)] * len(tensors):
        return [Cells.of_numbers(column) for column in np.array(arrays).T]
    numbers = [[None] * size if tensor is None else flattened(tensor) for tensor in tensors]
    for row, tensor in zip(rows, numbers, strict=True):
        if len(tensor) != size:
            problem = f"expected {counted(size, 'number')} in a tensor, found {len(tensor)}."
            raise table.error(name, row, f"{problem} Correct the cell, or the type.")
    return [Cells.of_values([tensor[index] for tensor in numbers]) for index in range(size)]
