"""From a row's bag to its variables, and to the items that networks read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from houdini.bags.files import Part, parts_of
from houdini.bags.records import BagVariable
from houdini.bags.textures import textures
from houdini.common.backbones import TIMM
from houdini.common.choices import imported
from houdini.common.columns import Flags, Floats, Indices
from houdini.language.types import dimensions
from houdini.tasks.inputs.bags import Bags
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.tables.cells import Cells
from houdini.tasks.tables.table import Table

Arrays: TypeAlias = dict[str, NDArray[Any]]
MOST_FOR_NETWORKS = 100
"""How many of a bag's distinct items the searched networks read."""
_BACKBONE = "backbone."


class Embedder:
    """Gives each item a vector. An image gets a pretrained backbone's, or else its textures."""

    def __init__(
        self, declared: Declaration, backbone: str, stored: Arrays, device: str = "cpu"
    ) -> None:
        self.embed: Callable[[NDArray[Any]], NDArray[Any]] = lambda values: values
        self.arrays: Arrays = {}
        """The backbone's weights, for a run to keep."""
        if declared.item.name == "Image" and backbone.startswith(TIMM):
            own = {k.removeprefix(_BACKBONE): v for k, v in stored.items() if _BACKBONE in k}
            build = imported("houdini.bags.with_torch:Pretrained")
            self.embed = network = build(backbone, dimensions(declared.item), own, device)
            self.arrays = {_BACKBONE + name: array for name, array in network.weights.items()}
        elif declared.item.name == "Image":
            self.embed = textures

    def __call__(self, parts: Iterable[Part]) -> NDArray[Any]:
        """`[items, width]`"""
        return self.embed(np.concatenate([part.values for part in parts]))


class Reading(NamedTuple):
    """All that is kept of one bag. Neither the order of its items nor repeating them matters."""

    shares: Floats
    """`[kinds]`, among the items that are not left out."""
    pooled: NDArray[np.float32]
    """The maximum, and then the mean, of each unit of the pooling layer."""
    items: Floats


@dataclass(frozen=True)
class Coding:
    """The weights that read one bag. Each matrix has its bias as its last row."""

    projection: Floats
    """From an embedding to its principal components."""
    scores: Floats
    """From an embedding to a score for each cluster, of which the highest wins."""
    kind_of_cluster: Indices
    centres: Floats
    """`[kinds, components]`"""
    is_kept: Flags
    layer: Floats
    """From the components to the units that are pooled."""
    head: Floats
    """From the pooled units to one score."""
    top_head: Floats
    """The same for the top program, which may have been fitted again on all rows."""

    @staticmethod
    def of(arrays: Mapping[str, NDArray[Any]]) -> "Coding":
        return Coding(**{field.name: arrays[field.name] for field in fields(Coding)})

    @property
    def arrays(self) -> Arrays:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def kinds(self, embeddings: NDArray[Any]) -> Indices:
        kinds: Indices = self.kind_of_cluster[affine(embeddings, self.scores).argmax(axis=1)]
        return kinds

    def read(self, embeddings: NDArray[Any]) -> Reading:
        kinds = self.kinds(embeddings)
        kept = self.is_kept[kinds]
        shares = np.bincount(kinds[kept], minlength=len(self.is_kept)) / max(kept.sum(), 1)
        embeddings = embeddings[kept] if kept.any() else embeddings
        components = affine(embeddings, self.projection)
        units = np.maximum(affine(components, self.layer), 0)
        pooled = np.r_[units.max(axis=0), units.mean(axis=0)].astype(np.float32)
        return Reading(shares, pooled, components[sampled(embeddings, MOST_FOR_NETWORKS)])

    def values(self, variable: BagVariable, readings: Sequence[Reading]) -> Floats:
        if variable.measure == "pooled":
            return affine(np.array([reading.pooled for reading in readings]), self.head)[:, 0]
        return of_shares(variable, np.array([reading.shares for reading in readings]))


def affine(values: NDArray[Any], weights: Floats) -> Floats:
    result: Floats = values @ weights[:-1] + weights[-1]
    return result


def of_shares(variable: BagVariable, shares: Floats) -> Floats:
    """A variable's values, from `[rows, kinds]`. A ratio is a half where neither kind is there."""
    own, total = shares[:, variable.kinds[0]], shares[:, variable.kinds].sum(axis=1)
    if variable.measure == "ratio":
        ratios: Floats = np.divide(own, total, out=np.full(len(own), 0.5), where=total > 0)
        return ratios
    return (own > 0).astype(float) if variable.measure == "any" else own


def sampled(embeddings: NDArray[Any], most: int) -> Indices:
    """The items with the lowest hashes, which are the same in any order and with any repeats."""
    bits = np.ascontiguousarray(embeddings, np.float32).view(np.uint32)
    mixers = np.arange(1, bits.shape[1] + 1, dtype=np.uint64) ** 3 * np.uint64(0x9E3779B97F4A7C15)
    hashes = bits @ mixers
    order = np.argsort(hashes, kind="stable")
    chosen: Indices = order[hashes[order] <= np.unique(hashes)[:most][-1]]
    return chosen


def embedding_of(bags: Bags, embedder: Embedder, row: int) -> NDArray[Any]:
    return embedder(parts_of(bags, row))


def with_columns(
    table: Table,
    name: str,
    rows: Indices,
    items: Sequence[Floats],
    columns: Mapping[str, Floats],
) -> Table:
    """The table with these rows' coded items and variables. The other rows have no bag."""
    objects: list[object] = [None] * len(table)
    for row, own in zip(rows.tolist(), items, strict=True):
        objects[row] = own
    cells = {name: Cells(["" if own is None else "a bag" for own in objects], objects=objects)}
    for variable, values in columns.items():
        numbers = np.full(len(table), np.nan)
        numbers[rows] = values
        cells[variable] = Cells.of_numbers(numbers)
    return replace(table, columns={**table.columns, **cells}, as_is=[*table.as_is, *cells])
