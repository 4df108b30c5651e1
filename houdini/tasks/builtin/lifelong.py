"""HOUDINI's task sequences (Valkov et al., 2018), written out as ordinary tasks."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Literal, TypeAlias

import networkx as nx
import numpy as np

from houdini.common.columns import Flags, Indices
from houdini.common.output.writer import Writer
from houdini.errors import HoudiniError, suggestion
from houdini.tasks.builtin.contents import as_csv, as_npy
from houdini.tasks.builtin.mnist import GARMENTS, LabelledImages, load_digits, load_fashion
from houdini.tasks.data.splits import NAMES

Question: TypeAlias = Literal["recognise", "classify", "cost", "count", "sum", "path"]
DIGIT, GARMENT = "digit", "garment"
_ONE_SEED = "\n[training]\nseeds = 1  # passing messages is slow\n"

_IMAGE = "Image[1, 28, 28]"
_MEANINGS = {DIGIT: "handwritten digit", GARMENT: "garment"}
# For the training, validation and test rows.
_LENGTHS = ((2, 3, 4, 5), (2, 3, 4, 5), (6, 7, 8))
_SIDES = ((3, 4), (3, 4), (5,))
_HELD_OUT_LISTS, _HELD_OUT_GRIDS = (300, 600), (100, 200)
_COUNTED_SHARE = 0.4  # so that counts vary: among ten even classes most would be zero


@dataclass(frozen=True)
class Stage:
    """One task of a lifelong-learning sequence: its kind, and the image domain that it uses."""

    kind: Question
    domain: str = DIGIT
    label: int = 0
    """The class to recognise or count."""
    rows: int = 120
    """How many lists or grids it trains on."""

    @property
    def outcome(self) -> str:
        """The name of the task's outcome."""
        class_name = GARMENTS[self.label] if self.domain == GARMENT else self.label
        names = {
            "recognise": f"is_{class_name}",
            "count": f"count_{class_name}",
            "classify": self.domain,
        }
        return names.get(self.kind, {"sum": "total", "path": "distance"}.get(self.kind, "cost"))


_BAG, _SNEAKER = GARMENTS.index("bag"), GARMENTS.index("sneaker")
SEQUENCES = {
    "counting": (
        Stage("recognise", label=3),
        Stage("recognise", label=7),
        Stage("count", label=3),
        Stage("count", label=7),
    ),
    "counting-backwards": (
        Stage("recognise", label=3),
        Stage("count", label=3),
        Stage("count", label=7, rows=1200),
        Stage("recognise", label=7),
    ),
    "counting-across": (
        Stage("recognise", label=3),
        Stage("count", label=3),
        Stage("count", GARMENT, _BAG, rows=1200),
        Stage("recognise", GARMENT, _BAG),
    ),
    "summing": (Stage("classify"), Stage("sum")),
    "shortest-path": (Stage("cost"), Stage("path", rows=1000)),
    "shortest-path-across": (
        Stage("cost"),
        Stage("path", rows=1000),
        Stage("cost", GARMENT),
        Stage("path", GARMENT, rows=120),
    ),
    "long": (
        Stage("recognise", label=3),
        Stage("count", label=3),
        Stage("recognise", GARMENT, _BAG),
        Stage("count", GARMENT, _BAG),
        Stage("classify"),
        Stage("count", label=7),
        Stage("count", GARMENT, _SNEAKER, rows=600),
        Stage("recognise", GARMENT, _SNEAKER),
        Stage("sum"),
    ),
}


def sequence_named(name: str) -> Sequence[Stage]:
    if name not in SEQUENCES:
        raise HoudiniError(f"There is no built-in sequence '{name}'. {suggestion(name, SEQUENCES)}")
    return SEQUENCES[name]


def load_domains(
    steps: Sequence[Stage], mnist: str | PathLike[str] | None, fashion: str | PathLike[str] | None
) -> dict[str, LabelledImages]:
    """Load the digits, and the garments if a step uses them, keyed by domain."""
    domains = {DIGIT: load_digits(mnist)}
    if any(step.domain == GARMENT for step in steps):
        domains[GARMENT] = load_fashion(fashion)
    return domains


