"""Saving a finished run, and loading its programs back."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load

from houdini.common.files import read_record, write_bytes, write_record, writing
from houdini.errors import HoudiniError
from houdini.language.checker import check
from houdini.language.parser import parse
from houdini.language.primitives import BUILT_IN, PRIMITIVES
from houdini.language.registry import Node
from houdini.language.terms import MODULE, TUNED, Call, Term, subterms
from houdini.library.compiler import Population, Weights, as_bytes
from houdini.library.modules.image_encoder import ImageEncoder
from houdini.library.trained import TrainedModule, require_registered
from houdini.library.values import Layout
from houdini.runs.diagnostics import Diagnostics
from houdini.runs.folder import REMEDY, RunFolder
from houdini.runs.model import Model, StoredModule
from houdini.runs.result import RankedProgram, Result
from houdini.synthesis.scheduling.halving import Candidate
from houdini.synthesis.search.prefixes import modules_in
from houdini.synthesis.transfer.reuse import Loan, trained_on
from houdini.tasks.data.dataset import Dataset


def save_run(
    folder: RunFolder,
    result: Result,
    model: Model,
    diagnostics: Diagnostics,
    loan: Loan,
    readers: Mapping[str, ImageEncoder],
    programs: Sequence[Candidate],
) -> None:
    """Store all that predicting needs, with copies of the library's modules."""
    dataset, nodes = loan.dataset, [candidate.program for candidate in programs]
    offers = [loan.offers[name] for name in sorted(set[str]().union(*map(modules_in, nodes)))]
    own = {part.name for node in nodes for part in node} & (PRIMITIVES.keys() - BUILT_IN.keys())
    modules = {
        o.name: StoredModule(
            architecture=o.module.architecture, output=o.output, hash=o.fit.entry.hash
        )
        for o in offers
    }
    registered = {name: PRIMITIVES[name].signature for name in sorted(filter(None, own))}
    model = model.model_copy(update={"modules": modules, "registered": registered})
    places = {name: place for place, name in enumerate(model.task.images)}
    weights = {
        **{folder.encoder_weights(places[name]): r.state_dict() for name, r in readers.items()},
        **{folder.module_weights(place): o.module.weights for place, o in enumerate(offers)},
        **{folder.program_weights(rank): c.weights or {} for rank, c in enumerate(programs, 1)},
        folder.fingerprints: _fingerprints(loan, model, nodes),
    }
    with writing(folder.path):
        folder.clear()
    for path, tensors in weights.items():
        write_bytes(path, as_bytes(tensors))
    write_bytes(folder.split, _split_as_csv(dataset).encode())
    write_record(folder.model, model)
    write_record(folder.diagnostics, diagnostics)
    write_record(folder.result, result)


def _split_as_csv(dataset: Dataset) -> str:
    table, parts = dataset.cohort.table, np.empty(len(dataset.cohort), dtype=object)
    for name, rows in dataset.split.items():
        parts[rows] = name
    columns = {"line": table.lines, "split": parts.tolist()}
    if table.files:
        numbers = {path: number for number, path in enumerate(dict.fromkeys(table.files), 1)}
        columns["table"] = [numbers[path] for path in table.files]
    records = [list(columns), *zip(*columns.values(), strict=True)]
    return "".join(",".join(map(str, record)) + "\n" for record in records)


def _fingerprints(loan: Loan, model: Model, programs: Sequence[Node]) -> Weights:
    """Those of the training rows, for the modules that a library may later take from this run."""
    prints = loan.fingerprints
    found = {"groups": prints.trained(prints.of_groups)}
    for rank, program in enumerate(programs, start=1):
        found[f"values/{rank}"] = prints.trained(
            prints.of_values(program.reads), prints.of_table(program.reads)
        )
    for name in loan.dataset.images:
        lent = [
            trained_on(loan.offers[o.module].fit) for n, o in model.readers.items() if n == name
        ]
        found[f"image/{name}"] = np.concatenate([prints.trained(prints.of_images(name)), *lent])
    return {name: torch.from_numpy(hashes) for name, hashes in found.items()}


class StoredProgram:
    """One ranked program, rebuilt from its run folder and nothing else."""

    def __init__(self, folder: RunFolder, ranked: RankedProgram) -> None:
        self.folder, self.ranked = folder, ranked
        self.model = read_record(folder.model, Model, REMEDY)
        calls = (part for part in subterms(self._term) if isinstance(part, Call))
        self.called = {call.name for call in calls}

    @cached_property
    def _term(self) -> Term:
        with self._fitting():
            return parse(self.ranked.program)

    @cached_property
    def modules(self) -> dict[str, TrainedModule]:
        names = {name.removesuffix(TUNED) for name in self.called}
        return {
            name: TrainedModule(
                borrowing.architecture, read_weights(self.folder.module_weights(place))
            )
            for place, (name, borrowing) in enumerate(self.model.modules.items())
            if MODULE + name in names
        }

    @cached_property
    def node(self) -> Node:
        registry = dict(PRIMITIVES)
        with self._fitting():
            require_registered({n: s for n, s in self.model.registered.items() if n in self.called})
            for name, module in self.modules.items():
                module.verify()
                registry |= module.primitives(name)
            return check(self.ranked.program, self.model.scope, registry)

    @property
    def inputs_read(self) -> list[str]:
        scope, reads = self.model.scope, set(self.ranked.reads)
        names = [
            name for name in scope.inputs if reads.intersection(scope.visible.get(name, [name]))
        ]
        return names + [name for name in scope.columns if name in reads]

    def population(self, layout: Layout | None = None) -> Population:
        """By default, its images are those that `model.encode` is given."""
        seeds, layout = self.ranked.seeds, replace(layout or self.model.layout, pretrained=False)
        population = Population([self.node] * seeds, range(seeds), layout)
        with _loading(path := self.folder.program_weights(self.ranked.rank)):
            population.load_state_dict(read_weights(path))
        return population

    def reader(self, image: str) -> ImageEncoder:
        reader = self.model.new_image_encoder(image, self.model.backbone_of(image))
        with _loading(
            path := self.folder.encoder_weights(list(self.model.task.images).index(image))
        ):
            reader.load_state_dict(read_weights(path))
        return reader

    @contextmanager
    def _fitting(self) -> Iterator[None]:
        try:
            yield
        except HoudiniError as error:
            place = f"{self.folder.result}: program {self.ranked.rank}"
            raise HoudiniError(f"{place} cannot be rebuilt: {error}") from None


def read_weights(path: Path) -> Weights:
    with _loading(path):
        return load(path.read_bytes())


@contextmanager
def _loading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError, RuntimeError) as error:
        raise HoudiniError(
            f"{path}: the weights cannot be loaded ({' '.join(str(error).split())}). Restore the "
            "file, or run the task again."
        ) from None
