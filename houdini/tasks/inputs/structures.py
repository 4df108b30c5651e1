"""Columns whose cells hold more than one value: lists, graphs and tensors."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from houdini.common.columns import Column, Indices
from houdini.common.ragged import spans
from houdini.errors import counted
from houdini.language.types import dimensions
from houdini.tasks.inputs.graphs import Graph, adjacency, node_values, read_graphs
from houdini.tasks.inputs.lists import flattened, read_lists
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.tables.table import Table, resolve_path


@dataclass(frozen=True)
class Structure:
    """A column's items, one row's after another's. A Tensor counts as a list of one."""

    items: Table
    """A row for each item, and a column for each of its components."""
    lengths: Indices
    graphs: Sequence[Graph | None] | None = None

    def item_indices(self, rows: Indices) -> Indices:
        """Where the items of these rows lie."""
        return spans(self.lengths, rows)

    @cached_property
    def neighbours(self) -> list[list[int]] | None:
        """For each node, its neighbours' places within its own graph."""
        if self.graphs is None:
            return None
        return [around for graph in self.graphs if graph for around in adjacency(graph)]

    @property
    def labels(self) -> list[object]:
        """Each node's name, or each item's place in its list."""
        if self.graphs is None:
            return [place for length in self.lengths.tolist() for place in range(length)]
        return [node for graph in self.graphs if graph for node in graph]


def read_structure(table: Table, name: str, declared: Declaration) -> Structure:
    if declared.kind == "Graph":
        found = read_graphs(table, name)
        graphs = [pair[0] if pair else None for pair in found]
        lists = node_values(graphs, declared.attribute or name, table, name)
        if declared.item.name == "Image":
            lists = [_beside(pair and pair[1], own) for pair, own in zip(found, lists, strict=True)]
        return replace(_of_lists(table, name, declared, lists), graphs=graphs)
    lists = read_lists(table, name, numeric=_is_numeric(declared))
    if declared.kind == "Tensor":
        lists = [[own] for own in lists]
    return _of_lists(table, name, declared, lists)


def outcome_along(
    source: Structure, table: Table, over: str, name: str, declared: Declaration
) -> Structure:
    """An outcome with a value for each item of the input `over`."""
    if source.graphs is not None:
        lists = node_values(source.graphs, declared.attribute or name, table, over)
    else:
        lists = read_lists(table, name, numeric=_is_numeric(declared))
    missing: list[object] = [None]
    for row, (own, length) in enumerate(zip(lists, source.lengths.tolist(), strict=True)):
        if own is not None and len(own) != length:
            problem = f"it has {counted(len(own), 'item')}, and '{over}' has {length}."
            raise table.error(name, row, f"{problem} Give one value for each item.")
    whole = [own or missing * n for own, n in zip(lists, source.lengths.tolist(), strict=True)]
    return _of_lists(table, name, declared, whole)


def note_missing(structure: Structure, name: str, components: Sequence[Column]) -> None:
    notes = structure.items.notes
    if empty := int((structure.lengths == 0).sum()):
        notes.append(f"'{name}' has no items in {counted(empty, 'row')}.")
    if missing := sum(int(column.missing.sum()) for column in components):
        notes.append(f"'{name}' has {counted(missing, 'empty value')}; the training mean is used.")


def _is_numeric(declared: Declaration) -> bool:
    return declared.item.name in ("Real", "Tensor", "Bool") or bool(declared.cuts)


def _beside(folder: Path | None, paths: list[object] | None) -> list[object] | None:
    """A graph's file may name its images from its own folder."""

    def placed(path: object) -> object:
        if not (folder and isinstance(path, str) and path):
            return path
        beside = resolve_path(path, folder.absolute())
        return str(beside) if beside.is_file() else path

    return paths and list(map(placed, paths))


def _of_lists(
    table: Table, name: str, declared: Declaration, lists: Sequence[list[object] | None]
) -> Structure:
    lengths = np.array([len(own or ()) for own in lists], dtype=np.intp)
    rows = np.repeat(np.arange(len(table)), lengths).tolist()
    items = [item for own in lists for item in own or ()]
    flat = replace(table, cells={}, objects={}).take(rows)
    if declared.item.name == "Tensor":
        size = math.prod(dimensions(declared.item))
        numbers = [[None] * size if item is None else flattened(item) for item in items]
        for row, own in zip(rows, numbers, strict=True):
            if len(own) != size:
                problem = f"expected {counted(size, 'number')} in a tensor, found {len(own)}."
                raise table.error(name, row, f"{problem} Correct the cell, or the type.")
        columns = {f"{name}[{place}]": [own[place] for own in numbers] for place in range(size)}
    else:
        columns = {name: items}
    return Structure(flat.with_values(columns), lengths)
