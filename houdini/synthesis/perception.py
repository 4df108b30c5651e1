"""Training each image's CNN once, so that every candidate shares its cached outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from houdini.errors import HoudiniError
from houdini.language import types
from houdini.language.checker import check
from houdini.language.terms import Call, Quoted
from houdini.library.album import Album
from houdini.library.backbones import FRESH_RATE, TUNING_RATE
from houdini.library.compiler import Population, Weights, prefixed, under
from houdini.library.layers import OneByOne
from houdini.library.readers import Reader
from houdini.library.values import Rows
from houdini.synthesis.checkpoints import Checkpoints, digest
from houdini.synthesis.labels import Labels
from houdini.synthesis.lent_readers import lent_readers
from houdini.synthesis.loan import Loan
from houdini.synthesis.model import Model, ReaderOrigin
from houdini.synthesis.objective import Recipe
from houdini.synthesis.problem import Problem
from houdini.synthesis.progress import Progress
from houdini.synthesis.seeds import seed_for
from houdini.synthesis.shelf import Fit
from houdini.synthesis.stems import all_variables
from houdini.synthesis.training import image_steps, train
from houdini.tasks.dataset import Dataset

_TRIAL_SHARE = 0.15  # of the updates, in which a lent reader may show that it has more to learn
# By how much the trial must lower the loss for its weights to be kept, and for training to go on.
_SOME_GAIN, _LARGE_GAIN = 0.02, 0.25


@dataclass(frozen=True)
class Perception:
    dataset: Dataset
    model: Model
    problem: Problem
    recipe: Recipe
    progress: Progress
    checkpoints: Checkpoints
    shared: Checkpoints
    """For readers that learn from labels, which other tasks on the same images can use."""

    def readers(self, loan: Loan, seed: int) -> tuple[dict[str, Reader], dict[str, ReaderOrigin]]:
        """Train or borrow a reader for each image, and fill what it sees into the variables."""
        readers, origins, model = {}, {}, self.model
        variables = self.problem.inputs.variables
        # Labelled images first: the others learn what those and the columns leave unexplained.
        for name in sorted(
            model.scope.visible, key=lambda name: not model.task.images[name].visible
        ):
            images, seen = self.dataset.images[name], None
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(seed_for(seed, "reader", name))
                if not model.task.images[name].visible:
                    readers[name] = self._from_outcome(name)
                elif borrowed := self._borrow(name, loan.shelf.fits):
                    readers[name], origins[name] = borrowed
                else:
                    pixels = digest(*loan.fingerprints.of_images(name))
                    readers[name], seen = self._fit_to_labels(name, pixels)
            model.read_into(variables, name, readers[name], images, seen)
            if not variables[0, self.dataset.split.seen].isfinite().all():
                raise HoudiniError(
                    f"{self.dataset.cohort.task.path}: the CNN for '{name}' diverged. Check its "
                    "labels for extreme values, or lower learning_rate under [training]."
                )
        return readers, origins

    def _fit_to_labels(self, name: str, pixels: str) -> tuple[Reader, Tensor]:
        """A fresh reader, and what it sees. `pixels` is a hash of the images."""
        model, images, labels = self.model, self.dataset.images[name], self._labels(name)

        def fitted() -> Weights:
            reader = model.new_reader(name, model.layout.backbone, pretrained=True).to(
                self.problem.device
            )
            labels.fit(reader, f"Learning to read {name}", FRESH_RATE)
            seen = reader.read(images.pixels, np.flatnonzero(images.present))
            return prefixed("reader.", reader.cpu().state_dict()) | {"seen": seen}

        encodings = [model.encodings[variable] for variable in model.task.images[name].visible]
        settings = (model.layout.backbone, labels.updates, labels.batch_size, torch.initial_seed())
        key = digest(pixels, labels.labels.numpy(), labels.train.numpy(), encodings, settings)
        found = self.shared.tensors(key, fitted)
        reader = model.new_reader(name, model.layout.backbone)
        reader.load_state_dict(under("reader.", found))
        return reader, found["seen"]

    def _labels(self, name: str) -> Labels:
        return Labels(self.dataset, self.model, name, self.progress)

    def _borrow(self, name: str, fits: Sequence[Fit]) -> tuple[Reader, ReaderOrigin] | None:
        """The library's best reader: as it is, unless a short trial shows that a copy gains."""
        labels, best = self._labels(name), None
        for lent in lent_readers(name, fits, self.model):
            found = (not lent.is_complete, labels.validation_loss(lent.reader))
            if best is None or found < best[0]:
                best = found, lent
        if best is None:
            return None
        (_, before), lent = best
        reader, called = lent.reader.to(self.problem.device), lent.fit.name
        kept = {key: tensor.clone() for key, tensor in reader.state_dict().items()}
        gain = 1.0
        if lent.is_complete:
            labels.fit(reader, f"Trying {called} on {name}", TUNING_RATE, _TRIAL_SHARE)
            gain = 1 - labels.validation_loss(reader) / before if before else 0.0
        if gain > _LARGE_GAIN:
            labels.fit(reader, f"Learning to read {name}, from {called}", FRESH_RATE / 2)
        if not (is_tuned := gain > _SOME_GAIN):
            reader.load_state_dict(kept)
        backbone, hash_ = lent.fit.entry.architecture.backbone, lent.fit.entry.hash
        return reader.cpu(), ReaderOrigin(
            module=called, hash=hash_, backbone=backbone, tuned=is_tuned
        )

    def _from_outcome(self, name: str) -> Reader:
        key = digest("reader", name)
        weights = self.checkpoints.tensors(key, lambda: self._fit_to_outcome(name).state_dict())
        reader = self.model.new_reader(name, self.model.layout.backbone)
        reader.load_state_dict(weights)
        return reader

    def _fit_to_outcome(self, name: str) -> Reader:
        """Train `mlp(concat(cnn(image), …))` end to end, and keep its CNN."""
        problem, pixels = self.problem, self.dataset.images[name].pixels
        type_ = problem.scope.inputs[name]
        album = Album(types.dimensions(type_))
        others = {image: seen for image, seen in problem.scope.visible.items() if image != name}
        problem = replace(
            problem,
            scope=replace(problem.scope, visible=others),
            layout=replace(problem.layout, albums={type_: album}),
            inputs=Rows(problem.inputs.variables, {name: album.add(pixels)[None]}),
        )
        both = Call("concat", (Call("cnn", (Quoted(name),)), all_variables(problem.scope)))
        seed = int(torch.randint(2**62, ()))
        pilot = Population([check(Call("mlp", (both,)), problem.scope)], [seed], problem.layout)
        steps = image_steps(problem, self.model.task)
        self.progress.start(f"Learning to read {name}, end to end", steps)
        recipe = replace(self.recipe, learning_rate=self.recipe.learning_rate / 4)
        train(pilot, problem, recipe, steps, seed, self.progress)
        (stack,) = (module for module in pilot.modules() if isinstance(module, OneByOne))
        reader = self.model.new_reader(name, problem.layout.backbone)
        own = stack.member(0)
        reader.backbone.load_state_dict({key: own[key] for key in reader.backbone.state_dict()})
        rows = self.dataset.images_in(name, self.dataset.split.train)
        reader.standardise(reader.read(pixels, rows))
        return reader
