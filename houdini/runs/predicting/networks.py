"""A ranked program as torch modules, with their weights."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.torch import load

from houdini.common.columns import Flags, Floats
from houdini.common.files import sha256
from houdini.errors import HoudiniError, listing
from houdini.language.checker import check
from houdini.language.primitives import PRIMITIVES
from houdini.language.queries import has_formula
from houdini.language.registry import Node
from houdini.language.syntax.parser import parse
from houdini.language.terms import Term, called_names, modules_in
from houdini.library.compiler import Population
from houdini.library.forward import predict
from houdini.library.image_bank import TransformedImages
from houdini.library.modules.image_encoder import ImageEncoder
from houdini.library.store.folder import Store
from houdini.library.trained import TrainedModule, require_registered
from houdini.library.values import Layout, Rows
from houdini.library.weights import Weights
from houdini.runs.encoder import (
    encode_rows,
    layout_of,
    new_image_encoder,
    plain_features,
    with_features,
)
from houdini.runs.folder import RunFolder
from houdini.runs.predicting.inputs import Inputs
from houdini.runs.predicting.program import StoredProgram
from houdini.runs.result import RankedProgram
from houdini.tasks.inputs.images import Images


class CompiledProgram(StoredProgram):
    """`harmonise` is the folder of a library's module that new images go through first."""

    def __init__(
        self, folder: RunFolder, ranked: RankedProgram, harmonise: str | PathLike[str] | None = None
    ) -> None:
        super().__init__(folder, ranked, folder.read_model())
        self.harmoniser = None if harmonise is None else self._harmoniser(Path(harmonise))

    @property
    def may_be_undefined(self) -> bool:
        return has_formula(self.node)

    def outputs(self, inputs: Inputs) -> Floats:
        layout, rows, _ = self.encoded(inputs)
        return predict(self.population(layout), rows).mean(dim=0).double().numpy()

    def plain_features(self, inputs: Inputs, names: Sequence[str]) -> Floats:
        layout, rows, _ = self.encoded(inputs)
        return plain_features(self.model, layout, rows, names)

    def unexplained(self, inputs: Inputs) -> dict[str, Flags]:
        flags = {}
        for name, images in self._images(inputs).items():
            if self.model.task.inputs[name].reader:
                flags[name] = np.zeros(inputs.count, bool)
                flags[name][images.present] = self.image_encoder(name).unexplained(
                    images.pixels, np.flatnonzero(images.present)
                )
        return flags

    def encoded(self, inputs: Inputs) -> tuple[Layout, Rows, dict[str, Images]]:
        """The inputs as tensors, with what the encoders read in their images, and those images."""
        model, images = self.model, self._images(inputs)
        layout, rows = encode_rows(
            model, inputs.count, inputs.columns, inputs.structures, inputs.components, images
        )
        for name in images.keys() - model.scope.structured:
            present = images[name].present
            features = self.image_encoder(name).read(images[name].pixels, np.flatnonzero(present))
            rows = with_features(model, rows, name, present, features)
        return layout, rows, images

    def _images(self, inputs: Inputs) -> dict[str, Images]:
        images = dict(inputs.images)
        for name, own in inputs.images.items():
            item = self.model.task.inputs[name].item
            if self.harmoniser and self.harmoniser.parameters == (item,):
                network = self.harmoniser.harmoniser
                pixels = TransformedImages(own.pixels.shape, own.pixels.__getitem__, network)
                images[name] = replace(own, pixels=pixels)
        return images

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
