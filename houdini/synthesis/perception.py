"""Training each image's CNN once, so that every candidate shares its cached outputs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from houdini.common.pixels import at_once
from houdini.errors import HoudiniError
from houdini.language import types
from houdini.language.checker import check
from houdini.language.terms import Call, Quoted
from houdini.library.album import Album
from houdini.library.backbones import FRESH_RATE, TUNING_RATE
from houdini.library.compiler import Population
from houdini.library.layers import OneByOne
from houdini.library.readers import Reader
from houdini.library.values import Rows
from houdini.synthesis.lent_readers import lent_readers
from houdini.synthesis.model import Model, ReaderOrigin
from houdini.synthesis.objective import Recipe
from houdini.synthesis.optimiser import Optimiser
from houdini.synthesis.problem import Problem
from houdini.synthesis.progress import Progress
from houdini.synthesis.records import Reading
from houdini.synthesis.seeds import seed_for
from houdini.synthesis.shelf import Fit
from houdini.synthesis.stems import all_variables
from houdini.synthesis.training import image_updates, train
from houdini.tasks.dataset import Dataset

_WEIGHT_DECAY = 0.05
_PROBE_ROWS = 4000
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

    def readers(
        self, fits: Sequence[Fit], seed: int
    ) -> tuple[dict[str, Reader], dict[str, ReaderOrigin]]:
        """Train or borrow a reader for each image, and fill what it sees into the variables."""
        readers, origins, model = {}, {}, self.model
        # Labelled images first: the others learn what those and the columns leave unexplained.
        for name in sorted(
            model.scope.visible, key=lambda name: not model.task.images[name].visible
        ):
            with torch.random.fork_rng(devices=[]):
                torch.manual_seed(seed_for(seed, "reader", name))
                if not model.task.images[name].visible:
                    readers[name] = self._fit_to_outcome(name)
                elif borrowed := self._borrow(name, fits):
                    readers[name], origins[name] = borrowed
                else:
                    readers[name] = model.new_reader(name, model.layout.backbone, pretrained=True)
                    _Labels(self, name).fit(readers[name], f"Learning to read {name}", FRESH_RATE)
            variables = self.problem.inputs.variables
            model.read_into(variables, name, readers[name], self.dataset.images[name])
            if not variables[0, self.dataset.split.seen].isfinite().all():
                raise HoudiniError(
                    f"{self.dataset.cohort.task.path}: the CNN for '{name}' diverged. Check its "
                    "labels for extreme values, or lower learning_rate under [training]."
                )
        return readers, origins

    def _borrow(self, name: str, fits: Sequence[Fit]) -> tuple[Reader, ReaderOrigin] | None:
        """The library's best reader: as it is, unless a short trial shows that a copy gains."""
        labels, best = _Labels(self, name), None
        for lent in lent_readers(name, fits, self.model):
            found = (not lent.is_complete, labels.validation_loss(lent.reader))
            if best is None or found < best[0]:
                best = found, lent
        if best is None:
            return None
        (_, before), lent = best
        reader, called = lent.reader, lent.fit.name
        kept = {key: tensor.clone() for key, tensor in reader.state_dict().items()}
        gain = 1.0
        if lent.is_complete:
            labels.fit(reader, f"Trying {called} on {name}", TUNING_RATE, _TRIAL_SHARE)
            gain = 1 - labels.validation_loss(reader) / before if before else 0.0
        if gain > _LARGE_GAIN:
            labels.fit(reader, f"Learning to read {name}, from {called}", FRESH_RATE / 2)
        if not (is_tuned := gain > _SOME_GAIN):
            reader.load_state_dict(kept)
        backbone, digest = lent.fit.entry.architecture.backbone, lent.fit.entry.hash
        return reader, ReaderOrigin(module=called, hash=digest, backbone=backbone, tuned=is_tuned)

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
        steps = math.ceil(image_updates(problem, self.model.task) / 2)  # a step makes two updates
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


class _Labels:
    """One image's visible variables, as something to fit a reader to."""

    def __init__(self, perception: Perception, name: str) -> None:
        dataset, model = perception.dataset, perception.model
        visible = model.task.images[name].visible
        numbers = [model.encodings[v].numbers(dataset.cohort.variables[v]) for v in visible]
        self.labels = torch.tensor(np.array(numbers)).float()
        self.pixels = dataset.images[name].pixels
        train, validation = (
            torch.from_numpy(dataset.images_in(name, rows))
            for rows in (dataset.split.train, dataset.split.validation)
        )
        for variable, known in zip(visible, self.labels[:, train].isfinite().any(1), strict=True):
            if not known:
                problem = "no training row has both this label and an image. Label more rows."
                raise dataset.cohort.table.error(variable, None, problem)
        self.train, validation = (
            rows[self.labels[:, rows].isfinite().any(dim=0)] for rows in (train, validation)
        )
        validation = validation if len(validation) else self.train
        self.validation = validation[:: math.ceil(len(validation) / _PROBE_ROWS)]
        self.updates = image_updates(perception.problem, model.task, len(self.train))
        self.batch_size, self.progress = model.task.training.batch_size, perception.progress

    def fit(self, reader: Reader, stage: str, rate: float, share: float = 1.0) -> None:
        steps = math.ceil(share * self.updates)
        self.progress.start(stage, steps)
        optimiser = Optimiser(reader, rate, _WEIGHT_DECAY)
        reader.train()
        for step in range(steps):
            optimiser.anneal(step, steps)
            batch = self.train[torch.randint(len(self.train), (self.batch_size,))]
            optimiser.minimise(self._loss(reader, batch) / len(batch))
            self.progress.advance()

    @torch.no_grad()
    def validation_loss(self, reader: Reader) -> float:
        batches = self.validation.split(at_once(self.pixels.shape))
        return sum(float(self._loss(reader.eval(), batch)) for batch in batches)

    def _loss(self, reader: Reader, rows: Tensor) -> Tensor:
        scores = reader.scores(torch.from_numpy(self.pixels[rows.numpy()]))
        parts = zip(scores, self.labels[:, rows], reader.codes, strict=True)
        return torch.stack([_label_loss(s, label, code is None) for s, label, code in parts]).sum()


def _label_loss(scores: Tensor, labels: Tensor, is_real: bool) -> Tensor:
    known = labels.isfinite()
    scores, labels = scores[known], labels[known]
    if is_real:
        return functional.huber_loss(scores[:, 0], labels, reduction="sum", delta=0.5)
    return functional.cross_entropy(scores, labels.long(), reduction="sum")


def readings(dataset: Dataset, model: Model, variables: Tensor) -> dict[str, Reading]:
    """How well each visible variable is read on the validation rows."""
    found = {}
    for image, declared in model.task.images.items():
        for name in declared.visible:
            encoding = model.encodings[name]
            labels = encoding.numbers(dataset.cohort.variables[name])
            rows = dataset.split.validation
            rows = rows[dataset.images[image].present[rows] & ~np.isnan(labels[rows])]
            if not len(rows):
                continue
            seen = variables[0, rows, model.layout.places[name]].double()
            if encoding.kind == "Real":
                error = encoding.scale * np.abs(seen[:, 0].numpy() - labels[rows]).mean()
                found[name] = Reading(image=image, measure="mean absolute error", value=error)
            else:
                nearest = torch.cdist(seen, torch.tensor(encoding.codes)).argmin(dim=1).numpy()
                accuracy = (nearest == labels[rows]).mean()
                found[name] = Reading(image=image, measure="accuracy", value=accuracy)
    return found
