"""An encoder for an image without labels, learnt from the outcome."""

import math
from dataclasses import replace

import torch

from houdini.common.columns import Indices
from houdini.common.seeds import seed_for
from houdini.language import types
from houdini.language.checker import check
from houdini.language.queries import all_variables
from houdini.language.terms import Call, Quoted
from houdini.library.compiler import Population
from houdini.library.image_bank import ImageBank
from houdini.library.modules.image_encoder import ImageEncoder
from houdini.library.modules.layers import ModuleStack
from houdini.library.values import Rows
from houdini.library.weights import Weights
from houdini.runs.checkpoints import digest
from houdini.runs.encoder import new_image_encoder
from houdini.synthesis.perception.protocol import EncoderSource, FittedEncoder
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.training.hyperparameters import Hyperparameters
from houdini.synthesis.training.trainer import image_steps, train

_RATE_SHARE = 0.25  # of the programs' learning rate
_TUNING_SHARE = 0.125  # of the steps


class FromOutcome(EncoderSource):
    """Trains a network end to end, and keeps its CNN."""

    def applies(self, image: str) -> bool:
        return image in self.model.scope.visible and not self.model.task.images[image].visible

    def fit(self, image: str, data: TrainingData) -> FittedEncoder:
        network = OutcomeNetwork(self, image, data)
        network.fit()
        encoder, pixels = network.encoder(), self.dataset.images[image].pixels
        encoder.standardise(encoder.read(pixels, self.dataset.images_in(image, data.split.train)))
        return FittedEncoder(encoder, self.features(encoder, image))


class OutcomeNetwork:
    """`mlp(concat(cnn(image), …))` on an image's pixels and on the other variables.

    With `shifts`, it trains on images that are moved a little, so that it memorises less.
    """

    def __init__(
        self, source: EncoderSource, image: str, data: TrainingData, shifts: bool = False
    ) -> None:
        self.model, self.context, self.image = source.model, source.context, image
        type_, pixels = data.scope.inputs[image], source.dataset.images[image].pixels
        bank = ImageBank(types.dimensions(type_), shifts)
        others = {name: seen for name, seen in data.scope.visible.items() if name != image}
        self.data = replace(
            data,
            scope=(scope := replace(data.scope, visible=others)),
            layout=replace(data.layout, image_banks={type_: bank}),
            inputs=Rows(data.inputs.variables, {image: bank.add(pixels)[None]}),
        )
        read = Call("cnn", (Quoted(image),))
        if others or scope.columns:
            read = Call("concat", (read, all_variables(scope)))
        self.seed = int(torch.randint(2**62, ()))
        self.population = Population(
            [check(Call("mlp", (read,)), scope)], [self.seed], self.data.layout
        )
        (self._stack,) = (m for m in self.population.modules() if isinstance(m, ModuleStack))
        self._fitted: Weights = {}

    def fit(self) -> None:
        """Train it under the task's objective."""
        stage = f"Learning to read {self.image}, end to end"
        self._fitted = self._train(stage, self.context.hyperparameters, self.seed, 1.0)

    def tune(self, objective: str) -> None:
        """Train it a little more under another objective, from the weights that `fit` gave."""
        self.population.load_state_dict(self._fitted)
        # The lowest validation loss would be that of the weights with the shortcut.
        settings = replace(self.context.hyperparameters.under(objective), keeps_best_weights=False)
        stage = f"Trying {objective} on {self.image}"
        self._train(stage, settings, seed_for(self.seed, objective), _TUNING_SHARE)

    def encoder(self) -> ImageEncoder:
        """A copy of its CNN."""
        encoder = new_image_encoder(self.model, self.image, self.model.backbone)
        state = self._stack.member(0)
        encoder.backbone.load_state_dict({key: state[key] for key in encoder.backbone.state_dict()})
        return encoder

    def metrics(self, rows: Indices) -> dict[str, float | None]:
        return self.data.main_measure(self.data.predict(self.population, rows)[0], rows)

    def _train(self, stage: str, settings: Hyperparameters, seed: int, share: float) -> Weights:
        context, population = self.context, self.population

        def trained() -> Weights:
            steps = math.ceil(share * image_steps(self.data, self.model.task))
            context.progress.start(stage, steps)
            slower = replace(settings, learning_rate=_RATE_SHARE * settings.learning_rate)
            train(population, self.data, slower, steps, seed, context.progress, curve=share == 1)
            return population.weights()

        weights = context.checkpoints.tensors(digest("network", self.image, seed), trained)
        population.load_state_dict(weights)
        return weights
