"""An encoder for an image without labels, learnt from the outcome."""

from dataclasses import replace

import torch

from houdini.common.pixels import ImageStack
from houdini.language import types
from houdini.language.checker import check
from houdini.language.queries import all_variables
from houdini.language.terms import Call, Quoted
from houdini.library.compiler import Population
from houdini.library.image_bank import ImageBank
from houdini.library.modules.image_encoder import ImageEncoder
from houdini.library.modules.layers import ModuleStack
from houdini.library.values import Rows
from houdini.runs.checkpoints import digest
from houdini.runs.encoder import new_image_encoder
from houdini.synthesis.perception.protocol import EncoderSource, FittedEncoder
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.training.trainer import image_steps, train

_RATE_SHARE = 0.25  # of the programs' learning rate


class FromOutcome(EncoderSource):
    """Trains `mlp(concat(cnn(image), …))` end to end, and keeps its CNN."""

    def applies(self, image: str) -> bool:
        return not self.model.task.images[image].visible

    def fit(self, image: str, data: TrainingData) -> FittedEncoder:
        key = digest("reader", image)
        weights = self.context.checkpoints.tensors(
            key, lambda: self._train(image, data).state_dict()
        )
        encoder = new_image_encoder(self.model, image, self.model.backbone)
        encoder.load_state_dict(weights)
        return FittedEncoder(encoder, self.features(encoder, image))

    def _train(self, image: str, data: TrainingData) -> ImageEncoder:
        context, pixels = self.context, self.dataset.images[image].pixels
        data = _reading_pixels(data, image, pixels)
        joined = Call("concat", (Call("cnn", (Quoted(image),)), all_variables(data.scope)))
        seed = int(torch.randint(2**62, ()))
        population = Population([check(Call("mlp", (joined,)), data.scope)], [seed], data.layout)
        steps, rate = image_steps(data, self.model.task), context.hyperparameters.learning_rate
        context.progress.start(f"Learning to read {image}, end to end", steps)
        slower = replace(context.hyperparameters, learning_rate=_RATE_SHARE * rate)
        train(population, data, slower, steps, seed, context.progress)

        (stack,) = (module for module in population.modules() if isinstance(module, ModuleStack))
        encoder, state = new_image_encoder(self.model, image, self.model.backbone), stack.member(0)
        encoder.backbone.load_state_dict({key: state[key] for key in encoder.backbone.state_dict()})
        encoder.standardise(encoder.read(pixels, self.dataset.images_in(image, data.split.train)))
        return encoder


def _reading_pixels(data: TrainingData, image: str, pixels: ImageStack) -> TrainingData:
    """The data with the image as an input that programs read themselves."""
    type_ = data.scope.inputs[image]
    bank = ImageBank(types.dimensions(type_))
    others = {name: variables for name, variables in data.scope.visible.items() if name != image}
    return replace(
        data,
        scope=replace(data.scope, visible=others),
        layout=replace(data.layout, image_banks={type_: bank}),
        inputs=Rows(data.inputs.variables, {image: bank.add(pixels)[None]}),
    )
