"""Hashes of rows, which show when a module was trained on rows that a later task holds out."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache, cached_property
from hashlib import blake2b
from itertools import islice
from typing import TypeAlias

import numpy as np

from houdini.common.columns import Column, Indices
from houdini.common.pixels import in_batches
from houdini.errors import counted
from houdini.language.terms import MODULE
from houdini.library.store.entries import Port
from houdini.library.store.row_hashes import Hashes, has_other_key, keyed
from houdini.synthesis.transfer.matching import ModuleMatch
from houdini.tasks.data.dataset import Dataset
from houdini.tasks.inputs.columns import level_key
from houdini.tasks.tables.table import normalise_name

RowHashes: TypeAlias = tuple[Indices, Hashes]
"""Hashes, and the row of each."""

# Values identify rows only if nearly all differ. A few then still match by chance.
_LEAST_DISTINCT = 0.99
_CHANCE_MATCH_SHARE = 0.05


class Fingerprints:
    """A data set's rows, hashed by their images, values, position and group.

    These hashes can be inverted. Only those of `trained` are keyed, and may be stored.
    """

    def __init__(self, dataset: Dataset, ports: Mapping[str, Port]) -> None:
        self.dataset, self.ports = dataset, ports
        self.rows = np.arange(len(dataset.cohort))
        self.of_images = cache(self._of_images)

    def warnings(self, modules: Iterable[ModuleMatch]) -> list[str]:
        """A warning for each module that was trained on rows that this task holds out."""
        warnings = {}
        for match in modules:
            if has_other_key(match.training_hashes):
                warnings[match.name] = (
                    f"{MODULE}{match.name} was trained under another user's key, so Houdini cannot "
                    "tell whether it has seen rows that this task holds out."
                )
            sources = match.sources.values()
            images = {name for names in sources for name in names if name in self.dataset.images}
            read = images | {names[0] for names in sources if names}
            for count, evidence in islice(self.held_out(match.training_hashes, read), 1):
                warnings[match.name] = (
                    f"{MODULE}{match.name} was trained on rows that this task holds out: "
                    f"{counted(count, 'validation or test row')} {evidence} as in its training. "
                    "Losses that rest on it may be too low. Give both tasks the same split column."
                )
        return list(warnings.values())

    def trained(self, *row_hashes: RowHashes) -> Hashes:
        """The distinct keyed hashes of the training rows."""
        train = self.dataset.split.train
        plain = np.concatenate([hashes[np.isin(rows, train)] for rows, hashes in row_hashes])
        return keyed(np.unique(plain), marked=True)

    def held_out(self, trained: Hashes, names: Collection[str]) -> Iterator[tuple[int, str]]:
        """How many validation and test rows match in each way, for a module that reads `names`."""
        held_out_rows = np.setdiff1d(self.rows, self.dataset.split.train)
        comparisons = [
            *(
                (self.of_images(n), "have the same image")
                for n in sorted(names)
                if n in self.dataset.images
            ),
            (self.of_table(names), "are the same rows of the same table"),
            (values := self.of_values(names), "have the same values"),
            (self.of_groups, f"have the same '{self.dataset.cohort.task.spec.data.group}'"),
        ]
        for row_hashes, evidence in comparisons:
            count = len(
                np.intersect1d(row_hashes[0][np.isin(keyed(row_hashes[1]), trained)], held_out_rows)
            )
            if count > (_CHANCE_MATCH_SHARE * len(held_out_rows) if row_hashes is values else 0):
                yield count, evidence

    def of_table(self, names: Collection[str]) -> RowHashes:
        """Hashes of each row's index together with the whole table's values in these inputs."""
        hashes = self._values(names)
        rows = self.rows if hashes.any() else self.rows[:0]
        return rows, _mixed(rows.astype(np.int64) ^ _hash(hashes.tobytes()))

    @cached_property
    def of_groups(self) -> RowHashes:
        """Hashes of each row's group label, for the rows that have one."""
        cohort = self.dataset.cohort
        name = cohort.task.spec.data.group
        cells = cohort.table.cells[name] if name else ()
        rows = [row for row, cell in enumerate(cells) if cell]
        labels = (
            f"{normalise_name(name or '')}={normalise_name(cells[row])}".encode() for row in rows
        )
        return np.array(rows, np.intp), np.array([*map(_hash, labels)], np.int64)

    def of_values(self, names: Collection[str]) -> RowHashes:
        """Hashes of each row's values in these inputs. Empty unless nearly all rows differ."""
        hashes = self._values(names)
        train = hashes[self.dataset.split.train]
        identifies_rows = len(np.unique(train)) >= _LEAST_DISTINCT * len(train)
        rows = self.rows if identifies_rows else self.rows[:0]
        return rows, hashes[rows]

    def _values(self, names: Collection[str]) -> Hashes:
        cohort, hashes = self.dataset.cohort, np.zeros(len(self.rows), np.int64)
        for name in sorted(set(names), key=lambda name: (self.ports[name].meaning, name)):
            if name in cohort.variables:
                hashes = _mixed(hashes ^ _bits(cohort.variables[name]))
            for column in cohort.components.get(name, ()):
                row_of_item = np.repeat(self.rows, cohort.structures[name].lengths)
                np.add.at(hashes, row_of_item, _mixed(_bits(column)))
                hashes = _mixed(hashes)
        return hashes

    def _of_images(self, name: str) -> RowHashes:
        structure = self.dataset.cohort.structures.get(name)
        row_of_item = np.repeat(self.rows, structure.lengths) if structure else self.rows
        hashes, not_blank = [], []
        for pixels in in_batches(self.dataset.images[name].pixels, np.arange(len(row_of_item))):
            hashes += [_hash(image.tobytes()) for image in pixels]
            not_blank += (np.ptp(pixels.reshape(len(pixels), -1), axis=1) > 0).tolist()
        return row_of_item[not_blank], np.array(hashes, np.int64)[
            not_blank
        ]  # all blank images are alike


def _hash(data: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=8).digest(), "little", signed=True)


def _bits(column: Column) -> Hashes:
    if not column.levels:
        return np.nan_to_num(column.values + 0.0, nan=np.inf, posinf=np.inf).view(np.int64)
    keys = (level_key(level, column.kind == "Bool").encode() for level in column.levels)
    lookup = np.array([*map(_hash, keys), 0], np.int64)
    return lookup[np.nan_to_num(column.values, nan=-1).astype(np.intp)]


def _mixed(values: Hashes) -> Hashes:
    """SplitMix64's finaliser. Stored hashes depend on it, so it must never change."""
    bits = values.view(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return bits.view(np.int64)
