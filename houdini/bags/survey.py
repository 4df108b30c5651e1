"""Single items of bags, with their kinds and places: for galleries and maps."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from houdini.bags.coding import Coding, Embedder, affine
from houdini.bags.files import Part, parts_of
from houdini.bags.records import Example, Gallery, Kinds
from houdini.common.columns import Indices
from houdini.common.pixels import thumbnail
from houdini.tasks.inputs.bags import Bags

_EXAMPLES = 8


class Surveyed(NamedTuple):
    """One file of a row's bag."""

    row: int
    part: Part
    embeddings: NDArray[Any]
    kinds: Indices


def surveyed(
    bags: Bags, coding: Coding, embedder: Embedder, rows: Iterable[int]
) -> Iterator[Surveyed]:
    for row in rows:
        parts = list(parts_of(bags, row))
        ends = np.cumsum([len(part.values) for part in parts])[:-1]
        for part, embeddings in zip(parts, np.split(embedder(parts), ends), strict=True):
            yield Surveyed(row, part, embeddings, coding.kinds(embeddings))


class Galleries:
    """Keeps the items nearest to each kind's centre, one from a row at most."""

    def __init__(self, bags: Bags, coding: Coding, found: Kinds) -> None:
        self.bags, self.coding, self.found = bags, coding, found
        self.nearest = [dict[int, tuple[float, Example]]() for _ in found.kinds]

    def add(self, file: Surveyed) -> None:
        points = affine(file.embeddings, self.coding.projection)
        distances = np.linalg.norm(points - self.coding.centres[file.kinds], axis=1)
        for kind in np.unique(file.kinds).tolist():
            index = int(np.where(file.kinds == kind, distances, np.inf).argmin())
            best = self.nearest[kind]
            rival = file.row if file.row in best else None
            if rival is None and len(best) == _EXAMPLES:
                rival = max(best, key=lambda row: best[row][0])
            if rival is None or distances[index] < best[rival][0]:
                best.pop(file.row if rival is None else rival, None)
                best[file.row] = float(distances[index]), self._example(file, index)

    def galleries(self) -> list[Gallery]:
        return [
            Gallery(
                bag=self.bags.name,
                kind=kind.name,
                examples=[example for _, example in sorted(best.values(), key=lambda e: e[0])],
            )
            for kind, best in zip(self.found.kinds, self.nearest, strict=True)
        ]

    def _example(self, file: Surveyed, index: int) -> Example:
        part = file.part
        place = [self.bags.table.where([file.row]), part.file]
        if part.coordinates is not None:
            place.append("x {:g}, y {:g}".format(*part.coordinates[index]))
        elif len(part.values) > 1:
            place.append(f"item {index + 1}")
        png = thumbnail(part.values[index]) if self.bags.declared.item.name == "Image" else None
        return Example(place=", ".join(filter(None, place)), png=png)