def write_tasks(
    steps: Sequence[Stage],
    folder: Path,
    domains: Mapping[str, LabelledImages],
    seed: int,
    overwrite: bool = False,
) -> list[Path]:
    """Write a task file and a table for each step, and one stack of images for each domain."""
    files = {folder / f"{name}.npy": as_npy(domain.pixels) for name, domain in domains.items()}
    paths = []
    for number, step in enumerate(steps, start=1):
        sampler = _TaskSampler(step, domains[step.domain], np.random.default_rng([seed, number]))
        column, input_type, outcome, rows = sampler.task()
        paths.append(folder / f"{number}-{step.outcome}.toml")
        table = paths[-1].with_suffix(".csv")
        header = ["split", column] if step.kind == "path" else ["split", column, step.outcome]
        files[table] = as_csv([header, *rows])
        files[paths[-1]] = (
            f'format = 1\n\n[data]\ntable = "{table.name}"\nsplit = "split"\n\n[inputs]\n'
            f'{column} = {{ type = "{input_type}", meaning = "{_MEANINGS[step.domain]}" }}\n\n'
            f'[outcome]\n{step.outcome} = "{outcome}"\n'
            + (_ONE_SEED if step.kind == "path" else "")
        ).encode()
    Writer(overwrite=overwrite).write_generated(files)
    return paths


def distances(grid: "nx.Graph[int]", costs: Sequence[int]) -> dict[int, float]:
    """Shortest distances from the zero-cost cell. A path costs the sum of the cells it enters."""
    found: dict[int, float] = nx.single_source_dijkstra_path_length(
        grid, costs.index(0), weight=lambda _, entered, __: costs[entered]
    )
    return found


@dataclass(frozen=True)
class _TaskSampler:
    step: Stage
    domain: LabelledImages
    rng: np.random.Generator

    def task(self) -> tuple[str, str, str, Iterator[list[object]]]:
        """The input's name and type, the outcome's type, and the rows."""
        kind = self.step.kind
        if kind == "path":
            return "grid", f"Graph[{_IMAGE}]", "Graph[Real]", self._grids()
        if kind in ("count", "sum"):
            return "images", f"List[{_IMAGE}]", "Real", self._lists()
        outcome = {"recognise": "Bool", "classify": "Category", "cost": "Real"}[kind]
        return "image", _IMAGE, outcome, self._singles()

    def _singles(self) -> Iterator[list[object]]:
        for index, (label, part) in enumerate(
            zip(self.domain.labels, self.domain.parts, strict=True)
        ):
            value = int(label == self.step.label) if self.step.kind == "recognise" else label
            yield [NAMES[part], self._cell(index), value]

    def _lists(self) -> Iterator[list[object]]:
        for part, count in enumerate((self.step.rows, *_HELD_OUT_LISTS)):
            pool = np.flatnonzero(self.domain.parts == part)
            counted = self.domain.labels[pool] == self.step.label
            for length in self.rng.choice(_LENGTHS[part], count):
                indices = self.rng.choice(pool, length)
                value = self.domain.labels[indices].sum()
                if self.step.kind == "count":
                    hits = self.rng.random(int(length)) < _COUNTED_SHARE
                    indices, value = self._sample_mixed(hits, pool, counted), hits.sum()
                yield [NAMES[part], "; ".join(map(self._cell, indices)), value]

    def _grids(self) -> Iterator[list[object]]:
        for part, count in enumerate((self.step.rows, *_HELD_OUT_GRIDS)):
            pool = np.flatnonzero(self.domain.parts == part)
            is_free = self.domain.labels[pool] == 0
            for side in self.rng.choice(_SIDES[part], count):
                grid = nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, side))
                indices = self._sample_mixed(
                    np.arange(side**2) == self.rng.integers(side**2), pool, is_free
                )
                lengths = distances(grid, self.domain.labels[indices].tolist())
                for node, index in enumerate(indices):
                    grid.nodes[node].update(grid=self._cell(index), distance=lengths[node])
                yield [NAMES[part], json.dumps(nx.node_link_data(grid, edges="edges"))]

    def _sample_mixed(self, wanted: Flags, pool: Indices, special: Flags) -> Indices:
        """Sample from `pool`: a `special` image where `wanted` is true, and another elsewhere."""
        specials, others = (
            self.rng.choice(pool[mask], len(wanted)) for mask in (special, ~special)
        )
        return np.where(wanted, specials, others)

    def _cell(self, index: int) -> str:
        return f"{self.step.domain}.npy#{index}"
