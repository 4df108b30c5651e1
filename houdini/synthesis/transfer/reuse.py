"""A library's part in one run: what is offered, what is tried, and what the user must know."""

from collections.abc import Collection, Iterable
from functools import cached_property

import numpy as np

from houdini.common.progress import Progress
from houdini.errors import HoudiniError, counted
from houdini.language.parser import parse
from houdini.language.primitives import PRIMITIVES
from houdini.language.registry import Registry
from houdini.language.terms import MODULE, TUNED, LanguageError
from houdini.library.store.folder import Store
from houdini.library.trained import ROWS
from houdini.runs.model import Model
from houdini.runs.ports import ports_of
from houdini.runs.result import LibrarySummary
from houdini.synthesis.search.prefixes import modules_in
from houdini.synthesis.search.priority import combinators_in
from houdini.synthesis.search.space import SearchSpace
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.transfer.adapters import AdaptedModule, adapt_modules
from houdini.synthesis.transfer.dataflow import Dataflow
from houdini.synthesis.transfer.leakage import Fingerprints, Hashes
from houdini.synthesis.transfer.probes import ProbeResults, shortlist
from houdini.synthesis.transfer.shelf import Matches, ModuleMatch, open_shelf
from houdini.tasks.data.dataset import Dataset


class Loan:
    """Without a store, it offers nothing."""

    def __init__(self, store: Store | None, dataset: Dataset, progress: Progress) -> None:
        self.store, self.dataset, self.progress = store, dataset, progress
        self.task, self.ports = dataset.cohort.task, ports_of(dataset)
        self.shelf = open_shelf(store, self.ports) if store else Matches()
        self.fingerprints = Fingerprints(dataset, self.ports)
        self.offers: dict[str, AdaptedModule] = {}
        self.shortlist = ProbeResults([], {})
        self.warnings: list[str] = []
        for data in self.shelf.problems:
            self._warn(data)
        for name in sorted(
            self.named & self.shelf.entries.keys() - {f.name for f in self.shelf.fits}
        ):
            unfit = f"its type, {self.shelf.entries[name].signature}, fits no input of the task."
            reason = self.shelf.passed_over.get(name, unfit)
            raise HoudiniError(
                f"{self.task.path}: [search] {MODULE}{name} cannot be used: {reason}"
            )

    @cached_property
    def named(self) -> set[str]:
        """The modules that the task's own program or sketch calls."""
        return {name.removeprefix(MODULE).removesuffix(TUNED) for name in self.task.modules_named}

    @property
    def has_image_modules(self) -> bool:
        unlabelled = {name for name, image in self.task.spec.images.items() if not image.visible}
        read = {name for fit in self.shelf.fits for own in fit.sources.values() for name in own}
        return bool(read & unlabelled) or self.task.has_image_primitives

    def offer(self, model: Model) -> None:
        """Convert the modules for the task, and check its sketch before anything trains."""
        self.offers = {offer.name: offer for offer in adapt_modules(self.shelf.fits, model)}
        self.task.sketch(model.scope, self._registry(self.offers))

    def space(self, data: TrainingData) -> SearchSpace:
        """Probe the modules, and give the search the best of them."""
        offers = list(self.offers.values())
        dataflow = Dataflow(offers, self.ports)
        if self.task.spec.search.program is None:
            self.shortlist = shortlist(offers, self.shelf, dataflow, data, self.progress)
        tried = self.named.union(*(modules_in(prefix.node) for prefix in self.shortlist.prefixes))
        self.check_rows(self.offers[name].fit for name in sorted(tried))
        return SearchSpace(
            self.task,
            data.scope,
            registry=self._registry(tried),
            prefixes=self.shortlist.prefixes,
            library_patterns=self._precedents(),
            fault=dataflow.fault,
        )

    def check_rows(self, fits: Iterable[ModuleMatch]) -> None:
        """Warn of each module that was trained on rows that this task holds out."""
        for fit in fits:
            images = {n for own in fit.sources.values() for n in own if n in self.dataset.images}
            names = images | {own[0] for own in fit.sources.values() if own}
            for count, sign in self.fingerprints.held_out(trained_on(fit), names):
                self._warn(
                    f"{MODULE}{fit.name} was trained on rows that this task holds out: "
                    f"{counted(count, 'validation or test row')} {sign} as in its training. Losses "
                    "that rest on it may be too low. Give both tasks the same split column."
                )
                break

    def summary(self, used: Collection[str]) -> LibrarySummary | None:
        if self.store is None:
            return None
        return LibrarySummary(
            path=str(self.store.path),
            offered={name: self.shortlist.scores.get(name) for name in self.offers},
            passed_over=self.shelf.passed_over,
            used=sorted(used),
            added=[],
            warnings=self.warnings,
        )

    def _registry(self, names: Iterable[str]) -> Registry:
        offered = (self.offers[name].primitives for name in sorted(names))
        return {**PRIMITIVES, **{name: p for own in offered for name, p in own.items()}}

    def _precedents(self) -> set[frozenset[str]]:
        outlines = set()
        for entry in self.shelf.entries.values():
            try:
                outlines.add(combinators_in(parse(entry.origin.program or "?")))
            except LanguageError:
                continue
        return outlines - {frozenset()}

    def _warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)
            self.progress.note(text)


def trained_on(fit: ModuleMatch) -> Hashes:
    weights = fit.module.weights
    return weights[ROWS].numpy() if ROWS in weights else np.zeros(0, np.int64)
