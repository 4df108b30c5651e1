"""Learning how to read each of a cohort's bags, and adding the variables that they give."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from houdini.bags import kinds, pooling
from houdini.bags.coding import (
    Coding,
    Embedder,
    affine,
    embedding_of,
    of_shares,
    sampled,
    with_columns,
)
from houdini.bags.files import ERRORS, read_file
from houdini.bags.records import BagVariable, Kind, Kinds
from houdini.causal.study import Study
from houdini.common.backbones import sized
from houdini.common.columns import Column, Floats, Indices
from houdini.common.cores import one_thread
from houdini.common.progress import Progress, tracked
from houdini.common.seeds import seed_for
from houdini.common.thinning import thinned
from houdini.common.workers import THIS_PROCESS, Workers
from houdini.errors import HoudiniError
from houdini.language.types import dimensions
from houdini.tasks.data.cohort import Cohort
from houdini.tasks.data.splits import Split
from houdini.tasks.inputs.bags import Bags, item_files
from houdini.tasks.inputs.columns import read_column
from houdini.tasks.inputs.structures import read_structure
from houdini.tasks.spec.declaration import Declaration
from houdini.tasks.tables.table import resolve_path

_SAMPLED_ITEMS, _SAMPLED_ROWS, _MOST_FITTED_ROWS = 25_000, 1000, 2000
_KEPT_BYTES = 2**27  # of embeddings, which saves computing them twice
_TELLING_PRESENCE = (0.05, 0.8)  # the shares of bags between which `any` is a variable


@dataclass(frozen=True)
class Learnt:
    """How one bag is read."""

    kinds: Kinds
    coding: Coding
    embedder: Embedder
    head_on_all_rows: Floats

    @property
    def refitted(self) -> "Learnt":
        """For a top program that has been scored, and then fitted to all rows."""
        return replace(self, coding=replace(self.coding, top_head=self.head_on_all_rows))


def with_kinds(
    cohort: Cohort,
    split: Split,
    seed: int,
    progress: Progress,
    device: str = "cpu",
    workers: Workers = THIS_PROCESS,
) -> tuple[Cohort, dict[str, Learnt]]:
    """The cohort with its bags coded, and their variables as columns. Test rows teach nothing."""
    learnt = {}
    for name, bags in cohort.bags.items():
        backbone = sized(cohort.task.spec.training.backbone or "")
        learner = _Learner(cohort, bags, split, seed_for(seed, "kinds", name), progress, workers)
        learnt[name], items, columns = learner.run(Embedder(bags.declared, backbone, {}, device))
        cohort = _extended(cohort, bags, learnt[name].kinds, items, columns)
    return cohort, learnt


class _Learner:
    def __init__(
        self,
        cohort: Cohort,
        bags: Bags,
        split: Split,
        seed: int,
        progress: Progress,
        workers: Workers,
    ) -> None:
        self.cohort, self.bags, self.split, self.workers = cohort, bags, split, workers
        self.seed, self.progress, self.kept = seed, progress, dict[int, NDArray[Any]]()
        site = cohort.environment
        self.sites = site.values.astype(np.intp) if site else np.zeros(len(cohort), np.intp)

    def run(self, embedder: Embedder) -> tuple[Learnt, list[Floats], dict[str, Floats]]:
        """With each row's coded items, and the values of the variables."""
        coding, names, accuracy = self._sorted(embedder)
        rows, stage = range(len(self.cohort)), f"Sorting {self.bags.name} into kinds"
        readings = list(map(coding.read, self._embedded(rows, embedder, stage)))
        shares, seen = np.array([reading.shares for reading in readings]), self.split.non_test
        is_training, training = np.isin(seen, self.split.train), shares[self.split.train]
        marks = [kinds.marks_a_site(own, self.sites[seen], is_training) for own in shares[seen].T]
        if all(marks):
            problem = (
                "each site has kinds of item of its own, so none can be compared between sites."
            )
            remedy = "Use embeddings that depend less on the scanner, or give labelled kinds."
            raise self.cohort.table.error(self.bags.name, None, f"{problem} {remedy}")
        coding = replace(coding, is_kept=~np.array(marks))
        affected = np.flatnonzero(shares[:, marks].any(axis=1)).tolist()
        again = self._embedded(affected, embedder, "Leaving out a site's own items")
        for row, embeddings in zip(affected, again if affected else (), strict=True):
            readings[row] = coding.read(embeddings)
        described = [
            Kind(name=name, share=own.mean(), presence=(own > 0).mean(), marks_site=marked)
            for name, own, marked in zip(names, training.T, marks, strict=True)
        ]
        shares = np.array([reading.shares for reading in readings])
        variables = list(self._variables(described))
        with one_thread():
            pooled = np.array([reading.pooled for reading in readings], float)
            columns, head, explained = self._with_outcome(variables, names, shares, pooled)
            on_all_rows = head
            if variables[-1].measure == "pooled":
                every, study = self._fitted(np.arange(len(shares)))
                on_all_rows = pooling.pooled_ridge(pooled[every], study, self.seed).weights
        found = Kinds(kinds=described, variables=variables, accuracy=accuracy, explained=explained)
        learnt = Learnt(found, replace(coding, head=head, top_head=head), embedder, on_all_rows)
        return learnt, [reading.items for reading in readings], columns

    def _embedded(
        self, rows: Sequence[int], embedder: Embedder, stage: str
    ) -> Iterator[NDArray[Any]]:
        # Stored embeddings take less time to read than to send.
        workers = self.workers if self.bags.declared.item.name == "Image" else THIS_PROCESS
        new = [row for row in rows if row not in self.kept]
        computed = workers.each(partial(embedding_of, self.bags, embedder), new)
        for row in tracked(rows, stage, self.progress):
            embeddings = self.kept[row] if row in self.kept else next(computed)
            if (len(self.kept) + 1) * embeddings.nbytes <= _KEPT_BYTES:
                self.kept[row] = embeddings
            yield embeddings

    def _sorted(self, embedder: Embedder) -> tuple[Coding, list[str], float | None]:
        """A coding with no head yet, the kinds' names, and the accuracy on any labels."""
        rows, parts = thinned(self.split.train, _SAMPLED_ROWS), []
        for embeddings in self._embedded(rows.tolist(), embedder, f"Reading {self.bags.name}"):
            chosen = sampled(embeddings, math.ceil(_SAMPLED_ITEMS / len(rows)))
            parts.append(embeddings[chosen])
        owners = rows.repeat([len(part) for part in parts])
        sample = kinds.Sample(np.vstack(parts), self.cohort.groups[owners], self.sites[owners])
        (width,) = dimensions(self.bags.declared.coded.item)
        with one_thread():
            projection, accuracy = kinds.principal_components(sample, width), None
            if self.bags.declared.kinds is None:
                scores, kind_of = kinds.clustered(sample, projection, self.seed)
                names = [str(number + 1) for number in range(kind_of.max() + 1)]
            else:
                labelled = self._labelled(embedder)
                names, kind_of = list(labelled), np.arange(len(labelled))
                labels = kind_of.repeat([len(own) for own in labelled.values()])
                scores, accuracy = kinds.classified(np.vstack([*labelled.values()]), labels)
        members = np.eye(len(names))[kind_of[affine(sample.embeddings, scores).argmax(axis=1)]].T
        members /= members.sum(axis=1, keepdims=True).clip(min=1)
        centres = members @ affine(sample.embeddings, projection)
        layer, is_kept = pooling.random_layer(width, self.seed), np.ones(len(names), bool)
        coding = Coding(projection, scores, kind_of, centres, is_kept, layer, *np.zeros((2, 0)))
        return coding, names, accuracy

    def _labelled(self, embedder: Embedder) -> dict[str, NDArray[Any]]:
        task, declared = self.cohort.task, self.bags.declared
        folder = resolve_path(declared.kinds or "", task.path.parent)
        where = f"{task.path}: [inputs] {self.bags.name}.kinds"
        labelled: dict[str, list[NDArray[Any]]] = {}
        files = item_files(folder, declared) if folder.is_dir() else []
        for file in tracked(files, "Reading the labelled items", self.progress):
            first, *below = file.relative_to(folder).parts
            name = re.sub(r"\W+", "_", first if below else file.stem)
            try:
                labelled.setdefault(name, []).append(embedder([read_file(file, declared)]))
            except ERRORS as error:
                raise HoudiniError(
                    f"{where}: {file} cannot be read: {error}. Replace it."
                ) from None
        items = {name: np.vstack(parts) for name, parts in labelled.items()}
        if len(items) < 2 or min(map(len, items.values())) < 2:
            raise HoudiniError(
                f"{where}: {folder} needs two or more kinds, each with two or more items. Give "
                "each kind a folder, or a file of embeddings, with its name."
            )
        return items

    def _variables(self, described: list[Kind]) -> Iterator[BagVariable]:
        usable = [(i, k) for i, k in enumerate(described) if k.presence and not k.marks_site]
        # The second of two shares says nothing more.
        for index, kind in usable[:1] if len(usable) == 2 else usable:
            name = f"share({self.bags.name} = kind {kind.name})"
            yield BagVariable(name=name, measure="share", kinds=(index,))
        for index, kind in usable:
            if _TELLING_PRESENCE[0] <= kind.presence <= _TELLING_PRESENCE[1]:
                name = f"any({self.bags.name} = kind {kind.name})"
                yield BagVariable(name=name, measure="any", kinds=(index,))

    def _fitted(self, rows: Indices) -> tuple[Indices, Study]:
        outcome, groups = self.cohort.outcome, self.cohort.groups
        rows = thinned(rows, _MOST_FITTED_ROWS, outcome.cases())
        return rows, Study((), outcome, self.sites, (), groups).take(rows)

    def _with_outcome(
        self, variables: list[BagVariable], names: list[str], shares: Floats, pooled: Floats
    ) -> tuple[dict[str, Floats], Floats, dict[str, float]]:
        """Add a ratio and a pooled score to the variables, each if it clearly predicts better."""
        cohort, bag = self.cohort, self.bags.name
        rows, study = self._fitted(self.split.non_test)
        if pair := pooling.telling_pair(shares[rows], study):
            one, other = (names[index] for index in pair)
            name = f"share({bag} = kind {one} of kinds {one} and {other})"
            variables.append(BagVariable(name=name, measure="ratio", kinds=pair))
        columns = {variable.name: of_shares(variable, shares) for variable in variables}
        readable = pooling.ridge(np.column_stack([*columns.values()])[rows], study, self.seed)
        network = pooling.pooled_ridge(pooled[rows], study, self.seed)
        if pooling.is_clearly_better(network, readable):
            name = f"pooled_{bag}"
            while name in (*cohort.table.columns, *cohort.table.unused):
                name += "_"
            variables.append(BagVariable(name=name, measure="pooled"))
            columns[name] = pooling.scores_of(network, pooled, rows)
        return columns, network.weights, {"kinds": 1 - readable.error, "pooled": 1 - network.error}


