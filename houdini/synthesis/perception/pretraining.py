"""Training each image's CNN once, so that every candidate shares its cached outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from houdini.common.progress import Progress
from houdini.common.seeds import seed_for
from houdini.errors import HoudiniError
from houdini.language import types
from houdini.language.checker import check
from houdini.language.terms import Call, Quoted
from houdini.library.compiler import Population, Weights, with_prefix, without_prefix
from houdini.library.image_bank import ImageBank
from houdini.library.modules.backbones import FRESH_RATE, TUNING_RATE
from houdini.library.modules.image_encoder import ImageEncoder
from houdini.library.modules.layers import ModuleStack
from houdini.library.values import Rows
from houdini.runs.checkpoints import Checkpoints, digest
from houdini.runs.model import EncoderOrigin, Model
from houdini.synthesis.perception.pretrained import lent_readers
from houdini.synthesis.perception.supervised import Labels
from houdini.synthesis.search.prefixes import all_variables
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.training.objectives import Hyperparameters
from houdini.synthesis.training.trainer import image_steps, train
from houdini.synthesis.transfer.reuse import Loan
from houdini.synthesis.transfer.shelf import ModuleMatch
from houdini.tasks.data.dataset import Dataset

_TRIAL_SHARE = 0.15  # of the updates, in which a lent reader may show that it has more to learn
# By how much the trial must lower the loss for its weights to be kept, and for training to go on.
_SOME_GAIN, _LARGE_GAIN = 0.02, 0.25


@dataclass(frozen=True)
class Perception:
    dataset: Dataset
    model: Model
    data: TrainingData
    hyperparameters: Hyperparameters
    progress: Progress
    checkpoints: Checkpoints
    shared: Checkpoints
    """For readers that learn from labels, which other tasks on the same images can use."""

    def readers(
        self, loan: Loan, seed: int
    ) -> tuple[dict[str, ImageEncoder], dict[str, EncoderOrigin]]:
        """Train or borrow a reader for each image, and fill what it sees into the variables."""
        readers, origins, model = {}, {}, self.model
        variables = self.data.inputs.variables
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

    def _fit_to_labels(self, name: str, pixels: str) -> tuple[ImageEncoder, Tensor]:
        """A fresh reader, and what it sees. `pixels` is a hash of the images."""
        model, images, labels = self.model, self.dataset.images[name], self._labels(name)

        def fitted() -> Weights:
            reader = model.new_image_encoder(name, model.layout.backbone, pretrained=True).to(
                self.data.device
            )
            labels.fit(reader, f"Learning to read {name}", FRESH_RATE)
            seen = reader.read(images.pixels, np.flatnonzero(images.present))
            return with_prefix("reader.", reader.cpu().state_dict()) | {"seen": seen}

        encodings = [model.encodings[variable] for variable in model.task.images[name].visible]
        settings = (model.layout.backbone, labels.updates, labels.batch_size, torch.initial_seed())
        key = digest(pixels, labels.labels.numpy(), labels.train.numpy(), encodings, settings)
        found = self.shared.tensors(key, fitted)
        reader = model.new_image_encoder(name, model.layout.backbone)
        reader.load_state_dict(without_prefix("reader.", found))
        return reader, found["seen"]

    def _labels(self, name: str) -> Labels:
        return Labels(self.dataset, self.model, name, self.progress)

    def _borrow(
        self, name: str, fits: Sequence[ModuleMatch]
    ) -> tuple[ImageEncoder, EncoderOrigin] | None:
        """The library's best reader: as it is, unless a short trial shows that a copy gains."""
        labels, best = self._labels(name), None
        for lent in lent_readers(name, fits, self.model):
            found = (not lent.is_complete, labels.validation_loss(lent.reader))
            if best is None or found < best[0]:
                best = found, lent
        if best is None:
            return None
        (_, before), lent = best
        reader, called = lent.reader.to(self.data.device), lent.fit.name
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
        return reader.cpu(), EncoderOrigin(
            module=called, hash=hash_, backbone=backbone, tuned=is_tuned
        )

    def _from_outcome(self, name: str) -> ImageEncoder:
        key = digest("reader", name)
        weights = self.checkpoints.tensors(key, lambda: self._fit_to_outcome(name).state_dict())
        reader = self.model.new_image_encoder(name, self.model.layout.backbone)
        reader.load_state_dict(weights)
        return reader

    def _fit_to_outcome(self, name: str) -> ImageEncoder:
        """Train `mlp(concat(cnn(image), …))` end to end, and keep its CNN."""
        data, pixels = self.data, self.dataset.images[name].pixels
        type_ = data.scope.inputs[name]
        image_bank = ImageBank(types.dimensions(type_))
        others = {image: seen for image, seen in data.scope.visible.items() if image != name}
        data = replace(
            data,
            scope=replace(data.scope, visible=others),
            layout=replace(data.layout, image_banks={type_: image_bank}),
            inputs=Rows(data.inputs.variables, {name: image_bank.add(pixels)[None]}),
        )
        both = Call("concat", (Call("cnn", (Quoted(name),)), all_variables(data.scope)))
        seed = int(torch.randint(2**62, ()))
        pilot = Population([check(Call("mlp", (both,)), data.scope)], [seed], data.layout)
        steps = image_steps(data, self.model.task)
        self.progress.start(f"Learning to read {name}, end to end", steps)
        hyperparameters = replace(
            self.hyperparameters, learning_rate=self.hyperparameters.learning_rate / 4
        )
        train(pilot, data, hyperparameters, steps, seed, self.progress)
        (stack,) = (module for module in pilot.modules() if isinstance(module, ModuleStack))
        reader = self.model.new_image_encoder(name, data.layout.backbone)
        own = stack.member(0)
        reader.backbone.load_state_dict({key: own[key] for key in reader.backbone.state_dict()})
        rows = self.dataset.images_in(name, self.dataset.split.train)
        reader.standardise(reader.read(pixels, rows))
        return reader
