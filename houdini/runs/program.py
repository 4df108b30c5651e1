"""Loading one ranked program back from a run folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.torch import load

from houdini.common.columns import Floats
from houdini.common.files import sha256
from houdini.errors import HoudiniError, listing
from houdini.language.checker import check
from houdini.language.primitives import PRIMITIVES
from houdini.language.registry import Node
from houdini.language.syntax.parser import parse
from houdini.language.terms import Term, called_names, modules_in
from houdini.library.compiler import Population
from houdini.library.modules.image_encoder import ImageEncoder
from houdini.library.store.folder import Store
from houdini.library.trained import TrainedModule, require_registered
from houdini.library.values import Layout
from houdini.library.weights import Weights
from houdini.outcomes.censoring import Hazard
from houdini.runs.encoder import layout_of, new_image_encoder
from houdini.runs.folder import RunFolder
from houdini.runs.result import RankedProgram


class StoredProgram:
    """One ranked program, rebuilt from its run folder and nothing else.

    `harmonise` is the folder of a library's module that new images go through first.
    """

    def __init__(
        self, folder: RunFolder, ranked: RankedProgram, harmonise: str | PathLike[str] | None = None
    ) -> None:
        self.folder, self.ranked = folder, ranked
        self.text = ranked.formula or ranked.program
        """What predicts: its formula if it has one, which needs no weights."""
        self.model = folder.read_model()
        self.harmoniser = None if harmonise is None else self._harmoniser(Path(harmonise))

    @property
    def hazards(self) -> list[Hazard]:
        """Its baseline hazard, if the outcome has one."""
        return self.model.hazards[self.ranked.rank - 1 : self.ranked.rank]

    @property
    def constant(self) -> Floats:
        """The outputs that ignore the inputs. A log hazard has no fixed zero, so it is the mean."""
        return np.array([hazard.centre for hazard in self.hazards] or self.model.constant)

    def _harmoniser(self, path: Path) -> TrainedModule:
        if not path.is_dir():
            raise HoudiniError(
                f"{path}: there is no such module. Give its folder, as LIBRARY/NAME."
            )
        entry, weights = Store(path.parent).read(path.name)
        module = TrainedModule(entry.architecture, load(weights))
        read = [self.model.task.inputs[name].item for name in self.inputs_read]
        if not entry.architecture.is_harmoniser or module.parameters[0] not in read:
            raise HoudiniError(
                f"{path}: its type is {entry.signature}, and the program reads "
                f"{listing(map(str, read)) or 'nothing'}. Give a module that `houdini harmonise` "
                "made from images of the run's shape."
            )
        module.verify()
        return module

    @cached_property
    def _term(self) -> Term:
        with self._rebuilding():
            return parse(self.text)

    @cached_property
    def modules(self) -> dict[str, TrainedModule]:
        """The library's modules that the program calls, from the run's own copies."""
        names = modules_in(self._term)
        return {
            name: TrainedModule(
                stored.architecture, self.read_weights(self.folder.module_weights(index))
            )
            for index, (name, stored) in enumerate(self.model.modules.items())
            if name in names
        }

    @cached_property
    def node(self) -> Node:
        """The type-checked program."""
        registry, called = dict(PRIMITIVES), called_names(self._term)
        with self._rebuilding():
            require_registered({n: s for n, s in self.model.registered.items() if n in called})
            for name, module in self.modules.items():
                module.verify()
                registry |= module.primitives(name)
            return check(self.text, self.model.scope, registry)

    @property
    def inputs_read(self) -> list[str]:
        """The task's inputs that it needs. A visible variable counts as its image."""
        scope, reads = self.model.scope, set(self.ranked.reads)
        names = [
            name for name in scope.inputs if reads.intersection(scope.visible.get(name, [name]))
        ]
        return names + [name for name in scope.columns if name in reads]

    def population(self, layout: Layout | None = None) -> Population:
        """Its trained seeds as a population. For images, pass the layout from `encode_rows`."""
        seeds = self.ranked.seeds
        layout = replace(layout or layout_of(self.model), pretrained=False)
        if self.ranked.formula:
            return Population([self.node], [0], layout)
        population = Population([self.node] * seeds, range(seeds), layout)
        with _loading(path := self.folder.program_weights(self.ranked.rank)):
            population.load_state_dict(self.read_weights(path))
        return population

    def image_encoder(self, image: str) -> ImageEncoder:
        encoder = new_image_encoder(self.model, image, self.model.backbone_of(image))
        path = self.folder.encoder_weights(list(self.model.task.images).index(image))
        with _loading(path):
            encoder.load_state_dict(self.read_weights(path))
        return encoder

    def read_weights(self, path: Path) -> Weights:
        """One of the run's safetensors files, checked against its hash."""
        with _loading(path):
            contents, hashes = path.read_bytes(), self.model.weights
            if hashes.get(self.folder.name_of(path)) != sha256(contents):
                raise SafetensorError(
                    f"the file does not match its hash in {self.folder.model.name}, so it was "
                    "swapped, changed or cut short"
                )
            return load(contents)

    @contextmanager
    def _rebuilding(self) -> Iterator[None]:
        try:
            yield
        except HoudiniError as error:
            location = f"{self.folder.result}: program {self.ranked.rank}"
            raise HoudiniError(f"{location} cannot be rebuilt: {error}") from None


@contextmanager
def _loading(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError, RuntimeError) as error:
        raise HoudiniError(
            f"{path}: the weights cannot be loaded ({' '.join(str(error).split())}). Restore the "
            "file, or run the task again."
        ) from None
