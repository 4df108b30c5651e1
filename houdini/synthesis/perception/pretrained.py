"""A library's CNN as the encoder of an image's visible variables."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor

from houdini.common.backbones import SYNTHESIS
from houdini.common.encoding import Encoding
from houdini.library.modules.backbones import FRESH_RATE, TUNING_RATE
from houdini.library.modules.image_encoder import ImageEncoder
from houdini.library.store.entries import Port
from houdini.library.weights import Weights
from houdini.runs.encoder import new_image_encoder
from houdini.runs.model import EncoderOrigin, Model
from houdini.synthesis.perception.protocol import EncoderSource, FittedEncoder
from houdini.synthesis.perception.supervised import LabelObjective
from houdini.synthesis.training.data import TrainingData
from houdini.synthesis.transfer.adapters import conversion
from houdini.synthesis.transfer.matching import ModuleMatch, level_index, mismatch

_TRIAL_SHARE = 0.15  # the share of the steps spent on a trial of fine-tuning
# By how much the trial must lower the loss for its weights to be kept, and for training to go on.
_SOME_GAIN, _LARGE_GAIN = 0.02, 0.25


@dataclass(frozen=True)
class PretrainedEncoder:
    """A library's CNN, with its last layer rearranged for this task's visible variables."""

    match: ModuleMatch
    state: Weights
    is_complete: bool
    """Whether it knows every visible variable and level. Scores for any others are untrained."""

    def build(self, model: Model, image: str) -> ImageEncoder:
        """An encoder for the image, loaded with these weights."""
        encoder = new_image_encoder(model, image, self.match.entry.architecture.backbone)
        backbone = encoder.backbone
        backbone.load_state_dict({key: self.state[key] for key in backbone.state_dict()})
        return encoder


class FromLibrary(EncoderSource):
    """The library's best encoder: frozen, unless a short trial shows that fine-tuning helps."""

    def applies(self, image: str) -> bool:
        return bool(self.model.task.images[image].visible) and any(self._options(image))

    def fit(self, image: str, data: TrainingData) -> FittedEncoder:
        objective, progress = LabelObjective(self.dataset, self.model, image), self.context.progress
        built = ((option, option.build(self.model, image)) for option in self._options(image))
        best, encoder, initial_loss = min(
            ((option, encoder, objective.validation_loss(encoder)) for option, encoder in built),
            key=lambda tried: (not tried[0].is_complete, tried[2]),
        )
        match, gain = best.match, 1.0
        original = {key: w.clone() for key, w in encoder.to(data.device).state_dict().items()}
        if best.is_complete:
            stage = f"Trying {match.name} on {image}"
            objective.fit(encoder, TUNING_RATE, stage, progress, _TRIAL_SHARE)
            gain = 1 - objective.validation_loss(encoder) / initial_loss if initial_loss else 0.0
        if gain > _LARGE_GAIN:
            stage = f"Learning to read {image}, from {match.name}"
            objective.fit(encoder, FRESH_RATE / 2, stage, progress)
        if not (tuned := gain > _SOME_GAIN):
            encoder.load_state_dict(original)
        backbone = match.entry.architecture.backbone
        origin = EncoderOrigin(
            module=match.name, hash=match.entry.hash, backbone=backbone, tuned=tuned
        )
        return FittedEncoder(encoder.cpu(), self.features(encoder, image), origin)

    def _options(self, image: str) -> Iterator[PretrainedEncoder]:
        """Each CNN that reads at least one of the image's visible variables."""
        model = self.model
        visible = {name: model.ports[name] for name in model.scope.visible[image]}
        for match in self.matches.modules:
            backbone, output = match.entry.architecture.backbone, match.entry.output
            if (
                model.task.training.backbone in (None, backbone, backbone.partition("@")[0])
                and backbone != SYNTHESIS
                and match.module.is_image_encoder
                and image in min(match.sources.values())
                # A lone Bool or Ordinal has one score, and not one for each level.
                and output.type.startswith(("Variables", "Real", "Category"))
                and output.encodings
                and (option := _rearranged(match, visible))
            ):
                yield option


def _rearranged(match: ModuleMatch, visible: Mapping[str, Port]) -> PretrainedEncoder | None:
    state, known = match.module.network_state(), match.entry.output.encodings
    layer = torch.cat([state["last.weight"], state["last.bias"][:, None]], dim=1)
    blocks = layer.tensor_split(list(accumulate(len(e.levels) or 1 for e in known)))[:-1]
    by_meaning = {e.name: (e, block) for e, block in zip(known, blocks, strict=True)}
    for meanings in ([e.name for e in known], [port.meaning for port in visible.values()]):
        # A meaning that two variables share is ambiguous.
        by_meaning = {name: pair for name, pair in by_meaning.items() if meanings.count(name) < 2}
    rows = [
        row
        for name, port in visible.items()
        for row in _output_rows(name, port, by_meaning.get(port.meaning or ""))
    ]
    if all(row is None for row in rows):
        return None
    new = torch.stack([torch.zeros_like(layer[0]) if row is None else row for row in rows])
    state |= {"last.weight": new[:, :-1], "last.bias": new[:, -1]}
    return PretrainedEncoder(match, state, all(row is not None for row in rows))


def _output_rows(
    name: str, port: Port, trained: tuple[Encoding, Tensor] | None
) -> list[Tensor | None]:
    """One variable's rows of the last layer, with the bias last. None for an output that is new."""
    (wanted,) = port.encodings
    unknown: list[Tensor | None] = [None] * (len(wanted.levels) or 1)
    if trained is None:
        return unknown
    encoding, rows = trained
    as_port = Port(type="", meaning=encoding.name, encodings=(encoding,))
    if encoding.kind != wanted.kind or mismatch(as_port, port, name):
        return unknown
    if wanted.kind == "Real":
        (slope,), (shift,) = conversion([encoding], [wanted]).tolist()
        return [torch.cat([slope * rows[0, :-1], slope * rows[0, -1:] + shift])]
    indices = (level_index(level, encoding) for level in wanted.levels)
    return [None if index is None else rows[index] for index in indices]