def _extended(
    cohort: Cohort, bags: Bags, found: Kinds, items: list[Floats], columns: Mapping[str, Floats]
) -> Cohort:
    name, spec, coded = bags.name, cohort.task.spec, bags.declared.coded
    rows: Indices = np.arange(len(cohort))
    table = with_columns(cohort.table, name, rows, items, columns)
    added = {variable.name: Declaration(type=variable.type) for variable in found.variables}
    design = {key: (*names, *added) for key, names in spec.causes.design.items() if name in names}
    inputs, causes = spec.inputs | {name: coded} | added, spec.causes.model_copy(update=design)
    spec = spec.model_copy(update={"inputs": inputs, "causes": causes})
    structure, variables = read_structure(table, name, coded), dict[str, Column](cohort.variables)
    variables |= {n: read_column(table, n, declared) for n, declared in added.items()}
    components = [read_column(structure.items, part, coded) for part in structure.items.columns]
    shares = tuple(v.name for v in found.variables if v.measure == "share")
    return replace(
        cohort,
        task=replace(cohort.task, declared=spec),
        table=table,
        variables=variables,
        structures=cohort.structures | {name: structure},
        components=cohort.components | {name: components},
        of_bags=cohort.of_bags | {name: found.names},
        wholes=(*cohort.wholes, shares) if shares[1:] else cohort.wholes,
        pooled=(*cohort.pooled, *found.pooled),
        untested=(*cohort.untested, *(v.name for v in found.variables if not v.is_tested)),
    )
